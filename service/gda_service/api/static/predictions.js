// A file's predictions: the first of them, and all as a download.

import { download, send } from "./api.js";
import { h } from "./dom.js";
import { count, counted, percent } from "./format.js";
import { button, hint, named, notes, show, table, tableRow } from "./widgets.js";

const MOST_ROWS = 100;
const MOST_CLASSES = 8;

export async function predictions(model, call) {
  const { classes, labels, probabilities, ids, novel, notes: remarks } = await send(call);
  const shown = classes.length <= MOST_CLASSES ? classes : null;
  const line = (label, row) =>
    tableRow([
      ids ? named(ids[row] ?? "") : count(row + 1),
      named(label),
      ...(shown ? probabilities[row] : [probabilities[row][classes.indexOf(label)]]).map(percent),
      ...(novel ? [novel[row] ? "yes" : "no"] : []),
    ]);
  const heads = [named(call.query.id ?? "Row"), "Class", ...(shown?.map(named) ?? ["Probability"]), ...(novel ? ["Novel"] : [])];
  const tallies = [...Map.groupBy(labels, String)].sort(([, a], [, b]) => b.length - a.length).slice(0, MOST_CLASSES);
  const failure = h("div");
  const name = `${call.file.name.replace(/\.[^.]*$/, "")}-predictions.csv`;
  return [
    h("div", { class: "heading" },
      h("h3", {}, "Predictions"),
      button("Download as CSV", () => show(failure, () => download({ ...call, headers: { Accept: "text/csv" } }, name)))),
    failure,
    h("p", {}, tallies.map(([label, rows], at) => [at ? " · " : "", named(label), `: ${count(rows.length)}`]),
      novel && ` · ${counted(novel.filter(Boolean).length, "novel row")}`),
    notes(remarks),
    table("Predictions", heads, labels.slice(0, MOST_ROWS).map(line)),
    labels.length > MOST_ROWS && hint(`The first ${MOST_ROWS} of ${counted(labels.length, "row")}, from version ${model.version}.`),
  ];
}
