"""Which model runs on which device, and the code that loads it."""

import ctypes
import json
import logging
from importlib.util import find_spec
from typing import Any

from pagelens_embedder import canary, checkpoints, colbert
from pagelens_embedder.model import CodePath, Model
from pagelens_proto.errors import SetupError

log = logging.getLogger("pagelens.embedder")

VISUAL_DEFAULT = "tsystems/colqwen2.5-3b-multilingual-v1.0"


def load(name: str | None, device: str, threads: int, path: CodePath) -> Model[Any]:
    """The model, proved. With no name: the visual default on CUDA, and the text default anywhere else."""
    has_visual = find_spec("colpali_engine") is not None
    if device == "auto":
        device = "cuda" if has_visual and _has_cuda() else "cpu"
    name = name or (VISUAL_DEFAULT if device == "cuda" and has_visual else colbert.DEFAULT_MODEL)
    model: Model[Any]
    if _is_text_model(name):
        model = colbert.load(name, device, threads)
    elif has_visual:
        from pagelens_embedder import visual

        model = visual.load(name, device, threads, path=path)
    else:
        raise SetupError(f'{name} needs the colqwen extra: in the checkout, run pip install ".[colqwen]"')
    canary.prove(model)
    return model


def _has_cuda() -> bool:
    try:  # first, because torch takes seconds to import
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    if not (usable := torch.cuda.is_available()):
        log.warning("there is an NVIDIA driver, but torch %s finds no GPU, so the CPU is used", torch.__version__)
    return usable


def _is_text_model(name: str) -> bool:
    config = checkpoints.fetch(name, ["config.json", "adapter_config.json"]) / "config.json"
    try:
        return config.exists() and json.loads(config.read_bytes()).get("model_type") == "bert"
    except ValueError as error:
        raise SetupError(f"{config} is not valid JSON ({error}); download the model again") from error
