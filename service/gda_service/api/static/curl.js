// Show a call as the curl command that makes it.

import { address, methodOf } from "./api.js";
import { h } from "./dom.js";
import { needsKey } from "./key.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function command(call) {
  const method = methodOf(call) === "PUT" ? "-X PUT " : "";
  return [
    `curl ${method}${quoted(address(call))}`,
    // The key itself stays out of the clipboard and the shell's history.
    needsKey && '-H "Authorization: Bearer $GDA_API_KEY"',
    call.json && "-H 'Content-Type: application/json'",
    call.json && `-d ${quoted(JSON.stringify(call.json))}`,
    call.file && `-F ${quoted(`file=@"${call.file.name.replace(/["\\]/g, "\\$&")}"`)}`,
  ].filter(Boolean).join(" \\\n  ");
}

export function curl(call) {
  const text = h("pre", { tabindex: 0 }, command(call));
  const button = h("button", { type: "button", "aria-live": "polite" }, "Copy as curl");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers give a page the clipboard only over HTTPS and on localhost.
      getSelection().selectAllChildren(text);
      button.textContent = "Selected: now copy it";
    }
  });
  return h("div", { class: "curl" }, text, button);
}
