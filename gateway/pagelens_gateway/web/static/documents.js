// A collection's documents.

import { call } from "./api.js";
import { byId, confirmed, count, element, empty, failure, fileName, latest, size } from "./dom.js";
import { collection, makeLink, pageLink } from "./place.js";

const AT_ONCE = 100;
const [list, end] = ["documents", "documents-end"].map(byId);
let shown = null;

export function showDocuments(current, changes) {
  const wanted = JSON.stringify([collection(), changes]);
  if (wanted !== shown) load(Boolean(current), "");
  shown = wanted;
}

const load = latest(
  async (signal, exists, after) => {
    end.replaceChildren(element("span.faint.waiting", {}, "Loading…"));
    const request = { collection: collection(), page_size: AT_ONCE, page_token: after };
    const { documents, next_page_token: next } = exists ? await call("list-documents", request, signal) : { documents: [] };
    list[after ? "append" : "replaceChildren"](...documents.map((one) => row(one, request.collection)));
    end.replaceChildren();
    if (next) end.append(element("button", { onclick: () => load(true, next) }, "Show more"));
    if (!list.firstChild) end.append(empty("No documents yet", "What you add here can be searched as soon as it is indexed."));
  },
  (error) => {
    shown = null;
    list.replaceChildren();
    end.replaceChildren(failure(error));
  },
);

function row(one, collection) {
  const name = fileName(one.document);
  const facts = [count(one.pages, "page"), one.size && size(one.size), one.document.slice(0, -name.length).replace(/^upload-\w+\/$/, "uploaded")];
  const tags = [...Object.entries(one.metadata).map((pair) => pair.join(": ")), ...one.readers.map((group) => `readers: ${group}`)];
  const about = element(
    "div.about",
    {},
    pageLink("a.name", { document: one.document, page: 1 }, name),
    element("div.faint", {}, facts.filter(Boolean).join(" · "), ...tags.map((tag) => element("span.tag", {}, tag))),
    ...one.notes.slice(0, 3).map((note) => element("div.faint", {}, `Page ${note.page}: ${note.text}`)),
  );
  const within = makeLink(element("a", { ariaLabel: `Search in ${name}` }, "Search"), { view: "", in: one.document });
  const onclick = () => remove(one, collection, about);
  return element("li", {}, about, within, element("button.quiet.danger", { onclick, ariaLabel: `Delete ${name}` }, "Delete"));
}

async function remove({ document, version }, collection, about) {
  byId("delete-name").textContent = fileName(document);
  if (!(await confirmed(byId("delete-dialog")))) return;
  try {
    await call("delete-document", { collection, document, if_version: version });
    byId("choose-files").focus();
    dispatchEvent(new Event("documents-changed"));
  } catch (error) {
    about.append(failure(error));
  }
}
