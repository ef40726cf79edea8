// Choose which column of a file is the label, and which are features.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { field, hint, named, select, table, tableRow } from "./widgets.js";

const MOST_COUNTED = 1000;
const LIKELY_LABEL = /^(label|class|target|species|category|outcome|y)$/i;

/** A telling name, or else the last text column with few values, or else the last column. */
const guessLabel = (columns) =>
  columns.find((column) => LIKELY_LABEL.test(column.name)) ??
  columns.findLast((column) => !column.numeric && column.n_distinct > 1 && column.n_distinct <= 50) ??
  columns.at(-1);

const hasStrayText = (column) => column.kind === "number" && !column.numeric;

export function columnPicker(columns, onchange) {
  const options = columns.map((column, j) => [j, column.name]);
  const label = select(options, columns.indexOf(guessLabel(columns)));
  const wanted = columns.map((column) => !column.reason && !hasStrayText(column));
  const boxes = columns.map((_, j) =>
    h("input", { type: "checkbox", onchange: (event) => (wanted[j] = event.target.checked) }));
  const roles = columns.map(() => h("span"));
  const gaps = hint();
  const target = () => columns[label.value];
  const features = () => columns.filter((_, j) => boxes[j].checked);

  function refresh() {
    columns.forEach((column, j) => {
      boxes[j].disabled = column === target();
      boxes[j].checked = wanted[j] && !boxes[j].disabled;
      const unused = column.reason ?? (hasStrayText(column) ? "text among numbers" : "left out");
      fill(roles[j], column === target() ? h("strong", {}, "label") : boxes[j].checked ? column.kind : unused);
    });
    fill(gaps, target().n_missing > 0 && "Some rows have no label, so all rows with a gap will be left out.");
  }

  function query() {
    const names = (chosen) => chosen.map((column) => column.name);
    const used = features();
    const others = columns.filter((column, j) => !boxes[j].checked && column !== target() && !column.reason);
    // An address holds only so many names, so send the shorter list. An empty one would mean "all".
    const byExclusion = !used.length || (others.length < used.length && !used.some((column) => column.reason));
    return {
      target: target().name,
      ...(byExclusion ? { ignore: names(others) } : { features: names(used) }),
      missing: target().n_missing ? "drop" : null,
    };
  }

  const rows = columns.map((column, j) =>
    tableRow([
      h("label", { class: "choice" }, boxes[j], named(column.name)),
      roles[j],
      count(column.n_distinct) + (column.n_distinct >= MOST_COUNTED ? "+" : ""),
      count(column.n_missing),
      h("span", { class: "examples" }, column.examples.join(", ")),
    ]));
  const element = h("div", { class: "stack", onchange: () => (refresh(), onchange()) },
    h("div", { class: "actions" }, field("Label to predict", label)),
    table("Columns", ["Column", "Used as", "Distinct", "Missing", "Examples"], rows),
    gaps);
  refresh();
  return { element, query };
}
