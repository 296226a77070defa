// A streamed answer. Only what the gateway marks as a citation becomes a link.

import { stream } from "./api.js";
import { byId, element, failure, fileName, notice } from "./dom.js";
import { pageLink } from "./place.js";

export function clearAnswer() {
  byId("answer").hidden = true;
  byId("answer").replaceChildren();
}

/** Rejects only if the pages could not be found. */
export async function answer(request, replaced, onFound) {
  const stopped = new AbortController();
  const stop = element("button", { onclick: () => stopped.abort() }, "Stop");
  const waiting = element("p.faint.waiting", {}, "Reading the pages…");
  const text = element("p.text", { ariaLive: "polite", ariaBusy: true });
  const [sources, cited, panel] = [element("ul"), new Set(), byId("answer")];
  let hits = null;
  try {
    for await (const piece of stream("ask", request, AbortSignal.any([replaced, stopped.signal]))) {
      if (piece.found) {
        ({ hits } = piece.found);
        onFound(piece.found);
        panel.append(element("header", {}, element("h2", {}, "Answer"), stop), waiting, text, sources);
        panel.hidden = false;
      }
      if (piece.text) {
        const [number] = piece.citations;
        const hit = hits[number - 1];
        waiting.remove();
        text.append(hit ? pageLink("a", hit, piece.text) : piece.text);
        if (hit && !cited.has(number)) {
          cited.add(number);
          sources.append(element("li", {}, `[${number}] `, pageLink("a", hit, `${fileName(hit.document)}, page ${hit.page}`)));
        }
      }
      panel.append(...(piece.notes ?? []).map(notice));
      if (piece.error) throw piece.error;
    }
  } catch (error) {
    if (!hits) throw error;
    if (!replaced.aborted) panel.append(stopped.signal.aborted ? notice("Stopped.") : failure(error));
  } finally {
    text.ariaBusy = false;
    waiting.remove();
    stop.remove();
  }
}
