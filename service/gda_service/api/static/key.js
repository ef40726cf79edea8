// Ask for the service's key, and keep it until this tab closes.

import { h } from "./dom.js";

const ITEM = `gda-key ${new URL("..", import.meta.url).pathname}`;
let asking = null;

export const needsKey = document.documentElement.dataset.key === "needed";

export const storedKey = () => sessionStorage.getItem(ITEM);

/** Resolves to whether a key was given. Calls that are refused together share one prompt. */
export function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    // A header can hold nothing but Latin-1.
    const input = h("input", { type: "password", required: true, pattern: "[ -ÿ]+", autocomplete: "off" });
    const onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(ITEM, input.value.trim());
      dialog.close("given");
    };
    const onclose = () => {
      dialog.remove();
      asking = null;
      resolve(dialog.returnValue === "given");
    };
    const dialog = h("dialog", { class: "key", "aria-labelledby": "key-title", onclose },
      h("form", { onsubmit },
        h("h2", { id: "key-title" }, "This service needs a key"),
        h("p", {}, reason),
        h("label", {}, "API key", input),
        h("button", {}, "Continue")));
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
