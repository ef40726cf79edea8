// Call the public API. A call is {method, path, query, headers}, with a `json` or `file` body.

import { askForKey, needsKey, storedKey } from "./key.js";

// This file's own address gives the service's, whatever prefix a proxy has put before it.
export const root = new URL("..", import.meta.url).href;

const KEY_REASONS = {
  key_required: "Enter the key that it was started with. It is kept until you close this tab.",
  invalid_key: "That key was not accepted. Try again.",
  read_only_key: "Your key can only read. Enter one that can store models.",
};

export const modelPath = (ref, action) =>
  ["models", encodeURIComponent(ref).replace("%40", "@"), action].filter(Boolean).join("/");

export function address({ url, path, query = {} }) {
  const target = new URL(url ?? path, root);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) target.searchParams.append(name, value);
  }
  return target.href;
}

export const methodOf = (call) => call.method ?? (call.json || call.file ? "POST" : "GET");

export const get = (path, query) => send({ path, query });

/** Resolves to the reply. A refusal is an error whose message is the problem's `detail`. */
export async function send(call) {
  if (needsKey && !storedKey()) await requireKey("key_required");
  const key = storedKey();
  const response = await fetch(address(call), request(call, key)).catch(() => {
    throw new Error("The service did not answer. Check that it is running, and try again.");
  });
  if (!response.headers.get("content-type")?.includes("json")) {
    throw new Error(`Something between here and the service answered ${response.status}. Try again.`);
  }
  const reply = JSON.parse(await response.text(), keepLongIntegers);
  if (response.ok) return reply;
  if (!Object.hasOwn(KEY_REASONS, reply.code)) throw Object.assign(new Error(reply.detail), { status: response.status });
  if (key === storedKey()) await requireKey(reply.code);
  return send(call);
}

async function requireKey(code) {
  if (!(await askForKey(KEY_REASONS[code]))) throw new Error("This needs a key. Try again, or reload, to enter one.");
}

function request(call, key) {
  const headers = { ...call.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  let body;
  if (call.file) {
    body = new FormData();
    body.append("file", call.file);
  } else if (call.json) {
    body = JSON.stringify(call.json);
    headers["Content-Type"] = "application/json";
  }
  return { method: methodOf(call), headers, body };
}

// A label may be a 64-bit integer, which a double would round. Other numbers come with a point.
const keepLongIntegers = (_, value, context) =>
  Math.abs(typeof value === "number" && value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source)
    ? context.source
    : value;
