// Show the view that the address's fragment names.

import { fill, h } from "./dom.js";
import { fitView } from "./fit.js";
import { homeView } from "./home.js";
import { keepKey, storedKey } from "./key.js";
import { modelView } from "./model.js";
import { playgroundView } from "./playground.js";
import { show } from "./widgets.js";

const VIEWS = new Map([
  ["fit", fitView],
  ["playground", playgroundView],
  ["models", (ref) => (ref ? modelView(ref.replace("%40", "@")) : homeView())],
]);

async function route(event) {
  const [, name, ref] = location.hash.split("/");
  const section = ["fit", "playground"].includes(name) ? `#/${name}` : "#/";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  }
  // Each view has its own element, so a slow one cannot overwrite the next.
  const view = h("div", { class: "view" });
  fill(document.querySelector("main"), view);
  await show(view, () => (VIEWS.get(name) ?? homeView)(ref));
  const heading = view.querySelector("h1");
  if (!heading || !view.isConnected) return;
  document.title = `${heading.textContent} · gda-service`;
  heading.tabIndex = -1;
  if (event) heading.focus();
}

const forget = document.querySelector("#forget");
const showKey = () => (forget.hidden = !storedKey());
forget.addEventListener("click", () => {
  keepKey(null);
  location.reload();
});
addEventListener("keychange", showKey);
addEventListener("hashchange", route);
// A file that misses its drop zone would take the page's place.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
showKey();
route();
