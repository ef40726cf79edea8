// The small parts that several views share.

import { fill, h } from "./dom.js";

/** A user's name for something, kept from reordering the text around it. */
export const named = (name) => h("bdi", {}, String(name));

export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), children);

export const hint = (...children) => h("p", { class: "hint" }, children);

export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

export const button = (title, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, title);

export const problem = (error) => h("p", { class: "problem", role: "alert" }, error.message);

export const notes = (items) =>
  items?.length > 0 && h("ul", { class: "notes", "aria-label": "Notes" }, items.map((note) => h("li", {}, note.message)));

/** `options` are [value, text] pairs. */
export const select = (options, chosen, attributes = {}) =>
  h("select", attributes, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

export const tableRow = ([head, ...cells], attributes = {}) =>
  h("tr", attributes, h("th", { scope: "row" }, head), cells.map((cell) => h("td", {}, cell)));

/** It scrolls sideways by itself, so that the page never does. */
export const table = (name, heads, rows) =>
  h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": name },
    h("table", {},
      h("thead", {}, h("tr", {}, heads.map((head) => h("th", { scope: "col" }, head)))),
      h("tbody", {}, rows)));

/** A bar between two shares of its track. */
export const bar = (from, to, colour) =>
  h("span", { class: "bar", "aria-hidden": "true" },
    h("span", { style: { left: `${100 * from}%`, width: `${100 * (to - from)}%`, background: colour } }));

/** The positions of the `most` largest. */
export const leading = (sizes, most) => [...sizes.keys()].sort((a, b) => sizes[b] - sizes[a]).slice(0, most);

/** `lines` are [label, bar, value]. */
export const barList = (name, lines) =>
  h("ul", { class: "bars", "aria-label": name },
    lines.map(([label, drawn, value]) => h("li", {}, label, drawn, h("span", {}, value))));

/** `items` are [name, value, remark]. */
export const figures = (items) =>
  h("div", { class: "figures" }, items.filter(Boolean).map(([name, value, remark]) =>
    h("p", {}, h("span", { class: "hint" }, name), " ", h("span", { class: "figure" }, value), remark && [" ", h("span", { class: "hint" }, remark)])));

/** Fill `place` with what `work` gives, or with why it failed. */
export async function show(place, work) {
  place.setAttribute("aria-busy", "true");
  try {
    fill(place, await work());
  } catch (error) {
    fill(place, problem(error));
  } finally {
    place.removeAttribute("aria-busy");
  }
}

/** An element that `work` fills when it is ready. */
export function later(work) {
  const place = h("div", { class: "stack" });
  show(place, work);
  return place;
}

/** Fields and a button. What `work` gives, or why it failed, is shown underneath. */
export function form(action, work, ...fields) {
  const outcome = h("div");
  const onsubmit = (event) => {
    event.preventDefault();
    if (!outcome.ariaBusy) show(outcome, work);
  };
  return h("form", { class: "stack", onsubmit }, h("div", { class: "actions" }, fields, h("button", {}, action)), outcome);
}

/** Run one call at a time. Of those made meanwhile only the last follows, so a drag never queues. */
export function latest(work) {
  let next = null;
  let running = false;
  return async (...given) => {
    next = given;
    if (running) return;
    running = true;
    try {
      while (next) {
        const current = next;
        next = null;
        await work(...current);
      }
    } finally {
      running = false;
    }
  };
}

/** A table of a paged route's items, with a button while there are more. */
export function pagedTable(name, heads, first, fetchAfter, toRow) {
  const [whole, more] = [table(name, heads, []), h("div")];
  const add = (page) => {
    whole.querySelector("tbody").append(...page.items.map(toRow));
    const onclick = () => show(more, async () => add(await fetchAfter(page.next)));
    return page.next !== null && h("button", { type: "button", onclick }, "Show more");
  };
  return [whole, fill(more, add(first))];
}
