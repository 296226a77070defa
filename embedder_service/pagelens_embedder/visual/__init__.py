"""Models that look at the page: ColQwen2.5 and its relatives."""

import logging
from typing import Any

import torch

from pagelens_embedder import devices
from pagelens_embedder.model import CodePath
from pagelens_embedder.visual import attention, trials
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.families import COLQWEN2_5
from pagelens_embedder.visual.model import VisualModel
from pagelens_embedder.visual.packed import PackedModel
from pagelens_embedder.visual.stock import StockPath
from pagelens_embedder.visual.tuned import TunedPath
from pagelens_embedder.visual.weights import Weights
from pagelens_proto.errors import SetupError

log = logging.getLogger("pagelens.embedder")


def load(name: str, device: str, threads: int, path: CodePath = "auto") -> VisualModel:
    """The model, with its weights checked. "auto" is the tuned path for ColQwen2.5 on CUDA, if it proves right."""
    torch.set_num_threads(threads)
    where, dtype = devices.open_device(device)
    checkpoint = Checkpoint(name)
    tunable = checkpoint.family is COLQWEN2_5
    if path == "tuned" and not tunable:
        raise SetupError(f"only ColQwen2.5 has a tuned path, and {name} is {checkpoint.family.name}; drop --path")
    fastest = "tuned" if tunable and devices.prefers_tuned(where) else "stock"
    wanted = fastest if path == "auto" else path
    module, packed = _load_weights(checkpoint, where, dtype, pack=wanted == "tuned")

    model = VisualModel(checkpoint, StockPath(checkpoint, module), where)
    if packed is not None:
        tuned = _prove_tuned(checkpoint, packed, model)
        if isinstance(tuned, VisualModel):
            model = tuned
        elif path == "tuned":
            raise SetupError(f"{tuned}; drop --path to serve the stock path")
        else:
            model.info.fallback = tuned
    elif fastest == "tuned":
        model.info.fallback = "the stock path was asked for"
    if where.type == "cuda":
        model.info.batch_tokens = trials.cuda_budget(model)
    return model


def _load_weights(
    checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, pack: bool
) -> tuple[Any, PackedModel | None]:
    flash = attention.has_flash(device, dtype) and attention.flash_attn_kernel()
    weights = Weights(checkpoint)
    try:
        module = weights.load(device, dtype, "flash_attention_2" if flash else "sdpa")
        packed = PackedModel(module, checkpoint.processor.image_processor) if pack else None
        weights.verify(module)  # Last, so that it sees the fused weights, which both paths read.
    except RuntimeError as error:
        if not devices.out_of_memory(error):
            raise
        advice = "free some, or choose a smaller model"
        raise SetupError(f"{checkpoint.name} does not fit in {device.type} memory; {advice}") from error
    return module, packed


def _prove_tuned(checkpoint: Checkpoint, packed: PackedModel, stock: VisualModel) -> VisualModel | str:
    """The tuned model, or why it cannot serve."""
    try:
        path = TunedPath(checkpoint, packed)
        if packed.device.type == "cuda":
            path.accelerate(trials.full_page(stock.info.max_pixels))
        tuned = VisualModel(checkpoint, path, packed.device)
        cosine = trials.agreement(tuned, stock)
    except Exception as error:  # The compiler, Triton, the driver and flash-attn each have their own.
        log.warning("the tuned path failed", exc_info=True)
        return f"the tuned path failed ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
    if cosine < trials.LEAST_COSINE:
        return f"the tuned path's mean cosine to the stock path is {cosine:.4f}, under {trials.LEAST_COSINE}"
    log.info("the tuned path's mean cosine to the stock path is at least %.4f", cosine)
    return tuned
