// This file's own address gives the service's, whatever prefix a proxy has put before it.
const root = new URL("..", import.meta.url).href.replace(/\/$/, "");
const spec = await (await fetch("openapi.json")).json();

SwaggerUIBundle({
  dom_id: "#swagger",
  spec: { ...spec, servers: [{ url: root }] },
  validatorUrl: null,
  deepLinking: true,
  displayRequestDuration: true,
  defaultModelsExpandDepth: 0,
});
