// A model's picture, on which a click or the arrow keys choose a row.

import { get, modelPath, send } from "./api.js";
import { fill, h } from "./dom.js";
import { trainingRows } from "./training.js";
import { field, hint, latest, problem, select, show } from "./widgets.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const NARROW = matchMedia("(max-width: 600px)");
const KEY_STEP = 0.025;
const clamp = (share) => Math.min(Math.max(share, 0), 1);

/** Rows are maps from feature to value. `onpick` gets one that the model classifies as its point is shaded. */
export function plot(model, onpick) {
  let drawn = null;
  let features = null;
  let typed = null;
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
      pick([(event.clientX - left) / width, (bottom - event.clientY) / height]);
    },
    onkeydown: (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      pick(ARROWS[event.key].map((sign, a) => clamp((position[a] ?? 0.5) + sign * KEY_STEP)));
    },
  }, marker);
  const [place, failure] = [h("div", { class: "stack picture" }), h("div")];

  const kindOf = new Map(model.columns.map(({ name, kind }) => [name, kind]));
  const ofKinds = (...kinds) => model.used.filter((name) => kinds.includes(kindOf.get(name))).map((name) => [name, name]);
  const across = select([["", model.used.length > 2 ? "Automatic" : "Both features"], ...ofKinds("number", "category")], "");
  const up = select([["", "Nothing"], ...ofKinds("number")], "");
  const upField = field("Up", up);

  const draw = latest(() => show(place, async () => {
    upField.hidden = kindOf.get(across.value) !== "number";
    features = across.value ? [...new Set([across.value, !upField.hidden && up.value])].filter(Boolean) : null;
    const layout = NARROW.matches ? "narrow" : "wide";
    const sent = (rows) => send({ ...rows, path: modelPath(model.ref, "plot"), query: { ...rows?.query, features, layout, format: "json" } });
    drawn = await sent(trainingRows(model)).catch((error) => {
      if (error.code !== "file_changed") throw error;
      return sent(null);
    });
    // As an image, an SVG can run nothing and load nothing.
    image.src = URL.createObjectURL(new Blob([drawn.svg], { type: "image/svg+xml" }));
    image.alt = drawn.description;
    const [left, top, right, bottom] = drawn.box;
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    // Bars have no axes to click on.
    box.hidden = !drawn.axes.length;
    if (typed) mark(typed);
    else if (!box.hidden) pick([0.5, 0.5]);
    return [
      h("div", { class: "plot" }, image, box),
      !box.hidden && hint("Click the plot to classify that point. ",
        model.used.length > drawn.axes.length && "Many rows land on each point; you get one of the class that is shaded there."),
      failure,
    ];
  }));

  const fetchRow = latest(async (at) => {
    const before = typed;
    try {
      const { row } = await get(modelPath(model.ref, "plot/row"), { at, features });
      fill(failure);
      if (typed !== before) return;
      typed = null;
      onpick(new Map(Object.entries(row).filter(([, value]) => value !== null)));
    } catch (error) {
      fill(failure, problem(error));
    }
  });

  function pick(chosen) {
    moveMarker(chosen.slice(0, drawn.axes.length));
    fetchRow(drawn.axes.map(({ low, high }, a) => low + chosen[a] * (high - low)));
  }

  function mark(row) {
    typed = row;
    // With categories among the axes, the page cannot tell where a row lands.
    if (drawn) moveMarker(row instanceof Map && drawn.features.length ? positionOf(drawn, row) : [NaN]);
  }

  function moveMarker(found) {
    marker.hidden = !found.every((share) => share > -0.01 && share < 1.01);
    if (marker.hidden) return;
    position = found;
    marker.classList.toggle("line", position.length === 1);
    marker.style.left = `${100 * position[0]}%`;
    marker.style.bottom = `${100 * (position[1] ?? 0)}%`;
  }

  draw();
  // Only one plot is shown at a time.
  NARROW.onchange = () => place.isConnected && draw();
  const axes = h("div", { class: "actions", onchange: draw }, field("Across", across), upField);
  const element = h("section", { class: "card", "aria-label": "Picture" }, place, model.used.length > 1 && axes);
  return { element, mark, colours: () => drawn?.colours };
}

const positionOf = ({ features, centre, axes }, row) =>
  axes.map((axis) => features.reduce((sum, name, j) => sum + (row.get(name) - centre[j]) * axis.weights[j], 0.5));
