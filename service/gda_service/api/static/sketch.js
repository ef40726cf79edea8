// Draw the playground's shapes, and let its means be dragged.

import { fill, svg } from "./dom.js";
import { number } from "./format.js";

export const CLASSES = ["A", "B"];
export const REACH = 6;
const SIZE = 480;
const TICKS = [-4, -2, 0, 2, 4];
// With one dimension: the heights of the two panels' floors, and how far their curves rise.
const DENSITY = { floor: 290, rise: 250 };
const POSTERIOR = { floor: 455, rise: 115 };

const across = (x) => ((x / REACH + 1) * SIZE) / 2;
const up = (y) => SIZE - across(y);
const path = (lines, height) =>
  lines.map((line) => `M${line.map(([x, y]) => `${across(x).toFixed(1)} ${height(y).toFixed(1)}`).join("L")}`).join("");

export function sketch(onmove) {
  let dragged = null;
  let dimensions = 2;
  const shapes = svg("g");
  // The handles outlive redraws, or a drag would lose its pointer.
  const handles = CLASSES.map((name, k) =>
    svg("g", {
      class: `handle class-${k}`,
      onpointerdown: (event) => {
        dragged = k;
        event.currentTarget.setPointerCapture(event.pointerId);
      },
      // Browsers ignore `touch-action` on the parts of an SVG, and the rest of it must scroll.
      ontouchstart: (event) => event.preventDefault(),
      onlostpointercapture: () => (dragged = null),
      onpointermove: (event) => dragged === k && onmove(k, pointAt(event).slice(0, dimensions)),
    }, svg("circle", { r: 12 }), svg("text", {}, name)));
  const element = svg("svg", { class: "sketch", viewBox: `0 0 ${SIZE} ${SIZE}`, role: "img", "aria-label": "The two classes and their boundary" }, shapes, handles);

  function pointAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(element.getScreenCTM().inverse());
    return [x, SIZE - y].map((pixels) => Math.min(Math.max(Math.round(10 * REACH * ((2 * pixels) / SIZE - 1)) / 10, -5), 5));
  }

  function draw(items, means) {
    dimensions = means[0].length;
    const height = dimensions === 2 ? up : (share) => SIZE + 5 - share * (SIZE + 10);
    fill(shapes,
      grid(dimensions),
      items.map((item, k) => svg("path", { class: `region class-${k}`, d: path(item.region, height) })),
      dimensions === 2 ? ellipses(items) : curves(items));
    means.forEach(([x, y], k) =>
      handles[k].setAttribute("transform", `translate(${across(x)} ${dimensions === 2 ? up(y) : DENSITY.floor})`));
  }
  return { element, draw };
}

const grid = (dimensions) =>
  TICKS.map((tick) => [
    svg("path", { class: "grid", d: `M${across(tick)} 0V${SIZE}${dimensions === 2 ? `M0 ${up(tick)}H${SIZE}` : ""}` }),
    svg("text", { x: across(tick) + 4, y: SIZE - 6 }, number(tick)),
    dimensions === 2 && svg("text", { x: 5, y: up(tick) - 4 }, number(tick)),
  ]).concat(svg("text", { x: SIZE - 14, y: SIZE - 6 }, "x"), dimensions === 2 && svg("text", { x: 5, y: 15 }, "y"));

const ellipses = (items) =>
  items.map((item, k) =>
    item.ellipses.map((outline, outer) => svg("path", { class: `curve class-${k} ${outer ? "dashed" : ""}`, d: path([outline], up) })));

function curves(items) {
  const peak = Math.max(...items.flatMap((item) => item.density.map(([, y]) => y)));
  const panel = (title, key, { floor, rise }, top) => [
    svg("text", { class: "title", x: 8, y: floor - rise - 10 }, title),
    items.map((item, k) => svg("path", { class: `curve class-${k}`, d: path([item[key]], (y) => floor - (rise * y) / top) })),
  ];
  return [panel("Prior times density", "density", DENSITY, peak), panel("Posterior, from 0 to 1", "posterior", POSTERIOR, 1)];
}
