"""Timings at the model: the card's matrix rate, colpali-engine as it comes, and the tuned path."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from PIL import Image

from pagelens_embedder import devices, visual
from pagelens_embedder.visual import attention
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_proto.vectors import Floats

QUERY = "why did gross margin fall in the second quarter of last year?"
_STOCK_BATCHES = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Timing:
    setting: str
    pages_per_second: float
    query_seconds: float
    page_vectors: Floats


def durations(work: Callable[[], object], seconds: float) -> list[float]:
    """Of at least two runs, after one that is not timed. `work` must wait for the device."""
    work()
    found: list[float] = []
    while len(found) < 2 or sum(found) < seconds:
        began = time.perf_counter()
        work()
        found.append(time.perf_counter() - began)
    return found


def matmul_rate(device: str, side: int, seconds: float) -> float:
    """FLOP/s in the model's precision. On random numbers and sustained, since the clock follows the power drawn."""
    where, dtype = devices.open_device(device)
    left, right = torch.randn(2, side, side, dtype=dtype, device=where)

    def ten_products() -> None:
        for _ in range(10):
            product = left @ right
        product[0, 0].item()

    return 10 * 2 * side**3 / statistics.fmean(durations(ten_products, seconds))


def page_flops(config: Any, cells: int, tokens: int) -> float:
    """The model's own matrix products. Padding to aligned widths earns nothing."""
    vision, text = config.vision_config, config.text_config
    merged = vision.spatial_merge_size**2
    patches, width, full = cells * merged, vision.hidden_size, len(vision.fullatt_block_indexes)
    window = (vision.window_size // vision.patch_size) ** 2
    products = patches * width * 3 * vision.temporal_patch_size * vision.patch_size**2
    products += patches * vision.depth * width * (4 * width + 3 * vision.intermediate_size)
    products += patches * 2 * width * (full * patches + (vision.depth - full) * window)
    products += cells * merged * width * (merged * width + vision.out_hidden_size)
    shared = text.hidden_size * text.num_key_value_heads // text.num_attention_heads
    a_token = 2 * text.hidden_size + 2 * shared + 3 * text.intermediate_size + tokens  # the last is causal attention
    return 2.0 * (products + tokens * text.num_hidden_layers * text.hidden_size * a_token)


def time_library(checkpoint: Checkpoint, device: str, pages: list[Image.Image], seconds: float) -> Timing:
    """colpali-engine at its best attention and batch size. Its pages are processed and uploaded off the clock."""
    where, dtype = devices.open_device(device)
    processor, family = checkpoint.processor, checkpoint.family
    module = family.model.from_pretrained(checkpoint.folder, dtype=dtype, device_map=where).eval()

    @torch.inference_mode()
    def forward(features: Any) -> torch.Tensor:
        return module(**features).cpu()

    def query() -> None:
        forward(processor.process_queries([checkpoint.query_prefix + QUERY]).to(where))

    rates, latencies = {}, []
    flash = attention.has_flash(where, dtype) and attention.flash_attn_kernel()
    for kernel in ["sdpa", "flash_attention_2"] if flash else ["sdpa"]:
        module.set_attn_implementation(kernel)
        latencies.append(statistics.median(durations(query, seconds / 2)))
        for size in (size for size in _STOCK_BATCHES if size <= len(pages)):
            features = processor.process_images(pages[:size]).to(where)
            try:
                rate = size / statistics.fmean(durations(partial(forward, features), seconds / 2))
            except torch.OutOfMemoryError:
                break
            rates[f"{kernel}, batches of {size}"] = rate
            print(f"  colpali-engine, {kernel}, batches of {size}: {rate:.1f} pages/s", flush=True)
    best = max(rates, key=rates.__getitem__)
    vectors = forward(processor.process_images(pages[:1]).to(where))[0].float()
    return Timing(best, rates[best], min(latencies), torch.nn.functional.normalize(vectors, dim=1).numpy())


def time_tuned(name: str, device: str, threads: int, pages: list[Image.Image], seconds: float) -> Timing:
    """At the batch size that a pod would choose. Its pages are cut and uploaded off the clock, as bytes."""
    model = visual.load(name, device, threads, path="tuned")
    size = max(1, model.info.batch_tokens // model.prepare(pages[0], False).tokens)
    batch = [model.prepare(page, False) for page in pages[:size]]
    rate = len(batch) / statistics.fmean(durations(partial(model.embed, batch), seconds))
    latency = statistics.median(durations(lambda: model.embed([model.prepare(QUERY, True)]), seconds / 2))
    return Timing(f"{model.info.runtime}, batches of {len(batch)}", rate, latency, model.embed(batch)[0].vectors)
