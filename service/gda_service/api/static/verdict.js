// What a model says about one row: the posterior, how typical the row is, and why.

import { modelPath, send } from "./api.js";
import { curl } from "./curl.js";
import { fill, h } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { bar, barList, hint, latest, leading, named, notes, show } from "./widgets.js";

const MOST_BARS = 6;
const UNUSUAL = 0.01;

/** `element` shows the answer for the last row given to `classify`, and `command` its call. */
export function verdict(model) {
  // It stays in place, so that a screen reader announces each new answer.
  const headline = h("p", { class: "verdict", role: "status" });
  const [details, command] = [h("div", { class: "stack" }), h("div")];
  const classify = latest((row, colours) => show(details, async () => {
    if (row instanceof Error) {
      fill(headline);
      throw row;
    }
    const json = bodyFor(model, row);
    const nBlank = model.used.filter((name) => !row.has(name)).length;
    const call = { path: modelPath(model.ref, "posterior"), json: { ...json, include: ["typicality"] } };
    fill(command, curl(call));
    const [posterior, explained] = await Promise.all([
      send(call),
      send({ path: modelPath(model.ref, "explain"), json }),
    ]).catch((error) => {
      fill(headline);
      throw error;
    });
    const { labels: [label], probabilities: [shares], classes } = posterior;
    const colourOf = (name) => colours?.[classes.indexOf(name)] ?? "var(--accent)";
    fill(headline, named(label), " ", h("span", {}, percent(shares[classes.indexOf(label)])));
    return [
      classes.length > 1 && barList("Posterior", leading(shares, MOST_BARS).map((k) => [named(classes[k]), bar(0, shares[k], colourOf(classes[k])), percent(shares[k])])),
      shares[classes.indexOf(label)] < Math.max(...shares) && hint("This version's decision rule picks a class that is not the most probable."),
      nBlank > 0 && hint(`Decided without ${counted(nBlank, "unknown feature")}.`),
      typicality(posterior),
      classes.length > 1 ? reasons(explained, colourOf) : oddities(explained),
    ];
  }));
  return { element: [headline, details], command, classify };
}

const bodyFor = ({ features }, row) => ({
  rows: [Object.fromEntries(features.map((name) => [name, row.get(name) ?? null]))],
  ...(features.some((name) => !row.has(name)) && { missing: "marginalize" }),
});

const typicality = ({ labels: [label], typicality: [share], notes: remarks }) => [
  h("h3", {}, "Typicality"),
  h("p", { class: share < UNUSUAL && "caution" },
    `${percent(share)} of new rows of class `, named(label), " would lie at least this far out.",
    share < UNUSUAL && " This one is unlike them, so doubt the answer."),
  notes(remarks),
];

function oddities({ features, items: [{ contributions }] }) {
  const most = Math.max(...contributions) || 1;
  const line = (j) => [named(features[j]), bar(0, contributions[j] / most, "var(--accent)"), number(Number(contributions[j].toFixed(2)), 3)];
  return [
    h("h3", {}, "What is unusual"),
    barList("Explanation", leading(contributions, MOST_BARS).map(line)),
    hint("How far the row's squared distance would fall without each."),
  ];
}

function reasons({ features, items: [item] }, colourOf) {
  const shown = leading(item.contributions.map(Math.abs), MOST_BARS);
  const parts = shown.map((j) => [named(features[j]), item.contributions[j]]);
  if (features.length > shown.length) {
    const rest = item.contributions.reduce((sum, part, j) => (shown.includes(j) ? sum : sum + part), 0);
    parts.push([h("em", {}, counted(features.length - shown.length, "other")), rest]);
  }
  parts.push([h("em", {}, "baseline"), item.base]);
  const track = 2 * Math.max(...parts.map(([, part]) => Math.abs(part))) || 1;
  const line = ([name, part]) => [
    name,
    bar(0.5 + Math.min(part, 0) / track, 0.5 + Math.max(part, 0) / track, colourOf(part < 0 ? item.against : item.label)),
    (part > 0 ? "+" : "") + number(Number(part.toFixed(3)), 3),
  ];
  return [
    h("h3", {}, "Why ", named(item.label), " and not ", named(item.against)),
    barList("Explanation", parts.map(line)),
    hint(`These add up to the log-odds, ${number(item.log_odds, 3)}.`),
  ];
}
