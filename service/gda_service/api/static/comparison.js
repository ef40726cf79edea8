// The variants' cross-validated results, side by side.

import { h } from "./dom.js";
import { count, number, percent } from "./format.js";
import { bar, hint, notes } from "./widgets.js";

export function comparison(compared, variants, onchoose) {
  const tile = (item) => {
    const about = variants.find((variant) => variant.name === item.variant);
    const advice = about ? `${about.title}. Choose it when ${about.when_to_choose.replace(/^./, (first) => first.toLowerCase())}` : "Picks a plain variant and its regularisation, and calibrates it.";
    const isBest = item.variant === compared.best;
    const facts = { Errors: count(item.errors), "Log-loss": number(item.log_loss, 3), Parameters: count(item.n_parameters) };
    return h("label", { class: "tile" },
      h("span", { class: "choice" },
        h("input", { type: "radio", name: "variant", value: item.variant, checked: isBest, onchange: () => onchoose(item.variant) }),
        h("strong", {}, item.variant)),
      h("span", { class: "score" },
        h("span", { class: "figure" }, percent(item.accuracy)),
        isBest && h("span", { class: "badge" }, "best")),
      bar(0, item.accuracy, "var(--accent)"),
      Object.entries(facts).map(([name, value]) => h("span", { class: "fact" }, h("span", {}, name), value)),
      h("span", { class: "hint" }, advice),
      item.notes.map((note) => h("span", { class: "caution" }, note.message)));
  };
  return h("div", { class: "stack" },
    h("div", { class: "tiles", role: "radiogroup", "aria-label": "Variants" }, compared.items.toSorted((a, b) => a.log_loss - b.log_loss).map(tile)),
    hint(`The large figure is the accuracy. The best has the lowest log-loss, or is qda if that is within noise of it. Always answering the largest class would score ${percent(compared.baseline_accuracy)}.`),
    notes(compared.notes));
}
