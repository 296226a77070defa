// Building elements. Strings only ever become text nodes: the page's policy forbids parsing them as HTML.

export const byId = (id) => document.getElementById(id);

/** `kind` is a tag with any classes, such as "p.notice.error". */
export function element(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const sentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
export const notice = (text) => element("p.notice", {}, sentence(text));
export const failure = (error) => element("p.notice.error", { role: "alert" }, sentence(error.message));
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const fileName = (id) => id.slice(id.lastIndexOf("/") + 1) || id;

export function empty(title, ...advice) {
  return element("div.empty", {}, element("h2", {}, title), element("p", {}, ...advice));
}

export function size(bytes) {
  const step = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${(bytes / 1000 ** step).toFixed(step && 1)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

/** Resolves to whether the dialog was closed with its "yes" button. */
export function confirmed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** Work of which only the latest run matters. Starting it aborts the run before, whose errors are dropped. */
export function latest(work, onError) {
  let controller;
  const start = async (...values) => {
    start.stop();
    const { signal } = (controller = new AbortController());
    try {
      await work(signal, ...values);
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
  };
  start.stop = () => controller?.abort();
  return start;
}
