// From a file to a model: choose its columns, compare the variants, and fit one.

import { get, send } from "./api.js";
import { columnPicker, noChoices } from "./columns.js";
import { comparison } from "./comparison.js";
import { curl } from "./curl.js";
import { fill, h } from "./dom.js";
import { counted } from "./format.js";
import { nameField, nameFor } from "./naming.js";
import { fileSource } from "./source.js";
import { fit, fitCall, opened } from "./training.js";
import { button, card, field, hint, named, select } from "./widgets.js";

// Made once, so that coming back to it finds the file and the choices as they were left.
let view = null;
let onreturn = null;

export async function fitView() {
  view ??= newView((await get("variants")).items);
  onreturn?.();
  return view;
}

function newView(variants) {
  let choices = null;
  const place = h("div");
  const steps = (table, source) => {
    const { file } = source.call();
    if (choices?.file !== file.name) choices = { ...noChoices(), file: file.name, name: nameFor(file), variant: "auto" };
    return stepsFor(table, source, choices, variants);
  };
  return [
    h("h1", {}, "Fit a model"),
    card("1. Rows",
      hint("CSV, Excel, Parquet, Arrow, NDJSON or NumPy: one row for each example. Text and gaps are welcome. The service keeps the model, never the rows."),
      fileSource("Drop a file here, or choose one", place, steps, { takesMarkers: true })),
    place,
  ];
}

function stepsFor(table, source, choices, variants) {
  const [results, command, outcome] = [h("div"), h("div"), h("div")];
  const picker = columnPicker(table, choices, source, () => {
    fill(results);
    name.check();
    showCommand();
  });
  const name = nameField(choices.name, picker.features);
  const titles = variants.map((item) => [item.name, `${item.name}: ${item.title}`]);
  const variant = select([["auto", "auto: choose by cross-validation"], ...titles], choices.variant);
  const call = () => {
    const query = { ...picker.query(), variant: variant.value };
    const isPlain = !["auto", "flexible"].includes(query.variant);
    return source.call({ ...query, cross_validate: isPlain && query.target ? true : null });
  };
  const showCommand = () => fill(command, curl(fitCall(name.input.value, call())));
  onreturn = name.check;

  const choose = (chosen) => {
    Object.assign(choices, { variant: chosen, name: name.input.value });
    variant.value = chosen;
    results.querySelectorAll("[type=radio]").forEach((radio) => (radio.checked = radio.value === chosen));
    showCommand();
  };
  const compare = () => {
    // Results for columns that have since changed land in an element that is no longer shown.
    const place = h("div");
    fill(results, place);
    return source.show(place, async () => {
      if (!picker.query().target) throw new Error("Variants are compared by how well they predict a label, so choose one above.");
      const compared = await compareAll(source.call(picker.query()), variants);
      if (results.contains(place)) choose(compared.best);
      return comparison(compared, variants, choose);
    });
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (outcome.ariaBusy) return;
    const { target, label } = picker.query();
    source.show(outcome, async () => opened(await fit(name.input.value, call(), source.call({ target, label })), outcome));
  };
  showCommand();
  return [
    card("2. Columns",
      hint(named(choices.file), ` has ${counted(table.n_rows, "row")} and ${counted(table.columns.length, "column")}.`),
      picker.element),
    card("3. Compare, if you like",
      hint("Each variant is tested on rows that it was not fitted to. Nothing is stored."),
      h("div", {}, button("Compare the variants", compare)),
      results),
    card("4. Fit",
      h("form", { class: "actions", onsubmit, oninput: () => choose(variant.value) },
        field("Name", name.input), field("Variant", variant), h("button", { class: "primary" }, "Fit the model")),
      name.warning, outcome, command),
  ];
}

/** If that is over a limit, the service compares those plain variants that are within it. */
function compareAll(call, variants) {
  const all = ["auto", ...variants.map((item) => item.name)];
  return send({ ...call, path: "compare", query: { ...call.query, variants: all } }).catch(async (error) => {
    if (error.status !== 413) throw error;
    const compared = await send({ ...call, path: "compare" });
    compared.notes.push({ message: "This table is too large to compare auto and flexible, though either may be fitted." });
    return compared;
  });
}
