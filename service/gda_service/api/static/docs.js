// Swagger UI, for the whole service or for one model.

import { root, send } from "./api.js";
import { h } from "./dom.js";
import { keepKey, storedKey } from "./key.js";

const forgetsOnLogout = () => ({
  statePlugins: { auth: { wrapActions: { logout: (logout) => (names) => (keepKey(null), logout(names)) } } },
});

try {
  const spec = await send({ url: new URL("openapi.json", location.href) });
  document.title = `${spec.info.title} API`;
  const ui = SwaggerUIBundle({
    dom_id: "#swagger",
    spec: { ...spec, servers: [{ url: root.replace(/\/$/, "") }] },
    plugins: [forgetsOnLogout],
    validatorUrl: null,
    deepLinking: true,
    displayRequestDuration: true,
    defaultModelsExpandDepth: 0,
    onComplete: () => storedKey() && ui.preauthorizeApiKey("key", storedKey()),
  });
} catch (error) {
  document.querySelector("main").append(h("p", { role: "alert" }, error.message));
}
