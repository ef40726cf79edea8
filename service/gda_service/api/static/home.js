// The first view: ways to begin, and the stored models.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, date, rowCount } from "./format.js";
import { fitAndOpen, modelLink } from "./training.js";
import { card, hint, pagedTable, show, tableRow } from "./widgets.js";

export async function homeView() {
  const page = await get("models");
  const outcome = h("div");
  const onclick = () => show(outcome, () => openLeaves(page.items));
  const heads = ["Name", "Variant", "Classes", "Features", "Rows", "Version", "Stored"];
  return [
    h("div", { class: "welcome" },
      h("h1", {}, "A bell curve for every class"),
      h("p", {}, "Gaussian Discriminant Analysis fits one Gaussian to each class of your rows, and gives a new row to the class that makes it most probable. Fit a model, see its boundaries, and ask it why."),
      h("div", { class: "actions" },
        h("button", { class: "primary", onclick }, "Try the leaves example"),
        h("a", { class: "button", href: "#/fit" }, "Fit your own file"),
        h("a", { class: "button", href: "#/playground" }, "Play with two classes")),
      outcome),
    card("Models",
      page.items.length
        ? pagedTable("Models", heads, page, (after) => get("models", { after }), modelRow)
        : hint("None yet. The example fits one to the width and height of seven oak and maple leaves.")),
  ];
}

const modelRow = (model) =>
  tableRow([
    h("a", { href: modelLink(model.name) }, model.name),
    model.variant,
    count(model.classes.length),
    count(model.features.length),
    count(rowCount(model) ?? "–"),
    model.version,
    date(model.created_at),
  ]);

/** A model that already has the name is opened, never replaced. */
async function openLeaves(listed) {
  if (!listed.some((model) => model.name === "leaves")) {
    const { paths } = await get("openapi.json");
    const { example } = paths["/models/{ref}"].put.requestBody.content["application/json"];
    const rows = { json: { rows: example.rows, labels: example.labels } };
    await fitAndOpen("leaves", { json: example, headers: { "If-None-Match": "*" } }, rows).catch((error) => {
      if (error.status !== 412) throw error;
    });
  }
  location.hash = modelLink("leaves");
}
