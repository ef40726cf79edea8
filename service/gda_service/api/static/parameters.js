// A model's priors, means and covariances as tables.

import { modelPath, send } from "./api.js";
import { curl } from "./curl.js";
import { fill, h } from "./dom.js";
import { count, number, percent } from "./format.js";
import { field, hint, named, select, table, tableRow } from "./widgets.js";

const MOST_SHOWN = 25_000;
const MOST_FEATURES = 100;
const numbers = (values) => values.map((value) => number(value));

export async function parameters(model, variant) {
  const call = { path: modelPath(model.ref, "parameters") };
  if (model.n_parameters > MOST_SHOWN || model.used.length > MOST_FEATURES) {
    return [hint(`${count(model.n_parameters)} numbers are too many to read here. This fetches them:`), curl(call)];
  }
  const { classes, priors, means, covariance, terms = model.used } = await send(call);
  const place = h("div");
  const showClass = (k) => fill(place, spread(variant.shared ? covariance : covariance[k], variant, terms));
  const chooser = select(classes.map((label, k) => [k, String(label)]), 0, { onchange: () => showClass(chooser.value) });
  showClass(0);
  return [
    h("h3", {}, "Priors and means"),
    table("Priors and means", ["Class", "Rows", "Prior", ...terms.map(named)],
      classes.map((label, k) => tableRow([named(label), count(model.counts?.[k] ?? "–"), percent(priors[k]), ...numbers(means[k])]))),
    terms.length > 0 && [
      h("h3", {}, variant.shared ? "Covariance, shared by all classes" : "Covariance"),
      !variant.shared && h("div", { class: "actions" }, field("Of class", chooser)),
      place,
    ],
  ];
}

function spread(covariance, { structure }, features) {
  const heads = structure === "spherical" ? ["Every feature"] : features.map(named);
  const rows = structure === "full"
    ? covariance.map((values, j) => [named(features[j]), ...numbers(values)])
    : [["Variance", ...numbers([covariance].flat())]];
  return table("Covariance", ["Feature", ...heads], rows.map((cells) => tableRow(cells)));
}
