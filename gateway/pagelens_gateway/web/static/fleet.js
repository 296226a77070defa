// The embedders and the collections, refreshed while they are in view.

import { call } from "./api.js";
import { byId, element, failure, latest, notice, size } from "./dom.js";

const REFRESH_MS = 2000;
const view = byId("fleet-view");
const percent = (share) => `${(100 * share).toFixed(1)}%`;

const EMBEDDERS = {
  Address: (one) => (one.address.startsWith("unix:") ? "this machine" : one.address),
  State: (one) => element(`span.state.${one.state}`, {}, one.state),
  Model: (one) => one.model?.name,
  "Runs on": (one) => one.model && `${one.model.device}, ${one.model.runtime}`,
  Share: (one) => percent(one.share),
  "Inputs a second": (one) => one.inputs_per_second.toFixed(1),
  Remarks: (one) => element("span.remark", {}, [one.last_error, one.model?.fallback].filter(Boolean).join("; ")),
};
const COLLECTIONS = {
  Name: (one) => one.name,
  Model: (one) => one.model || "your own vectors",
  Documents: (one) => one.documents.toLocaleString(),
  Pages: (one) => one.pages.toLocaleString(),
  Vectors: (one) => (one.vector_bytes ? size(one.vector_bytes) : "–"),
  "Audited recall": (one) => (one.recall === undefined ? "–" : percent(one.recall)),
};

export const showFleet = latest(
  async (signal) => {
    if (!view.firstChild) view.append(element("span.faint.waiting", {}, "Loading…"));
    while (!view.hidden && !signal.aborted) {
      try {
        if (!document.hidden) show(await call("status", {}, signal));
      } catch (error) {
        if (signal.aborted || error.reason === "BAD_KEY") throw error;
        view.replaceChildren(failure(error)); // it may be restarting
      }
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
  },
  (error) => view.replaceChildren(failure(error)),
);

function show({ endpoints, collections, kernel, free_disk_bytes: free }) {
  const none = kernel ? "No embedder is running." : "Only an admin key shows the embedders.";
  const parts = [
    element("h2", {}, "Embedders"),
    endpoints.length ? table("Embedders", EMBEDDERS, endpoints) : notice(none),
    element("h2", {}, "Collections"),
    collections.length ? table("Collections", COLLECTIONS, collections) : notice("There are none yet."),
    element("p.faint", {}, kernel && `${size(free)} of disk is free. Search kernel: ${kernel}.`),
  ];
  if (view.children.length !== parts.length) return view.replaceChildren(...parts);
  // A table's frame stays, and with it the focus and how far it is scrolled.
  parts.forEach((part, index) => {
    const old = view.children[index];
    if (old.className !== part.className) old.replaceWith(part);
    else if (old.textContent !== part.textContent) old.replaceChildren(...part.childNodes);
  });
}

function table(label, columns, items) {
  const head = element("tr", {}, ...Object.keys(columns).map((name) => element("th", { scope: "col" }, name)));
  const rows = items.map((item) => element("tr", {}, ...Object.values(columns).map((cell) => element("td", {}, cell(item)))));
  return element("div.table", { tabIndex: 0, role: "region", ariaLabel: label }, element("table", {}, head, ...rows));
}
