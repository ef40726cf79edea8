// A form with a field for each feature.

import { h } from "./dom.js";
import { field, named, select } from "./widgets.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const MAY_BE_THOUSANDS = /^[-+]?[1-9]\d{0,2},\d{3}$/;

/** A browser's own number field would drop the comma from 12,5. */
function parseNumber(text) {
  if (MAY_BE_THOUSANDS.test(text)) throw new Error(`write ${text.replace(",", "")} or ${text.replace(",", ".")}`);
  const plain = text.replace(",", ".").replace("−", "-");
  if (!NUMBER.test(plain) || !Number.isFinite(Number(plain))) throw new Error("write a number, such as 12.5");
  return Number(plain);
}

/** For each kind of column: its control, and how to read one that is not blank. */
const CONTROLS = {
  number: () => ({ input: h("input", { placeholder: "unknown", autocomplete: "off" }), parse: parseNumber }),
  category: ({ levels, pooled }) => {
    const texts = [...levels.map(String), ...(pooled ? ["(other)"] : [])];
    return { input: select([["", "unknown"], ...texts.map((text) => [text, text])], ""), parse: String };
  },
  vector: ({ size }) => ({
    input: h("input", { placeholder: `${size} numbers` }),
    parse(text) {
      const numbers = text.split(/[\s,[\]]+/).filter(Boolean).map(parseNumber);
      if (numbers.length !== size) throw new Error(`write ${size} numbers, not ${numbers.length}`);
      return numbers;
    },
  }),
};

/**
 * `onrow` gets a map from feature to value, without those left blank, or else the error in a field;
 * and whether the user typed it.
 */
export function rowForm(columns, onrow) {
  const controls = columns.map((column) => ({ ...column, ...CONTROLS[column.kind](column) }));
  function read() {
    const row = new Map();
    let fault = null;
    for (const { name, input, parse } of controls) {
      input.ariaInvalid = null;
      try {
        if (input.value.trim()) row.set(name, parse(input.value.trim()));
      } catch (error) {
        input.ariaInvalid = true;
        fault ??= new Error(`For ${name}, ${error.message}.`);
      }
    }
    return fault ?? row;
  }
  const report = (event) => {
    event.preventDefault();
    onrow(read(), true);
  };
  const element = h("form", { class: "row", "aria-label": "Row", oninput: report, onsubmit: report },
    controls.map(({ name, input }) => field(named(name), input)));
  const set = (row) => {
    for (const { name, input } of controls) input.value = row.get(name) ?? "";
    onrow(row, false);
  };
  return { element, set };
}
