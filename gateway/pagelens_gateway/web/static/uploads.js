// Files that are dropped or chosen, and their progress.

import { upload } from "./api.js";
import { byId, count, element, sentence, size } from "./dom.js";
import { collection } from "./place.js";

const AT_ONCE = 3; // a browser opens six connections, and searches need some
const waiting = [];
let running = 0;

/** A directory's distinguished name has commas of its own, so those are parted by semicolons. */
function readers() {
  const typed = byId("readers").value;
  return typed.split(typed.includes("=") ? ";" : /[,;]/).map((group) => group.trim()).filter(Boolean);
}

function add(file) {
  const cancelled = new AbortController();
  const parameters = [["collection", collection()], ["filename", file.name], ...readers().map((group) => ["readers", group])];
  const [status, bar] = [element("div.faint"), element("progress", { ariaLabel: file.name })];
  const about = element("div.about", {}, element("div.name", {}, file.name), status, bar);
  const dismiss = () => {
    cancelled.abort();
    row.remove();
  };
  const row = element("li", {}, about, element("button.quiet", { onclick: dismiss, ariaLabel: `Cancel or dismiss ${file.name}` }, "×"));

  function report(text, value, max) {
    status.textContent = text;
    if (value < max) Object.assign(bar, { max, value });
    else bar.removeAttribute("value");
  }

  async function send(password) {
    if (cancelled.signal.aborted) return;
    try {
      const { done } = await upload(file, parameters, {
        password,
        signal: cancelled.signal,
        onSent: (sent, all) => report(sent < all ? `Sending: ${size(sent)} of ${size(all)}` : "Reading…", sent, all),
        onPages: ({ pages_embedded: some, pages }) => report(`Indexing: ${some} of ${count(pages, "page")}`, some, pages),
      });
      const unread = done.empty_pages.length ? `; ${done.empty_pages.length} had nothing to read` : "";
      report(`Indexed ${count(done.pages, "page")}${unread}. Readers: ${done.readers.join(", ") || "everyone"}`);
      if (!unread) setTimeout(() => row.remove(), 8000);
      dispatchEvent(new Event("documents-changed"));
    } catch (error) {
      report(error.reason === "PASSWORD" ? `This PDF needs ${password ? "another" : "its"} password.` : sentence(error.message));
      status.classList.add("failed");
      if (error.reason === "PASSWORD") about.append(passwordForm(enqueue));
    }
    bar.hidden = true;
  }

  function enqueue(password) {
    status.classList.remove("failed");
    bar.hidden = false;
    report("Waiting…");
    waiting.push(() => send(password));
    pump();
  }

  byId("uploads").append(row);
  enqueue("");
}

function passwordForm(onGiven) {
  const input = element("input", { type: "password", required: true, ariaLabel: "The PDF's password" });
  const form = element("form", {}, input, " ", element("button", {}, "Open"));
  form.onsubmit = (event) => {
    event.preventDefault();
    form.remove();
    onGiven(input.value);
  };
  return form;
}

async function pump() {
  if (running === AT_ONCE) return;
  running += 1;
  while (waiting.length) await waiting.shift()();
  running -= 1;
}

async function addEntry(entry) {
  if (entry.isFile) return entry.file(add);
  const reader = entry.createReader();
  for (let some; (some = await new Promise((resolve) => reader.readEntries(resolve))).length; ) {
    some.filter(({ name }) => !name.startsWith(".")).forEach(addEntry);
  }
}

byId("choose-files").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  [...target.files].forEach(add);
  target.value = "";
};
// A thumbnail that is dragged within the page counts as a file too.
addEventListener("dragstart", (event) => event.target.matches?.("img, a") && event.preventDefault());
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  for (const item of [...event.dataTransfer.items].filter(({ kind }) => kind === "file")) {
    event.preventDefault();
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) addEntry(entry);
    else add(item.getAsFile());
  }
});
addEventListener("beforeunload", (event) => running && event.preventDefault());
