// A model's picture, on which a click or the arrow keys choose a row.

import { modelPath, send } from "./api.js";
import { h } from "./dom.js";
import { trainingRows } from "./training.js";
import { field, hint, latest, select, show } from "./widgets.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const KEY_STEP = 0.025;
const clamp = (share) => Math.min(Math.max(share, 0), 1);

/** Rows are maps from feature to number. `onpick` gets one that has only the features drawn. */
export function plot(model, onpick) {
  let drawn = null;
  let row = null;
  let position = [0.5, 0.5];
  const image = h("img", { onload: () => URL.revokeObjectURL(image.src) });
  const marker = h("span", { class: "marker", hidden: true });
  const box = h("div", {
    class: "box",
    tabindex: 0,
    role: "application",
    "aria-label": "Plot. The arrow keys move the row.",
    onclick: (event) => {
      const { left, bottom, width, height } = box.getBoundingClientRect();
      onpick(rowAt(drawn, [(event.clientX - left) / width, (bottom - event.clientY) / height]));
    },
    onkeydown: (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      onpick(rowAt(drawn, ARROWS[event.key].map((sign, a) => clamp((position[a] ?? 0.5) + sign * KEY_STEP))));
    },
  }, marker);
  const place = h("div", { class: "stack picture" });

  const kindOf = new Map(model.columns.map(({ name, kind }) => [name, kind]));
  const ofKinds = (...kinds) => model.used.filter((name) => kinds.includes(kindOf.get(name))).map((name) => [name, name]);
  const across = select([["", model.used.length > 2 ? "Automatic" : "Both features"], ...ofKinds("number", "category")], "");
  const up = select([["", "Nothing"], ...ofKinds("number")], "");
  const upField = field("Up", up);

  const draw = latest(() => show(place, async () => {
    upField.hidden = kindOf.get(across.value) !== "number";
    const features = across.value ? [...new Set([across.value, !upField.hidden && up.value])].filter(Boolean) : null;
    const layout = matchMedia("(max-width: 600px)").matches ? "narrow" : "wide";
    const rows = trainingRows(model);
    const query = { ...rows?.query, features, layout, format: "json" };
    drawn = await send({ ...rows, path: modelPath(model.ref, "plot"), query });
    // As an image, an SVG can run nothing and load nothing.
    image.src = URL.createObjectURL(new Blob([drawn.svg], { type: "image/svg+xml" }));
    image.alt = drawn.description;
    const [left, top, right, bottom] = drawn.box;
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    // A position says nothing of a row's levels.
    box.hidden = !drawn.features.length;
    if (row) mark(row);
    else onpick(rowAt(drawn, position));
    return [
      h("div", { class: "plot" }, image, box),
      !box.hidden && hint("Click the plot to classify that point. ",
        drawn.features.length > 2 && "Many rows land on each point; you get the most central."),
    ];
  }));

  function mark(given) {
    row = given;
    if (!drawn) return;
    const found = positionOf(drawn, row);
    marker.hidden = box.hidden || !found.every((share) => share > -0.01 && share < 1.01);
    if (marker.hidden) return;
    position = found;
    marker.classList.toggle("line", position.length === 1);
    marker.style.left = `${100 * position[0]}%`;
    marker.style.bottom = `${100 * (position[1] ?? 0)}%`;
  }

  draw();
  const axes = h("div", { class: "actions", onchange: draw }, field("Across", across), upField);
  const element = h("section", { class: "card", "aria-label": "Picture" }, place, model.used.length > 1 && axes);
  return { element, mark, colours: () => drawn?.colours };
}

function rowAt({ features, centre, axes }, position) {
  return new Map(features.map((name, j) => {
    const value = axes.reduce((sum, axis, a) => sum + (position[a] - 0.5) * axis.step[j], centre[j]);
    // No more digits than a pixel can choose.
    const pixel = Math.max(...axes.map((axis) => Math.abs(axis.step[j]))) / 500;
    const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(pixel)) + 1;
    return [name, Number(value.toPrecision(Math.min(Math.max(digits || 1, 1), 17)))];
  }));
}

const positionOf = ({ features, centre, axes }, row) =>
  axes.map((axis) => features.reduce((sum, name, j) => sum + (row.get(name) - centre[j]) * axis.weights[j], 0.5));
