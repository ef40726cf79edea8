// Show the view that the address's fragment names.

import { fill, h } from "./dom.js";
import { fitView } from "./fit.js";
import { homeView } from "./home.js";
import { modelView } from "./model.js";
import { playgroundView } from "./playground.js";
import { show } from "./widgets.js";

const VIEWS = new Map([["fit", fitView], ["playground", playgroundView], ["models", modelView]]);

async function route(event) {
  const [, name, ref] = location.hash.split("/");
  const section = ["fit", "playground"].includes(name) ? `#/${name}` : "#/";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  }
  // Each view has its own element, so a slow one cannot overwrite the next.
  const view = h("div", { class: "view" });
  fill(document.querySelector("main"), view);
  await show(view, () => (VIEWS.get(name) ?? homeView)(decodeURIComponent(ref ?? "")));
  const heading = view.querySelector("h1");
  if (!heading || !view.isConnected) return;
  document.title = `${heading.textContent} · gda-service`;
  heading.tabIndex = -1;
  if (event) heading.focus();
}

addEventListener("hashchange", route);
route();
