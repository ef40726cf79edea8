// One model: how good it is, its picture, rows to try, and its parameters and versions.

import { download, get, modelPath } from "./api.js";
import { batchCard } from "./batch.js";
import { h } from "./dom.js";
import { counted, rowCount } from "./format.js";
import { parameters } from "./parameters.js";
import { plot } from "./plot.js";
import { columnUse, importance, quality } from "./quality.js";
import { rowForm } from "./row.js";
import { pinned } from "./training.js";
import { verdict } from "./verdict.js";
import { versions } from "./versions.js";
import { button, card, hint, later, notes, show } from "./widgets.js";

const SHOWN_WITH_THE_COLUMNS = ["left_out_columns", "constant_features", "dependent_features"];

export async function modelView(ref) {
  const [summary, variants] = await Promise.all([get(modelPath(ref)), get("variants")]);
  const newest = ref === summary.name ? summary : await get(modelPath(summary.name));
  const variant = variants.items.find((item) => item.name === summary.variant);
  // Pinned, so that a refit elsewhere cannot make the picture and the answers disagree.
  const model = {
    ...summary,
    ref: pinned(summary),
    used: summary.features.filter((name) => !summary.ignored_features.includes(name)),
    // What a write goes on from. The newest is left unnamed, so that no later update is passed over.
    base: newest.version === summary.version ? null : summary.version,
  };
  const answer = verdict(model);
  const form = rowForm(model.columns.filter((column) => model.used.includes(column.name)), (row, isTyped) => {
    if (isTyped) picture.mark(row);
    answer.classify(row, picture.colours());
  });
  const picture = plot(model, form.set);
  const failure = h("div");
  const save = () => show(failure, () => download({ path: modelPath(model.ref, "export") }, `${model.name}-${model.version}.gda`));

  const facts = [
    `${variant.title} (${variant.name})`,
    counted(model.classes.length, "class", "classes"),
    counted(model.features.length, "feature"),
    model.counts ? counted(rowCount(model), "row") : "given by its parameters",
  ];
  const hasRivals = model.classes.length > 1 && model.used.length > 1;
  return [
    h("div", { class: "heading" },
      h("div", {}, h("h1", {}, model.name, " ", h("span", { class: "badge" }, `version ${model.version}`)), hint(facts.join(" · "))),
      h("div", { class: "actions" },
        button("Export", save),
        h("a", { class: "button", href: modelPath(ref, "docs") }, "This model's API"))),
    failure,
    notes(model.notes.filter((note) => !SHOWN_WITH_THE_COLUMNS.includes(note.code))),
    h("div", { class: "pair" },
      card("How good it is", quality(model)),
      card(hasRivals ? "Which features matter" : "Its columns", hasRivals && later(() => importance(model)), columnUse(model))),
    h("div", { class: "split" }, picture.element, card("Classify a row", form.element, answer.element)),
    card("The same call from a terminal", answer.command),
    batchCard(model),
    !model.flexible && card("Parameters", later(() => parameters(model, variant))),
    card("Versions", later(() => versions(model))),
  ];
}
