"""The web page in headless Chromium. A feature is done when its result, pictures included, is in the document."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.features.interfaces import Addresses

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# Playwright's own waits poll too slowly to time anything by.
_SCRIPT = """
const until = (condition) => new Promise((done, fail) => {
  const deadline = Date.now() + 120_000;
  const look = () => {
    const trouble = document.querySelector(".failed, .error");
    if (trouble || Date.now() > deadline) fail(new Error(trouble?.textContent ?? `never true: ${condition}`));
    else if (condition()) done();
    else setTimeout(look, 2);
  };
  look();
});
const shown = (selector) => until(() => document.querySelector(selector));
const go = (place) => {  // as the page's links do
  history.pushState(null, "", `?${new URLSearchParams(place)}`);
  dispatchEvent(new Event("moved"));
};
let changes = 0;
addEventListener("documents-changed", () => (changes += 1));
window.steps = {
  shown,
  uploaded: (count) => until(() => changes >= count),
  search: (place) => (go(place), shown("#hits:has(a.hit img):not(:has(.waiting))")),
  heatMap: (place) => (go({}), go(place), shown("#stage:has(img) .heat i")),
  documents: () => {
    document.getElementById("documents").replaceChildren();
    go({ view: "documents" });
    dispatchEvent(new Event("documents-changed"));
    return shown("#documents li");
  },
  remove: async (name) => {
    const button = `button[aria-label="Delete ${name}"]`;
    while (!document.querySelector(button)) {
      document.querySelector("#documents-end button").click();
      await until(() => !document.querySelector("#documents-end .waiting"));
    }
    const before = changes;
    document.querySelector(button).click();
    document.querySelector("#delete-dialog .danger").click();
    await until(() => changes > before && !document.querySelector(button));
  },
};
"""


class WebPage:
    def __init__(self, addresses: Addresses, stack: ExitStack) -> None:
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        stack.callback(browser.close)
        # Tall enough for the thumbnails of ten hits.
        self._page, self._url = browser.new_page(viewport={"width": 1400, "height": 1200}), f"http://{addresses.http}/"
        self._page.add_init_script(f"{{{_SCRIPT}}}")
        self._load()

    def _step(self, name: str, argument: object = None) -> None:
        self._page.evaluate(f"(argument) => steps.{name}(argument)", argument)

    def _load(self) -> None:
        self._page.goto(self._url)
        self._step("shown", "#summary > *")

    def start(self, *_: object) -> None:
        """Of the page: its gateway is running."""
        self._load()

    def index(self, paths: list[Path]) -> None:
        self._page.set_input_files("#files", paths)
        self._step("uploaded", len(paths))

    def search(self, text: str, mode: str, where: str = "") -> None:
        self._step("search", {"q": text, "mode": mode, "where": where})

    def heat_map(self, document: str, text: str) -> None:
        self._step("heatMap", {"q": text, "document": document, "page": 1})

    def documents(self) -> None:
        self._step("documents")

    def delete(self, document: str) -> None:
        self._step("documents")
        self._step("remove", document.rpartition("/")[2])
