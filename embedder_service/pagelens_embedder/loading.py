"""Which model runs on which device, and the code that loads it."""

import ctypes
import json
from importlib.util import find_spec
from typing import Any, Literal

from pagelens_embedder import canary, checkpoints, colbert
from pagelens_embedder.model import Model
from pagelens_proto.errors import SetupError

VISUAL_DEFAULT = "tsystems/colqwen2.5-3b-multilingual-v1.0"

CodePath = Literal["auto", "stock", "tuned"]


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

    return torch.cuda.is_available()


def _is_text_model(name: str) -> bool:
    config = checkpoints.fetch(name, ["config.json", "adapter_config.json"]) / "config.json"
    try:
        return config.exists() and json.loads(config.read_bytes()).get("model_type") == "bert"
    except ValueError as error:
        raise SetupError(f"{config} is not valid JSON ({error}); download the model again") from error
