// Where the user is. It lives in the URL, so that any search or page can be shared, and Back works.

import { element } from "./dom.js";

const NAMES = ["view", "collection", "q", "where", "mode", "k", "in", "document", "page"];

export function place() {
  const parameters = new URLSearchParams(location.search);
  return Object.fromEntries(NAMES.map((name) => [name, parameters.get(name) ?? ""]));
}

export const collection = () => place().collection || "default";

export function address(changes) {
  const entries = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return entries.length ? `?${new URLSearchParams(entries)}` : location.pathname;
}

export function go(changes, replace = false) {
  const same = address(changes) === address({});
  history[replace || same ? "replaceState" : "pushState"](null, "", address(changes));
  dispatchEvent(new Event("moved"));
}

/** A real link, so that it can be copied or opened in a new tab. */
export function makeLink(anchor, changes) {
  anchor.href = address(changes);
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return anchor;
}

export function pageLink(kind, { document, page }, ...children) {
  return makeLink(element(kind, { title: `${document}, page ${page}` }, ...children), { document, page });
}
