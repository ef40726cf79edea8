// Whether a file's rows differ from the training rows, and in which columns.

import { h } from "./dom.js";
import { count, number, percent } from "./format.js";
import { hint, named, notes, table, tableRow } from "./widgets.js";

const MOST_COLUMNS = 50;
const SIGNIFICANCE = 0.05;
const MEASURES = { mean: "mean", deviation: "standard deviation", other_levels: "share of other levels", gaps: "share of gaps" };

function line({ feature, element, measure, level, expected, observed, p_value: chance }) {
  const format = ["mean", "deviation"].includes(measure) ? (value) => number(value) : percent;
  return tableRow([
    named(element === null ? feature : `${feature}[${element}]`),
    MEASURES[measure] ?? ["share of ", named(level)],
    format(expected),
    format(observed),
    chance < SIGNIFICANCE ? h("strong", {}, "drifted") : "within noise",
  ], { class: chance < SIGNIFICANCE && "flagged" });
}

export const drift = (found) => [
  h("h3", {}, found.drifted ? "These rows have drifted" : "No drift was found"),
  h("p", {}, `${percent(found.novel_share)} of them are novel.`,
    found.classes.length > 1 && found.classes.length <= 12 && [
      " The likeliest mixture of classes is ",
      found.classes.map((label, k) => [k ? ", " : "", named(label), ` ${percent(found.class_shares[k])}`]),
      ".",
    ]),
  notes(found.notes),
  table("Drift", ["Column", "Clearest change", "In training", "Now", "Verdict"], found.features.slice(0, MOST_COLUMNS).map(line)),
  found.features.length > MOST_COLUMNS && hint(`The worst ${MOST_COLUMNS} of ${count(found.features.length)} columns.`),
];
