// The first view: ways to begin, and the stored models.

import { get, modelPath, write } from "./api.js";
import { fill, h } from "./dom.js";
import { count, date, percent, rowCount } from "./format.js";
import { nameField, nameFor } from "./naming.js";
import { hasLearnedSinceValidation } from "./quality.js";
import { dropZone } from "./source.js";
import { fit, go, modelLink, opened } from "./training.js";
import { card, field, form, hint, pagedTable, show, tableRow } from "./widgets.js";

export async function homeView() {
  const page = await get("models");
  const outcome = h("div");
  const onclick = () => show(outcome, () => openLeaves(page.items, outcome));
  const heads = ["Name", "Variant", "Accuracy", "Classes", "Features", "Rows", "Version", "Stored"];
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
        : hint("None yet. The example fits one to the width and height of seven oak and maple leaves."),
      importer()),
  ];
}

function accuracyOf(model) {
  if (!model.validation || model.classes.length === 1) return "–";
  return `${hasLearnedSinceValidation(model) ? "was " : ""}${percent(model.validation.accuracy)}`;
}

const modelRow = (model) =>
  tableRow([
    h("a", { href: modelLink(model.name) }, model.name),
    model.variant,
    accuracyOf(model),
    count(model.classes.length),
    count(model.features.length),
    count(rowCount(model) ?? "–"),
    model.version,
    date(model.created_at),
  ]);

function importer() {
  const place = h("div", { class: "stack" });
  const zone = dropZone("Drop an exported model here, or choose one", (bytes) => {
    // An export's name ends in its version.
    const name = nameField(nameFor(bytes).replace(/(?<=.)-\d+$/, ""));
    const store = async () => opened(await write({ method: "PUT", path: modelPath(name.input.value, "import"), bytes }), place);
    fill(place, form("Import", store, field("Name", name.input)), name.warning);
  });
  return h("details", {}, h("summary", {}, "Import a model"), h("div", { class: "stack" }, zone, place));
}

/** A model that already has the name is opened, never replaced. */
async function openLeaves(listed, place) {
  if (!listed.some((model) => model.name === "leaves")) {
    const { paths } = await get("openapi.json");
    const { example } = paths["/models/{ref}"].put.requestBody.content["application/json"];
    const rows = { json: { rows: example.rows, labels: example.labels } };
    await fit("leaves", { json: example, headers: { "If-None-Match": "*" } }, rows).catch((error) => {
      if (error.status !== 412) throw error;
    });
  }
  if (place.isConnected) go(modelLink("leaves"));
}
