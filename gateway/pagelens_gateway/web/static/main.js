// Shows the view that the URL names.

import { askForKey, call, hasKey } from "./api.js";
import { showDocuments } from "./documents.js";
import { byId, element, failure, latest } from "./dom.js";
import { showFleet } from "./fleet.js";
import { collection, go, makeLink, place } from "./place.js";
import { showSearch } from "./search.js";
import "./uploads.js";
import { showViewer } from "./viewer.js";

const VIEWS = { search: showSearch, documents: showDocuments, fleet: showFleet };
let collections = null;
let changes = 0; // how many times the documents have changed

function show() {
  const view = Object.hasOwn(VIEWS, place().view) ? place().view : "search";
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.dataset.view;
    makeLink(link, { view: name === "search" ? "" : name, document: "", page: "" });
    link.ariaCurrent = name === view ? "page" : null;
    byId(`${name}-view`).hidden = name !== view;
  }
  document.title = view === "search" && place().q ? `${place().q} · pagelens` : "pagelens";
  if (!collections) return;
  const names = new Set([...collections.map((one) => one.name), collection()]);
  const options = [...names].map((name) => element("option", { value: name }, name));
  byId("collection").replaceChildren(...options, element("option", { value: "" }, "New…"));
  byId("collection").value = collection();
  VIEWS[view](collections.find((one) => one.name === collection()), changes);
  showViewer();
}

const refresh = latest(
  async (signal) => {
    const first = !collections;
    ({ collections } = await call("list-collections", {}, signal));
    changes += 1;
    byId("trouble").replaceChildren();
    byId("change-key").hidden = !hasKey();
    const names = collections.map((one) => one.name);
    if (first && !place().collection && names.length && !names.includes("default")) go({ collection: names[0] }, true);
    else show();
    if (first && !place().q && !place().document) byId("query").focus();
  },
  (error) => {
    byId("change-key").hidden = !hasKey();
    byId("trouble").replaceChildren(failure(error), element("p", {}, element("button", { onclick: refresh }, "Try again")));
  },
);

byId("collection").onchange = ({ target }) => {
  const name = target.value || prompt("Name the collection, with letters, digits and ._- only. Its first file creates it.");
  go(name ? { collection: name.trim(), in: "" } : {});
};
byId("change-key").onclick = async () => (await askForKey(false)) && location.reload();
addEventListener("moved", show);
addEventListener("popstate", show);
addEventListener("documents-changed", refresh);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  go({ view: "" });
  byId("query").select();
});
show();
refresh();
