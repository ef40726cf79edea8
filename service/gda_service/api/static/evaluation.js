// How a model did on labelled rows, with a threshold to choose and store.

import { modelPath, write } from "./api.js";
import { chart, dot } from "./chart.js";
import { fill, h, svg } from "./dom.js";
import { count, counted, number, percent } from "./format.js";
import { scores } from "./quality.js";
import { opened, passedOver } from "./training.js";
import { field, figures, form, hint, named, notes, select, table, tableRow } from "./widgets.js";

const MOST_CLASSES_IN_A_MATRIX = 30;
const zip = (first, second) => first.map((value, at) => [value, second[at]]);
const share = (value) => (value === null ? "–" : percent(value));

export function evaluation(model, found) {
  const drawn = found.per_class.filter((item) => item.curves);
  const place = h("div", { class: "stack" });
  // The rarest class is usually the one that is looked for.
  const [stored] = Object.keys(model.options?.threshold ?? {});
  const first = drawn.find((item) => String(item.label) === stored) ?? drawn.toSorted((a, b) => a.support - b.support)[0];
  const showClass = () => fill(place, curves(model, drawn[chooser.value]));
  const chooser = select(drawn.map((item, at) => [at, String(item.label)]), drawn.indexOf(first), { onchange: showClass });
  if (first) showClass();
  return [
    h("h3", {}, `On ${counted(found.n_rows, "row")}, with ${counted(found.errors, "error")}`),
    scores(found),
    notes(found.notes),
    confusion(found),
    first && [h("h3", {}, "One class against the rest"), h("div", { class: "actions" }, field("Class", chooser)), place],
  ];
}

function confusion({ classes, confusion: counts, per_class: results }) {
  const isShown = classes.length <= MOST_CLASSES_IN_A_MATRIX;
  const rows = results.map(({ label, support, recall, precision }, k) => {
    const cell = (n, j) => h("span", { class: j === k ? "tally right" : "tally", style: { "--share": n / (support || 1) } }, count(n));
    return tableRow([named(label), ...(isShown ? counts[k].map(cell) : [count(support)]), share(recall), share(precision)]);
  });
  const heads = isShown ? ["True ↓ predicted →", ...classes.map(named)] : ["Class", "Rows"];
  return table("Confusion matrix", [...heads, "Recall", "Precision"], rows);
}

function curves(model, { label, auc, curves: { roc, precision_recall: { precision }, reliability } }) {
  const points = zip(roc.false_positive_rate, roc.true_positive_rate);
  const groups = zip(reliability.mean_probability, reliability.observed_share);
  const [marker, readout] = [svg("g"), h("div", { "aria-live": "polite" })];
  const start = model.options?.threshold?.[label] ?? 0.5;
  // The thresholds fall, and the slider should rise.
  const last = points.length - 1;
  const slider = h("input", { type: "range", min: 0, max: last, value: last - Math.max(roc.thresholds.findLastIndex((each) => each >= start), 0) });
  const chosen = () => last - slider.value;
  const move = () => {
    const at = chosen();
    slider.ariaValueText = `${number(100 * roc.thresholds[at], 3)}%`;
    fill(marker, dot(points[at]));
    fill(readout, figures([
      ["Threshold", slider.ariaValueText],
      ["Recall", percent(points[at][1])],
      ["Precision", percent(precision[at])],
      ["False alarms", percent(points[at][0])],
    ]));
  };
  slider.addEventListener("input", move);
  move();
  const store = async () => {
    const json = { threshold: { [label]: roc.thresholds[chosen()] }, base: model.base };
    return opened(await write({ method: "PATCH", path: modelPath(model.name), json }), slider);
  };
  return [
    h("div", { class: "charts" },
      chart(`ROC curve (AUC ${auc.toFixed(3)})`, ["false alarms", "recall"], [[0, 0], ...points], marker),
      chart("Reliability", ["predicted probability", "observed share"], groups, groups.map(dot)),
      h("div", { class: "stack" },
        field(["Predict ", named(label), " when it is at least this probable"], slider),
        readout,
        model.counts && [
          passedOver(model),
          model.options.costs && h("p", { class: "caution" }, "A threshold replaces this model's costs."),
          form("Store this threshold", store),
          hint("That makes a new version."),
        ])),
  ];
}
