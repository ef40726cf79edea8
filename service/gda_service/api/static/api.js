// Call the public API. A call is {method, path, query, headers}, with a `json`, `file` or `bytes` body.

import { h } from "./dom.js";
import { askForKey, keepKey, needsKey, storedKey } from "./key.js";

// This file's own address gives the service's, whatever prefix a proxy has put before it.
export const root = new URL("..", import.meta.url).href;

const KEY_REASONS = {
  key_required: "Enter the key that it was started with. It is kept until you forget it, or close this tab.",
  invalid_key: "That key was not accepted. Try again.",
  read_only_key: "Your key can only read. Enter one that can store models.",
};
// The idempotency key of each write that has had no answer yet.
const unanswered = new Map();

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
  const response = await answered(call);
  return response.status === 204 ? null : parsed(response);
}

/** Like `send`. If the reply is lost, making the same call again stores nothing more. */
export async function write(call) {
  const file = call.file ?? call.bytes;
  const identity = JSON.stringify([call.method, address(call), call.json, file?.name, file?.lastModified]);
  // Browsers have `randomUUID` only over HTTPS and on localhost.
  if (!unanswered.has(identity)) unanswered.set(identity, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const reply = await send({ ...call, headers: { ...call.headers, "Idempotency-Key": unanswered.get(identity) } });
  unanswered.delete(identity);
  return reply;
}

/** Save the reply as a file. A plain link could not send the key. */
export async function download(call, name) {
  const href = URL.createObjectURL(await (await answered(call)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A key that was typed is kept only once it has worked, so that a typo cannot replace a good one. */
async function answered(call, key = storedKey()) {
  if (needsKey && !key) return answered(call, await typedKey("key_required"));
  const response = await fetch(address(call), request(call, key)).catch(() => explainSilence(call));
  const isProblem = response.headers.get("content-type")?.includes("problem+json");
  if (!response.ok && !isProblem) throw notOurs(response);
  const { code, detail } = isProblem ? await parsed(response) : {};
  if (Object.hasOwn(KEY_REASONS, code)) {
    if (code === "invalid_key" && key === storedKey()) keepKey(null);
    return answered(call, await typedKey(code));
  }
  if (key && key !== storedKey()) keepKey(key);
  if (isProblem) throw Object.assign(new Error(detail), { status: response.status, code });
  return response;
}

async function typedKey(code) {
  const key = await askForKey(KEY_REASONS[code]);
  if (!key) throw new Error("This needs a key. Try again, or reload, to enter one.");
  return key;
}

/** A browser will not send a file that has changed since it was chosen, and does not say why. */
async function explainSilence({ file, bytes = file }) {
  await bytes?.slice(0, 1).arrayBuffer().catch(() => {
    throw Object.assign(new Error(`${bytes.name} has changed or moved since you chose it. Choose it again.`), { code: "file_changed" });
  });
  throw new Error("The service did not answer. Check that it is running, and try again.");
}

const notOurs = (response) => new Error(`Something between here and the service answered ${response.status}. Try again.`);

async function parsed(response) {
  if (!response.headers.get("content-type")?.includes("json")) throw notOurs(response);
  return JSON.parse(await response.text(), keepLongIntegers);
}

function request(call, key) {
  const headers = { ...call.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  let body = call.bytes;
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
