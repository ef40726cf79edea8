// Use a model on a file: classify its rows, evaluate on them, check them for drift, or learn them.

import { modelPath, send, write } from "./api.js";
import { MOST_COUNTED } from "./columns.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { drift } from "./drift.js";
import { evaluation } from "./evaluation.js";
import { counted, listed } from "./format.js";
import { predictions } from "./predictions.js";
import { fileSource } from "./source.js";
import { opened, passedOver } from "./training.js";
import { button, card, field, hint, named, select } from "./widgets.js";

export function batchCard(model) {
  const place = h("div");
  return card("Use it on a file",
    hint("Classify new rows, or check them for drift. With labels, evaluate the model on them, or add them to it."),
    fileSource("Drop a file of rows here, or choose one", place, (table, source) => actionsFor(model, table, source)),
    place);
}

/** An update takes any value for a class, so a wrong column would spoil the model. */
function labelsOf({ name, examples, n_distinct: nDistinct }, classes) {
  const unknown = examples.filter((text) => !classes.has(text));
  return [
    h("p", {}, "Their classes are in the column ", named(name), "."),
    (unknown.length > 0 || nDistinct > classes.size) &&
      h("p", { class: "caution" }, `It has values that will become new classes${unknown.length ? `, such as ${listed(unknown)}` : ""}.`),
  ];
}

function actionsFor(model, { columns, n_rows: nRows }, source) {
  const fold = (name) => name.trim().toLowerCase();
  const features = new Set(model.features.map(fold));
  const others = columns.filter((column) => !features.has(fold(column.name)));
  const choice = (chosen) => select([["", "None"], ...others.map(({ name }) => [name, name])], chosen?.name ?? "");
  const classes = new Set(model.classes.map(String));
  const nKnown = (column) => column.examples.filter((text) => classes.has(text)).length;
  const target = choice(others.filter(nKnown).toSorted((a, b) => nKnown(b) - nKnown(a) || a.n_distinct - b.n_distinct)[0]);
  const isUnique = (column) => column.n_distinct === Math.min(nRows, MOST_COUNTED);
  const id = choice(others.find((column) => column.is_index) ?? others.find((column) => isUnique(column) && column.name !== target.value));
  const allowsGaps = h("input", { type: "checkbox" });
  const results = h("div");

  const call = (action, query) => ({ ...source.call(query), path: modelPath(model.ref, action) });
  const missing = () => (allowsGaps.checked ? "marginalize" : null);
  const labels = () => {
    if (target.value) return { target: target.value, unlabelled: "drop" };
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
    const column = others.find(({ name }) => name === target.value);
    const question = [column && labelsOf(column, classes), passedOver(model), hint("That makes a new version.")];
    if (await ask(`Add ${counted(nRows, "row")} to ${model.name}?`, question, "Add them")) return opened(await write(added), place);
  };
  const classify = action("Classify", () => predictions(model, call("posterior", { id: id.value || null, missing: missing() })));
  classify.classList.add("primary");
  // Results would otherwise outlast the choices that gave them.
  const onchange = ({ target: changed }) => [target, id, allowsGaps].includes(changed) && fill(results);
  return h("div", { class: "stack", onchange },
    hint(`It has ${counted(nRows, "row")}.`),
    others.length > 0 && h("div", { class: "actions" }, field("Label", target), field("Identifier", id)),
    h("label", { class: "choice" }, allowsGaps, "Score a row that has gaps from its other columns (marginalize)"),
    h("div", { class: "actions" },
      classify,
      model.classes.length > 1 && action("Evaluate", async () => evaluation(model, await send(call("evaluate", { ...labels(), missing: missing(), include: "curves" })))),
      model.counts && [action("Check for drift", async () => drift(await send(call("drift")))), action("Add to the model", update)]),
    results);
}
