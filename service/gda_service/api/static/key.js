// Ask for the service's key, and keep it until it is forgotten or this tab closes.

import { ask } from "./dialog.js";
import { h } from "./dom.js";

const ITEM = `gda-key ${new URL("..", import.meta.url).pathname}`;
let asking = null;

export const needsKey = document.documentElement.dataset.key === "needed";

export const storedKey = () => sessionStorage.getItem(ITEM);

/** Null forgets it. */
export function keepKey(key) {
  if (key) sessionStorage.setItem(ITEM, key);
  else sessionStorage.removeItem(ITEM);
  dispatchEvent(new Event("keychange"));
}

/** Resolves to what was typed, or null. Calls that are refused together share one prompt. */
export function askForKey(reason) {
  // A header can hold nothing but Latin-1.
  const input = h("input", { type: "password", required: true, pattern: "[ -ÿ]+", autocomplete: "off" });
  asking ??= ask("This service needs a key", [h("p", {}, reason), h("label", {}, "API key", input)], "Continue")
    .then((isGiven) => (isGiven ? input.value.trim() : null))
    .finally(() => (asking = null));
  return asking;
}
