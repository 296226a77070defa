"""What a pod tries on its own device before it serves: whether the tuned path is right, and how large a batch is."""

import math
import time

import numpy as np
import torch
from PIL import Image

from pagelens_embedder import canary
from pagelens_embedder.visual.graphs import GRAPH_TOKENS
from pagelens_embedder.visual.model import VisualModel

LEAST_COSINE = 0.99
# A query waits for the batch that is running. On an H100 this is about a dozen pages, enough to fill it.
_BATCH_SECONDS = 0.2
_MOST_PAGES = 16
# The rest is for queued pages' pixels, fragmentation, and batches that are hungrier than the trial.
_MEMORY_SHARE = 0.5


def full_page(max_pixels: int) -> Image.Image:
    unit = math.isqrt(max_pixels // 12)
    return canary.render(*canary.SAMPLES[0][1:], size=(3 * unit, 4 * unit))


def agreement(tuned: VisualModel, stock: VisualModel) -> float:
    """The mean cosine between the two models' vectors, in the kind of batch where it is lowest.

    Pages and queries are judged apart, or a page's many vectors would hide a wrong query.
    """
    query, (_, title, text) = "which planet?", canary.SAMPLES[1]  # Short enough for the smallest graph.
    batches: list[list[str | Image.Image]] = [
        [full_page(stock.info.max_pixels), canary.render(title, text, size=(500, 310))],
        [query],
    ]
    # Queries that fill most of each graph, and then more than the largest.
    length = stock.prepare(query, True).tokens
    batches += [[query] * (tokens // length) for tokens in (*GRAPH_TOKENS, 2 * GRAPH_TOKENS[-1]) if tokens > length]
    cosines = []
    for batch in batches:
        ours, theirs = (
            np.concatenate([one.vectors for one in model.embed([model.prepare(content, True) for content in batch])])
            for model in (tuned, stock)
        )
        cosines.append(canary.mean_cosine(ours, theirs))
    return min(cosines)


def cuda_budget(model: VisualModel) -> int:
    """Tokens in a batch, from the time and the memory that full pages take on this card."""
    (page,) = model.prepare(full_page(model.info.max_pixels), False).pieces
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info()
    resident = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    try:
        seconds = []
        for _ in range(3):  # The first pays for the allocator and for cold kernels.
            began = time.perf_counter()
            model.run([page, page])
            seconds.append(time.perf_counter() - began)
    except MemoryError:
        return len(page.ids)
    page_bytes = (torch.cuda.max_memory_allocated() - resident) / 2
    return len(page.ids) * pages_in_a_batch(min(seconds) / 2, page_bytes, free)


def pages_in_a_batch(page_seconds: float, page_bytes: float, free_bytes: int) -> int:
    return max(1, int(min(_BATCH_SECONDS / page_seconds, _MEMORY_SHARE * free_bytes / page_bytes, _MOST_PAGES)))
