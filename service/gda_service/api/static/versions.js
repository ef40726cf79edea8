// A model's versions: point aliases at them, and delete them.

import { get, modelPath, write } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { bytes, count, date, rowCount } from "./format.js";
import { NAME_RULES } from "./naming.js";
import { go, modelLink, pinned } from "./training.js";
import { button, field, form, hint, pagedTable, show, tableRow } from "./widgets.js";

export async function versions(model) {
  const after = (cursor) => get(modelPath(model.name, "versions"), { after: cursor });
  const first = await after(null);
  const failure = h("div");
  const aliasPath = (alias) => modelPath(model.name, `aliases/${encodeURIComponent(alias)}`);

  const remove = (title, consequence, call, next) => () => show(failure, async () => {
    if (!(await ask(`${title}?`, h("p", {}, consequence), title.split(" ")[0], { isDangerous: true }))) return null;
    await write({ method: "DELETE", ...call });
    if (failure.isConnected) go(next);
  });
  const deleteVersion = (item) => {
    const aliases = item.aliases.length ? ` Its alias ${item.aliases.join(", ")} goes too, and calls to that will fail.` : "";
    const call = { path: modelPath(pinned(item)), query: { force: item.aliases.length > 0 } };
    const isOnly = first.items.length === 1 && first.next === null;
    const next = isOnly ? "#/" : modelLink(item.version === model.version ? model.name : model.ref);
    return remove(`Delete version ${item.version}`, `This cannot be undone.${aliases}`, call, next);
  };
  const aliasBadge = (alias) =>
    h("span", { class: "badge" }, alias,
      button("×", remove(`Remove the alias ${alias}`, "Calls to it will fail. The version stays.", { path: aliasPath(alias) }, modelLink(model.ref)),
        { class: "quiet", "aria-label": `Remove the alias ${alias}` }));
  const toRow = (item) =>
    tableRow([
      h("a", { href: modelLink(pinned(item)) }, `Version ${item.version}`),
      item.aliases.length ? item.aliases.map(aliasBadge) : "–",
      item.variant,
      count(rowCount(item) ?? "–"),
      bytes(item.stored_bytes),
      date(item.created_at),
      button("Delete", deleteVersion(item), { class: "quiet", "aria-label": `Delete version ${item.version}` }),
    ], { "aria-current": item.version === model.version && "true" });

  const alias = h("input", { ...NAME_RULES, pattern: NAME_RULES.pattern.replace("0-9]", "]"), value: "production" });
  const point = async () => {
    await write({ method: "PUT", path: aliasPath(alias.value), json: { version: model.version } });
    if (failure.isConnected) go(modelLink(model.ref));
  };
  const everything = remove(`Delete ${model.name}`, "Every version and alias of it goes. This cannot be undone.", { path: modelPath(model.name), query: { force: true } }, "#/");
  return [
    pagedTable("Versions", ["Version", "Aliases", "Variant", "Rows", "Size", "Stored", "Action"], first, after, toRow),
    h("div", { class: "heading ends" },
      form(`Point it at version ${model.version}`, point, field("Alias", alias)),
      button("Delete the model", everything, { class: "danger" })),
    hint(`Callers of an alias, as in ${model.name}@production, are not affected by a new version until you move it.`),
    failure,
  ];
}
