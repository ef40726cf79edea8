// What a fit found: how good the model is, how it was chosen, and which columns it rests on.

import { modelPath, send } from "./api.js";
import { h } from "./dom.js";
import { count, counted, listed, number, percent, rowCount } from "./format.js";
import { bar, barList, figures, hint, leading, named } from "./widgets.js";

const MOST_FEATURES = 8;
const SAMPLED_CELLS = 20_000;

/** Measures of a model beside those of always answering with the base rates. */
export const scores = (found) =>
  figures([
    ["Accuracy", percent(found.accuracy), `baseline ${percent(found.baseline_accuracy)}`],
    ["Log-loss", number(found.log_loss, 3), `baseline ${number(found.baseline_log_loss, 3)}`],
    found.auc !== null && ["AUC", found.auc.toFixed(3), "baseline 0.5"],
  ]);

/** Updates, merges and removals keep the figures of the fit. */
export const hasLearnedSinceValidation = (model) => Math.abs(model.validation.n_rows / rowCount(model) - 1) > 1e-9;

function validated(model) {
  const rows = counted(Math.round(model.validation.n_rows), "row");
  return [
    scores(model.validation),
    hasLearnedSinceValidation(model) &&
      h("p", { class: "caution" }, "These are an earlier version's figures. To measure this one, drop in labelled rows below."),
    hint(`By cross-validation, in a fit of ${rows}. The baseline always answers with the classes' shares.`),
  ];
}

export function quality(model) {
  const { validation, classes, options, selection, calibration, flexible } = model;
  const measured = classes.length === 1
    ? hint("With one class, it says how ordinary a row is.")
    : validation
      ? validated(model)
      : hint("This version was not cross-validated. To measure it, drop in labelled rows below.");
  if (!options) return measured;
  const [[label, threshold] = []] = Object.entries(options.threshold ?? {});
  const amounts = ["pooling", "shrinkage"].filter((name) => options[name]).map((name) => `${name} ${options[name]}`);
  const facts = [
    ["Covariance", `${options.variant}${selection ? ", chosen by cross-validation" : ""}`],
    ["Regularisation", amounts.join(", ") || "none"],
    flexible && ["Parts", flexible.parts.map((part) => part.name).join(", ")],
    ["Probabilities", calibration ? "calibrated" : "not calibrated"],
    label && ["Decision", [named(label), ` if at least ${number(100 * threshold, 3)}% probable`]],
    options.costs && ["Decision", "by least expected cost"],
    options.novelty && ["Novel rows", `typicality under ${percent(options.novelty)}`],
  ];
  return [measured, h("dl", { class: "facts" }, facts.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]))];
}

/** From the model's own explanations, so that it holds for every variant. */
export async function importance(model) {
  const width = model.columns.reduce((sum, column) => sum + (column.size ?? 1), 0);
  const n = Math.min(Math.max(Math.round(SAMPLED_CELLS / width), 10), 300);
  const { rows } = await send({ path: modelPath(model.ref, "sample"), json: { n, seed: 0 } });
  const { features, items } = await send({ path: modelPath(model.ref, "explain"), json: { rows, missing: "marginalize" } });
  const sizes = features.map((_, j) => items.reduce((sum, item) => sum + Math.abs(item.contributions[j]), 0) / n);
  const shown = leading(sizes, MOST_FEATURES);
  return [
    barList("Importance", shown.map((j) => [named(features[j]), bar(0, sizes[j] / (sizes[shown[0]] || 1), "var(--accent)"), number(sizes[j], 2)])),
    hint("How far each moves the log-odds, on average over rows drawn from the model.",
      features.length > shown.length && ` The first ${shown.length} of ${count(features.length)}.`),
  ];
}

export function columnUse({ columns, features, ignored_features: ignored, dropped_rows: nDropped }) {
  const byReason = Map.groupBy(columns.filter((column) => column.reason), (column) => column.reason);
  const lines = [...byReason].map(([reason, some]) => `Left out ${listed(some.map((column) => column.name))}: ${reason}.`);
  if (ignored.length) lines.push(`No effect from ${listed(ignored)}: constant, or fixed by other columns.`);
  if (nDropped) lines.push(`Left out ${counted(nDropped, "row")} with gaps.`);
  return h("ul", { class: "plain", "aria-label": "Left out" },
    lines.length ? lines.map((line) => h("li", {}, line)) : h("li", {}, `It uses ${listed(features)}.`));
}
