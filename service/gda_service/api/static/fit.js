// From a file to a model: choose its columns, compare the variants, and fit one.

import { get, send } from "./api.js";
import { columnPicker } from "./columns.js";
import { comparison } from "./comparison.js";
import { curl } from "./curl.js";
import { fill, h } from "./dom.js";
import { counted } from "./format.js";
import { fitAndOpen, fitCall } from "./training.js";
import { card, field, hint, named, select, show } from "./widgets.js";

export async function fitView() {
  const { items: variants } = await get("variants");
  const place = h("div");
  const [sheet, charset] = ["the only one", "utf-8"].map((placeholder) => h("input", { placeholder }));
  const open = () => {
    const [file] = input.files;
    if (!file) return;
    const source = { file, query: { sheet: sheet.value || null, charset: charset.value || null } };
    const steps = h("div", { class: "view" });
    fill(place, steps);
    show(steps, async () => stepsFor(source, await send({ path: "columns", ...source }), variants));
  };
  const input = h("input", { type: "file", onchange: open });
  const zone = h("label", {
    class: "drop",
    ondragover: (event) => {
      event.preventDefault();
      zone.classList.add("over");
    },
    ondragleave: () => zone.classList.remove("over"),
    ondrop: (event) => {
      event.preventDefault();
      zone.classList.remove("over");
      input.files = event.dataTransfer.files;
      open();
    },
  }, h("strong", {}, "Drop a file here, or choose one"), input);
  return [
    h("h1", {}, "Fit a model"),
    card("1. Rows", zone,
      hint("CSV, Excel, Parquet, Arrow, NDJSON or NumPy: one row for each example, with a column that names its class. The service keeps the model, never the rows."),
      h("details", { onchange: open },
        h("summary", {}, "Sheet and encoding"),
        h("div", { class: "actions" }, field("Sheet", sheet), field("Encoding (charset)", charset)))),
    place,
  ];
}

function stepsFor({ file, query }, { n_rows: nRows, columns }, variants) {
  const [results, command, outcome] = [h("div"), h("div"), h("div")];
  const picker = columnPicker(columns, () => {
    fill(results);
    showCommand();
  });
  const name = h("input", {
    required: true,
    pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}",
    title: "Up to 64 letters, digits, dots, dashes and underscores",
    value: file.name.replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-").replace(/^[_.-]+/, "").slice(0, 64) || "model",
  });
  const choices = variants.map((item) => [item.name, `${item.name}: ${item.title}`]);
  const variant = select([["auto", "auto: choose by cross-validation"], ...choices], "auto");
  const sending = (options) => ({ file, query: { ...query, ...options } });
  const call = () => sending({ ...picker.query(), variant: variant.value });
  const showCommand = () => fill(command, curl(fitCall(name.value, call())));

  const choose = (chosen) => {
    variant.value = chosen;
    results.querySelectorAll("[type=radio]").forEach((radio) => (radio.checked = radio.value === chosen));
    showCommand();
  };
  const compare = () => {
    // Results for columns that have since changed land in an element that is no longer shown.
    const place = h("div");
    fill(results, place);
    return show(place, async () => {
      const compared = await send({ path: "compare", ...sending(picker.query()) });
      if (place.isConnected) choose(compared.best);
      return comparison(compared, variants, choose);
    });
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (outcome.ariaBusy) return;
    show(outcome, () => fitAndOpen(name.value, call(), sending({ target: picker.query().target })));
  };
  showCommand();
  return [
    card("2. Columns",
      hint(named(file.name), ` has ${counted(nRows, "row")} and ${counted(columns.length, "column")}.`),
      picker.element),
    card("3. Compare",
      hint("Each variant is tested on rows that it was not fitted to. Nothing is stored."),
      h("div", {}, h("button", { onclick: compare }, "Compare the variants")),
      results),
    card("4. Fit",
      h("form", { class: "actions", onsubmit, oninput: () => choose(variant.value) },
        field("Name", name), field("Variant", variant), h("button", { class: "primary" }, "Fit the model")),
      hint("If the name is taken, this becomes its newest version."),
      outcome, command),
  ];
}
