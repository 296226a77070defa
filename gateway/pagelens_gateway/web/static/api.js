// Calls to the gateway. The key stays in this tab, and is never a cookie, which other sites' requests would carry.

import { byId, confirmed } from "./dom.js";

const LINES = "application/x-ndjson";
const UNREACHABLE = { reason: "UNREACHABLE", message: "cannot reach the gateway; check that it is running" };
let asking = null;

const toError = ({ reason, message }) => Object.assign(new Error(message), { reason });
export const hasKey = () => sessionStorage.getItem("key") !== null;
const authorization = () => (hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem("key")}` } : {});

/** Resolves to whether a key was given. Calls that are refused together share one question. */
export function askForKey(refused) {
  asking ??= (async () => {
    byId("key-help").textContent = refused ? "That key was not accepted. Try another." : "It is kept until this tab closes.";
    const given = await confirmed(byId("key-dialog"));
    if (given) sessionStorage.setItem("key", byId("key").value.trim());
    byId("key").value = "";
    asking = null;
    return given;
  })();
  return asking;
}

async function send(path, options) {
  for (;;) {
    const response = await fetch(path, { ...options, headers: { ...options.headers, ...authorization() } }).catch(() => {
      throw toError(UNREACHABLE);
    });
    if (response.ok) return response;
    if (response.status === 401 && (await askForKey(hasKey()))) continue;
    throw refusal(await response.text(), response.status);
  }
}

function refusal(body, status) {
  try {
    return toError(JSON.parse(body).error);
  } catch {
    return toError({ message: `the request failed with status ${status}; try again` }); // a proxy's own page
  }
}

function post(operation, message, signal, Accept) {
  const headers = { "Content-Type": "application/json", Accept };
  return send(`v1/${operation}`, { method: "POST", body: JSON.stringify(message), signal, headers });
}

export async function call(operation, message = {}, signal = undefined) {
  return (await post(operation, message, signal, "application/json")).json();
}

export async function* stream(operation, message, signal) {
  const reader = (await post(operation, message, signal, LINES)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** A decoded image, or null for a page with no picture. It is fetched, because an <img> cannot send a key. */
export async function pageImage(parameters, signal) {
  const response = await send(`v1/page.jpg?${new URLSearchParams(parameters)}`, { signal });
  if (response.status === 204) return null;
  const image = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  signal.throwIfAborted();
  return image;
}

/** Resolves to the last message. With XMLHttpRequest, since fetch does not tell how much it has sent. */
export function upload(file, parameters, { password, signal, onSent, onPages }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const last = () => JSON.parse(request.responseText.split("\n").at(-2) ?? "{}");
    const headers = { ...authorization(), Accept: LINES, "Content-Type": "application/octet-stream" };
    request.open("POST", `v1/upload?${new URLSearchParams(parameters)}`);
    if (password) headers["X-Pdf-Password"] = encodeURIComponent(password);
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onSent(event.loaded, event.total);
    request.onprogress = () => request.status === 200 && last().pages && onPages(last());
    request.onerror = request.onabort = () => reject(toError(UNREACHABLE));
    request.onload = () => {
      if (request.status !== 200) reject(refusal(request.responseText, request.status));
      else if (last().done) resolve(last());
      else reject(toError(last().error ?? UNREACHABLE));
    };
    signal.onabort = () => request.abort();
    request.send(file);
  });
}
