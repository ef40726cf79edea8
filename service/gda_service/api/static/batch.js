// Use a model on a file: classify its rows, evaluate on them, check them for drift, or learn them.

import { modelPath, send, write } from "./api.js";
import { guessLabel } from "./columns.js";
import { fill, h } from "./dom.js";
import { drift } from "./drift.js";
import { evaluation } from "./evaluation.js";
import { counted } from "./format.js";
import { predictions } from "./predictions.js";
import { fileSource } from "./source.js";
import { opened } from "./training.js";
import { button, card, field, hint, select } from "./widgets.js";

export function batchCard(model) {
  const place = h("div");
  return card("Use it on a file",
    hint("Classify new rows, or check them for drift. With labels, evaluate the model on them, or add them to it."),
    fileSource("Drop a file of rows here, or choose one", place, (table, source) => actionsFor(model, table, source)),
    place);
}

function actionsFor(model, { columns, n_rows: nRows }, source) {
  const fold = (name) => name.trim().toLowerCase();
  const features = new Set(model.features.map(fold));
  const others = columns.filter((column) => !features.has(fold(column.name)));
  const choice = (chosen) => select([["", "None"], ...others.map(({ name }) => [name, name])], chosen?.name ?? "");
  const classes = new Set(model.classes.map(String));
  const target = choice(others.find((column) => column.examples.length && column.examples.every((text) => classes.has(text))) ?? guessLabel(others, nRows));
  const id = choice(others.find((column) => column.is_index || column.n_distinct === nRows));
  const allowsGaps = h("input", { type: "checkbox" });
  const results = h("div");

  const call = (action, query) => ({ ...source.call(query), path: modelPath(model.ref, action) });
  const missing = () => (allowsGaps.checked ? "marginalize" : null);
  const labels = () => {
    if (target.value) return { target: target.value };
    if (model.classes.length === 1) return { label: model.classes[0] };
    throw new Error("This needs each row's true class. Choose its column as the label.");
  };
  const action = (title, work) => button(title, () => {
    const place = h("div", { class: "stack" });
    if (results.querySelector("[aria-busy]")) return;
    fill(results, place);
    source.show(place, async () => work(place));
  });
  const update = async (place) => {
    const added = { ...source.call({ ...labels(), base: model.base }), path: modelPath(model.name, "update") };
    return opened(await write(added), place);
  };
  const classify = action("Classify", () => predictions(model, call("posterior", { id: id.value || null, missing: missing() })));
  classify.classList.add("primary");
  return h("div", { class: "stack" },
    hint(`It has ${counted(nRows, "row")}.`),
    others.length > 0 && h("div", { class: "actions" }, field("Label", target), field("Identifier", id)),
    h("label", { class: "choice" }, allowsGaps, "Score a row that has gaps from its other columns (marginalize)"),
    h("div", { class: "actions" },
      classify,
      model.classes.length > 1 && action("Evaluate", async () => evaluation(model, await send(call("evaluate", { ...labels(), missing: missing(), include: "curves" })))),
      model.counts && [action("Check for drift", async () => drift(await send(call("drift")))), action("Add to the model", update)]),
    results);
}
