// Store a version and open it. The service keeps no rows, so this tab holds on to them for the plot.

import { modelPath, write } from "./api.js";
import { h } from "./dom.js";

const LARGEST_REDRAWN_FILE = 20e6;
let last = null;

export const modelLink = (ref) => `#/models/${ref}`;

export const pinned = ({ name, version }) => `${name}@${version}`;

export const fitCall = (name, call) => ({ ...call, method: "PUT", path: modelPath(name) });

/** `rows` is the part of a call that sends the labelled rows again. */
export async function fit(name, call, rows) {
  const summary = await write(fitCall(name, call));
  last = rows.file?.size > LARGEST_REDRAWN_FILE ? null : { summary, rows };
  return summary;
}

export const trainingRows = (model) => (last && pinned(last.summary) === pinned(model) ? last.rows : null);

/** Show a view, or draw the present one again. */
export function go(link) {
  if (location.hash === link) dispatchEvent(new Event("hashchange"));
  else location.hash = link;
}

/** Open a new version. If the user has left the view that holds `place`, gives a link to it instead. */
export function opened(summary, place) {
  if (place.isConnected) return go(modelLink(summary.name));
  return h("p", {}, "Stored ", h("a", { href: modelLink(pinned(summary)) }, pinned(summary)), ".");
}

/** What a write that goes on from `model` would pass over. */
export const passedOver = ({ name, base }) =>
  base && h("p", { class: "caution" },
    `Version ${base} is not the newest. The new one will lack what later versions learned, and will answer the callers of ${name}.`);
