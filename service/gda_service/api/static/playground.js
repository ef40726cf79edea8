// Two classes to push around. The service works out every shape; nothing is stored.

import { get, send } from "./api.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { CLASSES, REACH, sketch } from "./sketch.js";
import { card, field, hint, latest, problem, select } from "./widgets.js";

const PRESETS = {
  Line: { variant: "lda", deviations: [[1.2, 1.2], [1.2, 1.2]], correlations: [0.4, 0.4] },
  Circle: { variant: "isotropic", deviations: [[0.8, 0.8], [1.6, 1.6]], correlations: [0, 0] },
  Ellipse: { variant: "qda", deviations: [[0.7, 1], [1.7, 1.5]], correlations: [0.4, 0] },
  Parabola: { variant: "gnb", deviations: [[1.2, 0.7], [1.2, 1.8]], correlations: [0, 0] },
  Hyperbola: { variant: "qda", deviations: [[0.8, 1.8], [1.6, 0.8]], correlations: [0.3, 0.2] },
};
const preset = (name) => structuredClone({ prior: 0.5, means: [[-1.5, -0.5], [1.5, 0.5]], ...PRESETS[name] });
const SHAPE_NAMES = { none: "none, as one class always wins", touching: "none, as one class only just always wins", everywhere: "everywhere, as the classes are the same" };

export async function playgroundView() {
  const variants = (await get("variants")).items.filter((item) => item.name !== "flexible");
  const state = { ...preset("Hyperbola"), dimensions: 2 };
  const [shape, equation, failure, constraint] = [h("strong"), h("p", { class: "equation" }), h("div"), hint()];
  const refreshers = [];

  const redraw = latest(async () => {
    const { dimensions, ...given } = structuredClone(state);
    const cut = (rows) => rows.map((row) => row.slice(0, dimensions));
    const json = { ...given, means: cut(given.means), deviations: cut(given.deviations), reach: REACH };
    try {
      const reply = await send({ path: "playground", json });
      drawing.draw(reply.items, json.means);
      const isHidden = reply.items.some((item) => !item.region.length);
      const name = SHAPE_NAMES[reply.boundary.shape] ?? reply.boundary.shape.replace("_", " ") + (isHidden ? ", outside the picture" : "");
      if (shape.textContent !== name) fill(shape, name);
      fill(equation, describe(reply.boundary));
      fill(failure);
    } catch (error) {
      fill(failure, problem(error));
    }
  });
  const variant = () => variants.find((item) => item.name === state.variant);
  function change(update) {
    update?.();
    for (const refresh of refreshers) refresh();
    fill(constraint, constraintOf(variant()));
    return redraw();
  }
  const drawing = sketch((k, mean) => change(() => Object.assign(state.means[k], mean)));

  /** Bind a control to `holder()[key]`. It is disabled while it has no effect. */
  function bind(control, holder, key, matters = () => true) {
    const parse = typeof holder()[key] === "number" ? Number : String;
    control.addEventListener("input", () => change(() => (holder()[key] = parse(control.value))));
    refreshers.push(() => Object.assign(control, { value: holder()[key], disabled: !matters() }));
    return control;
  }
  function slider(label, [min, max, step], holder, key, matters) {
    const value = h("span", { "aria-hidden": "true" });
    refreshers.push(() => fill(value, number(holder()[key])));
    return h("label", { class: "slider" }, h("span", {}, label), bind(h("input", { type: "range", min, max, step }), holder, key, matters), value);
  }
  const isPlane = () => state.dimensions === 2;
  const classControls = (name, k) =>
    h("fieldset", { class: `class-${k}` },
      h("legend", {}, `Class ${name}`),
      ["x", "y"].map((axis, a) => slider(`Mean ${axis}`, [-5, 5, 0.1], () => state.means[k], a, () => a < state.dimensions)),
      ["x", "y"].map((axis, a) => slider(`Spread ${axis}`, [0.3, 3, 0.1], () => state.deviations[k], a, () => a < state.dimensions)),
      slider("Correlation", [-0.95, 0.95, 0.05], () => state.correlations, k, () => isPlane() && variant().structure === "full"));

  const presets = Object.keys(PRESETS).map((name) =>
    h("button", { onclick: () => change(() => Object.assign(state, preset(name), { dimensions: 2 })) }, name));
  const controls = card("The classes",
    h("div", { class: "presets", role: "group", "aria-label": "Examples" }, presets),
    h("div", { class: "actions" },
      field("Variant", bind(select(variants.map((item) => [item.name, item.name])), () => state, "variant")),
      field("Dimensions", bind(select([[1, "One"], [2, "Two"]]), () => state, "dimensions"))),
    constraint,
    CLASSES.map(classControls),
    slider(`Prior of ${CLASSES[1]}`, [0.02, 0.98, 0.02], () => state, "prior"));
  await change();
  return [
    h("div", {}, h("h1", {}, "Playground"), hint("Drag a mean or move a slider, and watch the boundary change. The ellipses hold 50% and 95% of a class. Nothing is stored.")),
    h("div", { class: "split playground" },
      h("section", { class: "card", "aria-label": "Picture" },
        h("p", { class: "shape", role: "status" }, "Boundary: ", shape),
        drawing.element, equation, failure),
      controls),
  ];
}

function constraintOf({ title, shared, structure }) {
  const form = { full: "covariance", diagonal: "covariance, without correlation", spherical: "round covariance, from the mean variance" };
  return `${title}: ${shared ? "the classes pool their spreads into one" : "each class has its own"} ${form[structure]}.`;
}

/** Enough that the rounded equation is still of the same curve, and not a parabola or a circle. */
function digitsFor([[a, half], [, c]]) {
  const traits = ([x, xy, y]) => [xy * xy - 4 * x * y, x - y];
  const exact = [a, 2 * half, c];
  const agrees = (digits) =>
    traits(exact.map((factor) => Number(factor.toPrecision(digits))))
      .every((rounded, at) => Math.abs(rounded - traits(exact)[at]) <= Math.abs(traits(exact)[at]) / 4 + 1e-12);
  return [2, 3, 4, 5, 6, 7].find(agrees) ?? 8;
}

function describe({ quadratic: q, linear, constant, thresholds }) {
  if (thresholds) return thresholds.length > 0 && `x = ${thresholds.map((x) => number(Number(x.toFixed(3)), 3)).join(" and ")}`;
  const digits = q ? digitsFor(q) : 2;
  const terms = [[q?.[0][0], "x²"], [q && 2 * q[0][1], "xy"], [q?.[1][1], "y²"], [linear[0], "x"], [linear[1], "y"], [constant, ""]]
    .filter(([factor]) => Math.abs(factor) > 1e-9)
    .map(([factor, power]) => `${factor < 0 ? "−" : "+"} ${number(Math.abs(factor), digits)}${power}`);
  return `${terms.join(" ").replace(/^\+ /, "").replace(/^− /, "−") || 0} = 0`;
}
