// One model: its picture, a row to try, its notes, parameters and versions.

import { get, modelPath } from "./api.js";
import { h } from "./dom.js";
import { count, counted, date, rowCount } from "./format.js";
import { parameters } from "./parameters.js";
import { plot } from "./plot.js";
import { rowForm } from "./row.js";
import { modelLink } from "./training.js";
import { verdict } from "./verdict.js";
import { card, hint, notes, pagedTable, show, tableRow } from "./widgets.js";

export async function modelView(ref) {
  const [summary, variants] = await Promise.all([get(modelPath(ref)), get("variants")]);
  const variant = variants.items.find((item) => item.name === summary.variant);
  // Pinned, so that a refit elsewhere cannot make the picture and the answers disagree.
  const model = {
    ...summary,
    ref: `${summary.name}@${summary.version}`,
    used: summary.features.filter((name) => !summary.ignored_features.includes(name)),
  };
  const [numbers, history] = [h("div", { class: "stack" }), h("div")];
  const answer = verdict(model);
  const form = rowForm(model.columns.filter((column) => model.used.includes(column.name)), (row) => {
    picture.mark(row);
    answer.classify(row, picture.colours());
  });
  const picture = plot(model, form.set);
  show(numbers, () => parameters(model, variant));
  show(history, () => versions(model));

  const facts = [
    `${variant.title} (${variant.name})`,
    counted(model.classes.length, "class", "classes"),
    counted(model.features.length, "feature"),
    model.counts ? counted(rowCount(model), "row") : "given by its parameters",
  ];
  return [
    h("div", { class: "heading" },
      h("div", {}, h("h1", {}, model.name, " ", h("span", { class: "badge" }, `version ${model.version}`)), hint(facts.join(" · "))),
      h("a", { class: "button", href: modelPath(ref, "docs") }, "This model's API")),
    notes(model.notes),
    h("div", { class: "split" }, picture.element, card("Classify a row", form.element, answer.element)),
    card("The same call from a terminal", answer.command),
    card("Parameters", numbers),
    card("Versions", history),
  ];
}

async function versions(model) {
  const after = (cursor) => get(modelPath(model.name, "versions"), { after: cursor });
  const toRow = (item) =>
    tableRow([
      h("a", { href: modelLink(`${item.name}@${item.version}`) }, `Version ${item.version}`),
      item.aliases.join(", ") || "–",
      item.variant,
      count(rowCount(item) ?? "–"),
      date(item.created_at),
    ], { "aria-current": item.version === model.version && "true" });
  return pagedTable("Versions", ["Version", "Aliases", "Variant", "Rows", "Stored"], await after(null), after, toRow);
}
