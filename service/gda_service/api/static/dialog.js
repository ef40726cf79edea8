// Ask one question in a modal dialog.

import { h } from "./dom.js";

/** Resolves to whether it was answered with the `action`, and not cancelled. */
export function ask(title, body, action, { isDangerous = false } = {}) {
  const { promise, resolve } = Promise.withResolvers();
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const onclose = () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  };
  const dialog = h("dialog", { class: "question", "aria-label": title, onclose },
    h("form", { onsubmit },
      h("h2", {}, title),
      body,
      h("div", { class: "answers" },
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        h("button", { class: isDangerous ? "danger" : "go" }, action))));
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}
