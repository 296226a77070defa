// The search form, and its hits as thumbnails.

import { answer, clearAnswer } from "./answer.js";
import { call, pageImage } from "./api.js";
import { byId, count, element, empty, failure, fileName, latest, notice } from "./dom.js";
import { collection, go, makeLink, pageLink, place } from "./place.js";

const THUMBNAIL_PIXELS = 200_000;
const MODES = { maxsim: "meaning", keyword: "keywords", hybrid: "meaning and keywords" };
const FIELDS = { q: "query", where: "where", mode: "mode", k: "k" };
let picture = ""; // a pasted image, in base64. It is too large for the URL.
let asked = false;
let shown = null; // what the hits on the screen are for
let typed = null; // what the form was last filled from

/** The query, as the fields of a request. Null if there is none. */
export function query() {
  if (picture) return { image: picture };
  return place().q ? { text: place().q, mode: place().mode || undefined } : null;
}

export function showSearch(current, changes) {
  const now = place();
  const fields = JSON.stringify(Object.keys(FIELDS).map((name) => now[name]));
  if (fields !== typed) {
    for (const [name, id] of Object.entries(FIELDS)) byId(id).value = now[name];
    byId("filters").open ||= Boolean(now.where || now.mode);
    if (now.q) dropPicture();
  }
  typed = fields;
  byId("within").hidden = !now.in;
  byId("within").replaceChildren(`Only in ${fileName(now.in)}. `, makeLink(element("a", {}, "Search everything"), { in: "" }));
  const wanted = JSON.stringify([fields, now.in, collection(), changes]);
  if (wanted !== shown) search(current);
  shown = wanted;
}

const search = latest(
  async (signal, current) => {
    const [asking, now] = [asked, place()];
    asked = false;
    clearAnswer();
    byId("hits").replaceChildren();
    if (!query()) return byId("summary").replaceChildren(welcome(current));
    byId("summary").replaceChildren(element("span.faint.waiting", {}, "Searching…"));
    byId("hits").append(...Array.from({ length: 5 }, placeholder));
    const among = { collection: collection(), where: now.where, documents: now.in ? [now.in] : undefined, k: Number(now.k) || 0 };
    if (!asking) return showHits(await call("search", { ...among, ...query() }, signal), signal);
    await answer({ ...among, question: now.q, mode: now.mode || undefined }, signal, (found) => showHits(found, signal));
  },
  (error) => {
    byId("hits").replaceChildren();
    byId("summary").replaceChildren(failure(error));
  },
);

function welcome(current) {
  if (current?.documents) {
    const holdings = `${count(current.pages, "page")} in ${count(current.documents, "document")}`;
    return empty("Find the page that answers a question", `Search ${holdings}, then open a page to see why it matched.`);
  }
  const add = makeLink(element("a", {}, "choose some"), { view: "documents" });
  return empty("There is nothing to search yet", "Drop PDFs, slides or scans on this page, or ", add, ".");
}

const placeholder = () => element("li", { ariaHidden: true }, element("div.hit.waiting", {}, element("div.thumb"), element("div.caption")));

function showHits({ hits, mode, note }, signal) {
  const summary = hits.length
    ? element("span.faint", {}, `${count(hits.length, "page")}, ranked by ${MODES[mode]}`)
    : empty("No page matches", "Try other words, or a wider filter.");
  byId("summary").replaceChildren(summary, note && notice(note));
  // Only thumbnails near the screen are drawn.
  const loads = new Map();
  const watcher = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        watcher.unobserve(target);
        loads.get(target)();
      }
    },
    { rootMargin: "600px" },
  );
  signal.addEventListener("abort", () => watcher.disconnect());
  const cards = hits.map((hit, index) => {
    const thumb = element("div.thumb.waiting", {}, element("span.rank", {}, index + 1));
    loads.set(thumb, () => loadThumbnail(thumb, hit, signal));
    watcher.observe(thumb);
    const caption = element(
      "div.caption",
      {},
      element("div.name", {}, fileName(hit.document)),
      element("div.faint", {}, `Page ${hit.page} · score ${hit.score.toFixed(2)}`),
      hit.snippet && element("p.snippet", {}, hit.snippet),
    );
    return element("li", {}, pageLink("a.hit", hit, thumb, caption));
  });
  byId("hits").replaceChildren(...cards);
}

async function loadThumbnail(thumb, { document, page, snippet }, signal) {
  const parameters = { collection: collection(), document, page, pixels: THUMBNAIL_PIXELS };
  const image = await pageImage(parameters, signal).catch((error) => element("p.failed", {}, error.message));
  thumb.append(image ? Object.assign(image, { alt: "" }) : element("p", { ariaHidden: true }, snippet));
  thumb.classList.remove("waiting");
}

function submit(asking) {
  const values = Object.fromEntries(Object.entries(FIELDS).map(([name, id]) => [name, byId(id).value.trim()]));
  if (asking && !values.q) return byId("query").focus();
  [asked, shown] = [asking, null];
  go({ ...values, view: "", document: "", page: "" });
}

function dropPicture() {
  picture = "";
  byId("picture").hidden = true;
}

function usePicture(file) {
  const [reader, preview] = [new FileReader(), byId("picture").firstChild];
  reader.onload = () => {
    picture = reader.result.slice(reader.result.indexOf(",") + 1);
    URL.revokeObjectURL(preview.src);
    preview.src = URL.createObjectURL(file);
    byId("picture").hidden = false;
    byId("query").value = "";
    submit(false);
  };
  reader.readAsDataURL(file);
}

byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  submit(false);
};
byId("ask").onclick = () => submit(true);
byId("mode").onchange = () => submit(false);
byId("query").onkeydown = (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  submit(true);
};
byId("picture").lastChild.onclick = () => {
  dropPicture();
  submit(false);
  byId("query").focus();
};
byId("choose-picture").onclick = () => byId("picture-file").click();
byId("picture-file").onchange = ({ target }) => {
  if (target.files.length) usePicture(target.files[0]);
  target.value = "";
};
addEventListener("paste", ({ clipboardData }) => {
  const file = [...clipboardData.files].find((one) => one.type.startsWith("image/"));
  // Word and Excel put a picture of the selection beside its text.
  if (file && !clipboardData.getData("text/plain").trim()) usePicture(file);
});
