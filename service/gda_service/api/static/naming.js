// A field for a new model's name, which says when that is taken.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { listed } from "./format.js";
import { latest } from "./widgets.js";

export const NAME_RULES = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}",
  title: "Up to 64 letters, digits, dots, dashes and underscores",
};

export const nameFor = (file) =>
  file.name.replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-").replace(/^[_.-]+/, "").slice(0, 64) || "model";

/** From the list, since a browser logs each 404 as an error. */
async function findModel(name) {
  for (let after = name.slice(0, -1) || null; ; ) {
    const { items, next } = await get("models", { after, limit: 20 });
    const found = items.find((model) => model.name === name);
    if (found || next === null || next > name) return found;
    after = next;
  }
}

/** `features` gives those of the new model, if they are known. Call `check` when they change. */
export function nameField(value, features = () => null) {
  const warning = h("div", { "aria-live": "polite" });
  const check = latest(async () => {
    const taken = input.validity.valid && (await findModel(input.value).catch(() => null));
    fill(warning, taken ? warningFor(taken, features()) : null);
  });
  const input = h("input", { ...NAME_RULES, value, oninput: check });
  check();
  return { input, warning, check };
}

function warningFor({ name, version, features: theirs }, ours) {
  const differing = ours ? [...new Set(ours).symmetricDifference(new Set(theirs))] : [];
  return h("p", { class: differing.length ? "problem" : "caution" },
    `${name} exists, at version ${version}. This would become its newest version, and answer its callers at once.`,
    differing.length > 0 && ` The features differ (${listed(differing)}), so their calls may fail. Choose another name, unless you mean to replace it.`);
}
