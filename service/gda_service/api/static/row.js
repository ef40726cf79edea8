// A form with one number for each feature.

import { h } from "./dom.js";
import { field, named } from "./widgets.js";

/** Rows are maps from feature to number, without the features that were left blank. */
export function rowForm(features, onrow) {
  const inputs = new Map(features.map((name) =>
    [name, h("input", { type: "number", step: "any", placeholder: "unknown" })]));
  const report = () =>
    onrow(new Map([...inputs].filter(([, input]) => input.value).map(([name, input]) => [name, input.valueAsNumber])));
  const onsubmit = (event) => {
    event.preventDefault();
    report();
  };
  const element = h("form", { class: "row", "aria-label": "Row", oninput: report, onsubmit },
    [...inputs].map(([name, input]) => field(named(name), input)));
  const set = (row) => {
    for (const [name, input] of inputs) input.value = row.get(name) ?? "";
    report();
  };
  return { element, set };
}
