// A square chart of one share against another.

import { h, svg } from "./dom.js";

const [LEFT, TOP, SIDE] = [46, 10, 220];
const TICKS = [0, 0.25, 0.5, 0.75, 1];
const at = ([x, y]) => [LEFT + SIDE * x, TOP + SIDE * (1 - y)];
const path = (points) => `M${points.map((point) => at(point).map((value) => value.toFixed(1)).join(" ")).join("L")}`;

export function dot(point) {
  const [cx, cy] = at(point);
  return svg("circle", { class: "dot", cx, cy, r: 4 });
}

/** A line through `points`, over the diagonal. `marks` are drawn on top. */
export const chart = (title, [across, up], points, marks) =>
  h("figure", {},
    h("figcaption", {}, title),
    svg("svg", { class: "chart", viewBox: "0 0 282 272", role: "img", "aria-label": `${title}: ${up} against ${across}` },
      TICKS.map((tick) => [
        svg("path", { class: "grid", d: path([[tick, 0], [tick, 1]]) + path([[0, tick], [1, tick]]) }),
        svg("text", { x: at([tick, 0])[0], y: TOP + SIDE + 15 }, `${100 * tick}%`),
        svg("text", { class: "up", x: LEFT - 4, y: at([0, tick])[1] + 3 }, `${100 * tick}%`),
      ]),
      svg("text", { x: LEFT + SIDE / 2, y: TOP + SIDE + 34 }, across),
      svg("text", { transform: `translate(10 ${TOP + SIDE / 2}) rotate(-90)` }, up),
      svg("path", { class: "diagonal", d: path([[0, 0], [1, 1]]) }),
      svg("path", { class: "curve", d: path(points) }),
      marks));
