// Fit a model and open it. The service keeps no rows, so this tab holds on to them for the plot.

import { modelPath, send } from "./api.js";

const LARGEST_REDRAWN_FILE = 20e6;
let last = null;

export const modelLink = (ref) => `#/models/${ref}`;

export const fitCall = (name, call) => ({ ...call, method: "PUT", path: modelPath(name) });

/** `rows` is the part of a call that sends the labelled rows again. */
export async function fitAndOpen(name, call, rows) {
  const summary = await send(fitCall(name, call));
  last = rows.file?.size > LARGEST_REDRAWN_FILE ? null : { summary, rows };
  location.hash = modelLink(summary.name);
}

export const trainingRows = ({ name, version }) =>
  last?.summary.name === name && last.summary.version === version ? last.rows : null;
