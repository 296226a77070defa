// One page, with its heat map.

import { call, pageImage } from "./api.js";
import { byId, element, empty, failure, fileName, latest } from "./dom.js";
import { collection, go, place } from "./place.js";
import { query } from "./search.js";

const PAGE_PIXELS = 3_000_000;
const [viewer, stage, words] = ["viewer", "stage", "words"].map(byId);
let shown = null;
let pages = 0;
let chosen = "Whole query"; // kept from page to page

const number = () => Number(place().page) || 1;

export function showViewer() {
  const { document, q } = place();
  const wanted = document && JSON.stringify([collection(), document, number(), q]);
  if (wanted === shown) return;
  shown = wanted;
  if (!document) {
    load.stop();
    return viewer.close();
  }
  if (!viewer.open) {
    [pages, chosen] = [0, "Whole query"];
    words.replaceChildren();
    stage.replaceChildren(element("p.empty.waiting", {}, "Drawing the page…"));
    viewer.showModal();
  }
  Object.assign(byId("viewer-title"), { textContent: fileName(document), title: document });
  load({ collection: collection(), document, page: number() });
}

const load = latest(
  async (signal, at) => {
    showPosition();
    stage.firstChild.classList.add("waiting");
    const asked = place().view ? null : query();
    const mapping = asked && call("get-heat-map", { ...at, ...asked }, signal).catch((error) => ({ error }));
    const [image, found] = await Promise.all([
      pageImage({ ...at, pixels: PAGE_PIXELS }, signal),
      call("get-document", { collection: at.collection, document: at.document }, signal),
    ]);
    pages = found.document.pages;
    showPosition();
    // The page does not wait for its map, which may be waiting for an embedder.
    const paint = image ? sheet(image, at) : prose((await call("get-page", at, signal)).text);
    stage.scrollTop = 0;
    if (!mapping) return words.replaceChildren();
    if (!words.firstChild) words.append(element("span.faint.waiting", {}, "Finding the matches…"));
    const map = await mapping;
    signal.throwIfAborted();
    if (map.error) words.replaceChildren(failure(map.error));
    else showChoices(map, paint);
  },
  (error) => {
    words.replaceChildren();
    stage.replaceChildren(failure(error));
  },
);

function showPosition() {
  byId("position").textContent = pages ? `Page ${number()} of ${pages}` : `Page ${number()}`;
  byId("previous").disabled = number() <= 1;
  byId("next").disabled = number() >= pages;
  if (document.activeElement.disabled) stage.focus();
}

/** This and `prose` show a page, and return a function that paints regions on it. */
function sheet(image, { document, page }) {
  const heat = element("div.heat");
  const frame = element("div.sheet", {}, Object.assign(image, { alt: `Page ${page} of ${fileName(document)}` }), heat);
  frame.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  stage.replaceChildren(frame);
  return (regions) => {
    heat.classList.toggle("cells", regions[0]?.end === 0);
    const spots = regions.filter((region) => region.box).map(({ box, weight }) => {
      const spot = weighted(element("i"), weight);
      spot.style.inset = [box.top, 1 - box.right, 1 - box.bottom, box.left].map((side) => `${100 * side}%`).join(" ");
      return spot;
    });
    heat.replaceChildren(...spots);
  };
}

function prose(text) {
  const paper = text.trim() ? element("div.prose", {}, text) : empty("Nothing to show", "This page has no picture or text.");
  const characters = [...text]; // spans count code points, and a string's indices do not
  stage.replaceChildren(paper);
  return (regions) => {
    if (!text.trim()) return;
    const part = (start, end) => characters.slice(start, end).join("");
    let done = 0;
    paper.replaceChildren();
    for (const { start, end, weight } of regions.toSorted((one, other) => one.start - other.start)) {
      paper.append(part(done, start), weighted(element("mark", {}, part(start, end)), weight));
      done = end;
    }
    paper.append(part(done));
  };
}

function weighted(node, weight) {
  node.style.setProperty("--weight", weight);
  return node;
}

function showChoices(map, paint) {
  const choices = [{ word: "Whole query", regions: map.regions }, ...map.words, { word: "No map", regions: [] }];
  const buttons = choices.map(({ word, score, regions }) => {
    const button = element("button", {}, word, score !== undefined && element("small", {}, score.toFixed(2)));
    button.onclick = () => {
      chosen = word;
      for (const other of buttons) other.ariaPressed = other === button;
      paint(regions);
      showBest();
    };
    return button;
  });
  if (words.contains(document.activeElement)) stage.focus();
  words.replaceChildren(...buttons);
  (buttons[choices.findIndex(({ word }) => word === chosen)] ?? buttons[0]).click();
}

function showBest() {
  const weight = (spot) => Number(spot.style.getPropertyValue("--weight"));
  const [best] = [...stage.querySelectorAll("i, mark")].sort((one, other) => weight(other) - weight(one));
  best?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function zoom(wanted) {
  byId("zoom").ariaPressed = stage.classList.toggle("zoomed", wanted);
  showBest();
}

function step(by) {
  if (number() + by >= 1 && number() + by <= pages) go({ page: number() + by }, true);
}

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = () => viewer.close();
byId("zoom").onclick = () => zoom(!stage.classList.contains("zoomed"));
zoom(matchMedia("(min-width: 980px)").matches); // where that takes no scrolling sideways
viewer.onclick = ({ target }) => target === viewer && viewer.close();
viewer.onclose = () => !viewer.open && place().document && go({ document: "", page: "" }, true);
viewer.onkeydown = (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  // On a page that is wider than the window, the arrows scroll.
  if (by && !event.altKey && !event.metaKey && stage.scrollWidth <= stage.clientWidth) step(by);
};
