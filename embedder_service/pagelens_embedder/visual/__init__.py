"""Models that look at the page: ColQwen2.5 and its relatives."""

from typing import Literal

import torch

from pagelens_embedder.visual import devices
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.model import VisualModel
from pagelens_embedder.visual.stock import StockPath
from pagelens_embedder.visual.weights import Weights
from pagelens_proto.v1 import common_pb2


def load(name: str, device: str, threads: int, path: Literal["auto", "stock", "tuned"] = "auto") -> VisualModel:
    torch.set_num_threads(threads)
    where, dtype = devices.open_device(device)
    checkpoint = Checkpoint(name)
    weights = Weights(checkpoint)
    module = weights.load(where, dtype, "sdpa")
    weights.verify(module)
    stock = StockPath(checkpoint, module)
    width = checkpoint.config.get_text_config().hidden_size if checkpoint.family.single_vector else module.dim
    info = common_pb2.Model(
        name=name,
        fingerprint=checkpoint.fingerprint(width),
        width=width,
        max_pixels=checkpoint.layout.max_pixels,
        pixel_multiple=checkpoint.layout.pixel_multiple,
        device=device,
        runtime=stock.runtime,
        batch_tokens=2048,
    )
    return VisualModel(checkpoint, stock, where, info)
