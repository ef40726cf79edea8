// Choose which column of a file is the label, and how the others are used.

import { fill, h } from "./dom.js";
import { count, counted } from "./format.js";
import { button, field, hint, named, select, table, tableRow } from "./widgets.js";

export const MOST_COUNTED = 1000;
const MOST_CLASSES = 50;
const LIKELY_LABEL = /^(label|class|target|species|category|outcome|y)$/i;
const NO_LABEL = "";

/** Of the columns that have few values: one with a telling name, or at either end, or the fewest. */
function guessLabel(columns, nRows) {
  const usable = columns.filter((column) => !column.reason);
  const hasAtMost = (most) => (column) => column.n_distinct > 1 && column.n_distinct <= most;
  const few = usable.filter(hasAtMost(Math.min(MOST_CLASSES, Math.max(nRows / 2, 2))));
  return (
    usable.filter(hasAtMost(Math.min(nRows / 2, MOST_COUNTED - 1))).find((column) => LIKELY_LABEL.test(column.name)) ??
    [usable.at(-1), usable[0]].find((column) => few.includes(column)) ??
    few.toReversed().toSorted((a, b) => a.n_distinct - b.n_distinct)[0]
  );
}

/** What is chosen for a file, by its columns' names, so that it outlasts reading the file again. */
export const noChoices = () => ({ label: null, used: new Map(), categories: new Set() });

export function columnPicker({ columns, n_rows: nRows }, choices, source, onchange) {
  const names = (chosen) => chosen.map((column) => column.name);
  const options = [...names(columns).map((name) => [name, name]), [NO_LABEL, "None: these are normal rows, to watch for others"]];
  const isStillThere = options.some(([name]) => name === choices.label);
  const label = select(options, isStillThere ? choices.label : (guessLabel(columns, nRows)?.name ?? NO_LABEL), {
    onchange: () => (choices.label = label.value),
  });
  const target = () => columns.find((column) => column.name === label.value);
  const isUsed = (column) => column !== target() && (choices.used.get(column.name) ?? !column.reason);
  const isCoded = (column) => column.kind === "number" && choices.categories.has(column.name);
  const remarks = h("div", { class: "stack" });

  const lines = columns.map((column) => {
    const box = h("input", { type: "checkbox", onchange: () => choices.used.set(column.name, box.checked) });
    const kind = select([["number", "number"], ["category", "category"]], null, {
      "aria-label": `Kind of ${column.name}`,
      onchange: () => choices.categories[kind.value === "category" ? "add" : "delete"](column.name),
    });
    const role = h("span");
    const update = () => {
      Object.assign(box, { disabled: column === target(), checked: isUsed(column) });
      kind.value = isCoded(column) ? "category" : "number";
      const shown = !box.checked ? (column.reason ?? "left out") : column.kind === "number" ? kind : column.kind;
      if (role.firstChild !== shown || box.disabled) fill(role, box.disabled ? h("strong", {}, "label") : shown);
    };
    const element = tableRow([
      h("label", { class: "choice" }, box, named(column.name)),
      role,
      count(column.n_distinct) + (column.n_distinct >= MOST_COUNTED ? "+" : ""),
      count(column.n_missing),
      h("span", { class: "examples" }, column.examples.join(", ")),
    ]);
    return { element, update };
  });

  function strayCell({ name, stray }) {
    const choose = (text, change) => button(text, () => (change(), changed()));
    // Something like "3,750" or "12 kg" is a measurement, and probably not the only one of its kind.
    const isWord = !/\d/.test(stray.value);
    const remedy = isWord ? "Correct the file" : "Set the decimal mark above, or take units and thousands separators out of the file";
    return h("div", { class: "caution stack" },
      h("p", {}, named(name), ` holds numbers, but ${stray.place} has “`, named(stray.value), `”. ${remedy}, or:`),
      h("div", { class: "actions" },
        isWord && button("Treat that as a gap", () => source.addMarker(stray.value)),
        choose("Use the column as a category", () => choices.categories.add(name)),
        choose("Leave the column out", () => choices.used.set(name, false))));
  }

  function refresh() {
    for (const line of lines) line.update();
    const unsettled = (column) => column.stray && isUsed(column) && !isCoded(column);
    const unlabelled = target()?.n_missing;
    fill(remarks,
      columns.filter(unsettled).map(strayCell),
      unlabelled > 0 && h("p", { class: "caution" }, `${counted(unlabelled, "row")} with no label will be left out.`),
      columns.some((column) => isUsed(column) && column.n_missing) && hint("Rows with gaps are kept: the model learns what a gap says about the class."));
  }

  function changed() {
    refresh();
    onchange();
  }

  function query() {
    const used = columns.filter(isUsed);
    const others = columns.filter((column) => !isUsed(column) && column !== target() && !column.reason);
    // An address holds only so many names, so send the shorter list. An empty one would mean "all".
    const byExclusion = !used.length || (others.length < used.length && !used.some((column) => column.reason));
    return {
      ...(target() ? { target: target().name } : { label: "normal", novelty: 0.01 }),
      ...(byExclusion ? { ignore: names(others) } : { features: names(used) }),
      categorical: names(used.filter(isCoded)),
      na_values: source.markers(),
      unlabelled: target()?.n_missing ? "drop" : null,
    };
  }

  const element = h("div", { class: "stack", onchange: changed },
    h("div", { class: "actions" }, field("Label to predict", label)),
    table("Columns", ["Column", "Used as", "Distinct", "Gaps", "Examples"], lines.map((line) => line.element)),
    remarks);
  refresh();
  return { element, query, features: () => names(columns.filter(isUsed)) };
}
