"""Inputs, and what colpali-engine itself makes of them, with its own loader, adapter code and processor."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from colpali_engine.models import ColQwen2_5, ColQwen2_5_Processor
from PIL import Image
from safetensors.torch import load_file, save_file

from pagelens_proto.vectors import Embedding, Floats

Input = tuple[str | Image.Image, bool]


def picture(width: int, height: int) -> Image.Image:
    """Noise, so that no two patches are alike and a misplaced one shows."""
    return Image.fromarray(np.random.default_rng(width * height).integers(0, 256, (height, width, 3), np.uint8))


INPUTS: dict[str, Input] = {
    "portrait": (picture(672, 868), False),
    "short query": ("why?", True),
    "landscape, resized": (picture(500, 310), False),
    "tiny": (picture(3, 2), False),
    "passage": ("Gross margin fell in the second quarter. Übermäßig, 毛利率.", False),
    "wide": (picture(5600, 28), False),
    "long query": ("why did gross margin fall in the second quarter of last year? " * 50, True),
    "tall": (picture(30, 4000), False),
    "one token": ("x", False),
    "image query": (picture(224, 112), True),
}


class Library:
    def __init__(
        self, folder: Path, model: Any = ColQwen2_5, processor: Any = ColQwen2_5_Processor, **options: Any
    ) -> None:
        self.module = model.from_pretrained(folder, dtype=torch.float32, **options).eval()
        self.processor = processor.from_pretrained(folder)
        self.suffix: str | None = None  # None is the library's own.

    def features(self, content: str | Image.Image, query: bool) -> Any:
        if not isinstance(content, str):
            features = self.processor.process_images([content])
            features.pop("labels", None)
            return features
        if query:
            return self.processor.process_queries([f"Query: {content}"], suffix=self.suffix)
        return self.processor.process_texts([content])

    def forward(self, features: Any) -> Floats:
        with torch.no_grad():
            return np.atleast_2d(self.module(**features)[0].numpy())

    def embed(self, content: str | Image.Image, query: bool) -> Floats:
        return self.forward(self.features(content, query))


def embed(model: Any, *inputs: Input) -> list[Embedding]:
    """As one batch, whatever the budget."""
    model.info.batch_tokens, budget = 10**6, model.info.batch_tokens
    try:
        return model.embed([model.prepare(*one) for one in inputs])
    finally:
        model.info.batch_tokens = budget


def assert_same(ours: Embedding, theirs: Floats) -> None:
    """Far closer than a cosine of 0.999, which a wrong position can pass."""
    assert ours.vectors.dtype == np.float32
    np.testing.assert_allclose(ours.vectors, theirs, atol=1e-4)


def edit_tensors(file: Path, change: Callable[[dict[str, torch.Tensor]], object]) -> None:
    tensors = {key: tensor.clone() for key, tensor in load_file(file).items()}
    change(tensors)
    save_file(tensors, file, {"format": "pt"})


def edit_json(file: Path, **changes: Any) -> None:
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
