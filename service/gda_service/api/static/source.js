// Choose a file, and say how to read it.

import { send } from "./api.js";
import { fill, h } from "./dom.js";
import { field, named, select, show } from "./widgets.js";

const AUTOMATIC = ["", "Automatic"];
const DELIMITERS = ["comma", "semicolon", "tab", "pipe", "whitespace"];

export function dropZone(title, onfile) {
  const chosen = h("span", { class: "hint" });
  const take = ([file]) => {
    // Emptied, so that choosing the same file again reads it again.
    input.value = "";
    if (!file) return;
    fill(chosen, named(file.name));
    onfile(file);
  };
  const input = h("input", { type: "file", onchange: () => take([...input.files]) });
  const zone = h("label", {
    class: "drop",
    ondragover: (event) => {
      event.preventDefault();
      zone.classList.add("over");
    },
    ondragleave: () => zone.classList.remove("over"),
    ondrop: (event) => {
      event.preventDefault();
      zone.classList.remove("over");
      take([...event.dataTransfer.files]);
    },
  }, h("strong", {}, title), chosen, input);
  return zone;
}

/**
 * A drop zone with the options for reading a file. Once one is read, `place` is filled with
 * `viewOf(columns, source)`, and again whenever an option changes.
 */
export function fileSource(title, place, viewOf, { takesMarkers = false } = {}) {
  let file = null;
  const controls = {
    header_row: ["Header row", h("input", { type: "number", min: 0, placeholder: "0 for none" })],
    decimal: ["Decimal mark", select([AUTOMATIC, [".", "Point: 1.5"], [",", "Comma: 1,5"]])],
    delimiter: ["Delimiter", select([AUTOMATIC, ...DELIMITERS.map((name) => [name, name])])],
    charset: ["Encoding", h("input", { placeholder: "utf-8" })],
    sheet: ["Sheet", h("input", { placeholder: "the only one" })],
  };
  const markers = h("input", { placeholder: "-9999; unknown" });
  const noMarkers = h("input", { type: "checkbox" });
  const fields = { ...controls, ...(takesMarkers && { na_values: ["Gap markers", markers] }) };
  const options = h("details", { onchange: read },
    h("summary", {}, "How to read the file"),
    h("div", { class: "options" }, Object.entries(fields).map(([name, [label, control]]) => field([label, " ", h("code", {}, name)], control))),
    takesMarkers && h("label", { class: "choice" }, noMarkers, "Values such as -9999 were measured"));

  const source = {
    /** The part of a call that sends the file. */
    call(query = {}) {
      const given = Object.entries(controls).map(([name, [, control]]) => [name, control.value || null]);
      return { file, query: { ...Object.fromEntries(given), ...query } };
    },
    markers() {
      const listed = markers.value.split(";").map((text) => text.trim()).filter(Boolean);
      return noMarkers.checked && !listed.length ? [""] : listed;
    },
    addMarker(text) {
      markers.value = [...source.markers().filter(Boolean), text].join("; ");
      options.open = true;
      read();
    },
    /** Like `show`. An error that names one of the options unfolds them. */
    show: (target, work) => show(target, () => work().catch((error) => {
      for (const [name, [, control]] of Object.entries(fields)) {
        control.ariaInvalid = new RegExp(`"${name}"|\\b${name}[=:]|The ${name} "`).test(error.message) || null;
        options.open ||= Boolean(control.ariaInvalid);
      }
      if (error.code === "file_changed") zone.querySelector("input").focus();
      throw error;
    })),
  };

  function read() {
    for (const [, control] of Object.values(fields)) control.ariaInvalid = null;
    if (!file) return;
    // Each reading has its own element, so a slow one cannot overwrite the next.
    const view = h("div", { class: "view" });
    fill(place, view);
    source.show(view, async () => viewOf(await send({ path: "columns", ...source.call({ na_values: source.markers() }) }), source));
  }

  const zone = dropZone(title, (chosen) => {
    if (file && file.name !== chosen.name) {
      for (const [, control] of Object.values(fields)) control.value = "";
      noMarkers.checked = false;
    }
    // Even under the same name: a wrong encoding can garble text without any error.
    if (file) controls.charset[1].value = "";
    file = chosen;
    read();
  });
  return [zone, options];
}
