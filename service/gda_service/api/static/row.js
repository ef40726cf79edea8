// A form with a field for each feature.

import { h } from "./dom.js";
import { field, named, select } from "./widgets.js";

/** For each kind of column: its control, and the value that it holds, or null. */
const CONTROLS = {
  number: () => {
    const input = h("input", { type: "number", step: "any", placeholder: "unknown" });
    return { input, read: () => (input.value ? input.valueAsNumber : null) };
  },
  category: ({ levels }) => {
    const input = select([["", "unknown"], ...levels.map((level) => [String(level), String(level)])], "");
    return { input, read: () => levels[input.selectedIndex - 1] ?? null };
  },
  vector: ({ size }) => {
    const input = h("input", { placeholder: `${size} numbers` });
    const numbers = () => input.value.split(/[\s,[\]]+/).filter(Boolean).map(Number);
    return { input, read: () => (numbers().length === size ? numbers() : null) };
  },
};

/** Rows are maps from feature to value, without the features that were left blank. */
export function rowForm(columns, onrow) {
  const controls = columns.map((column) => ({ ...column, ...CONTROLS[column.kind](column) }));
  const report = () =>
    onrow(new Map(controls.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== null)));
  const onsubmit = (event) => {
    event.preventDefault();
    report();
  };
  const element = h("form", { class: "row", "aria-label": "Row", oninput: report, onsubmit },
    controls.map(({ name, input }) => field(named(name), input)));
  const set = (row) => {
    for (const { name, input } of controls) input.value = row.get(name) ?? "";
    report();
  };
  return { element, set };
}
