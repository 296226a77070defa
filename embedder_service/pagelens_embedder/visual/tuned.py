"""ColQwen2.5's fast path: bytes go to the device ahead of their batch, and a batch is one packed forward pass."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import resize

from pagelens_embedder.visual import attention, graphs
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.packed import PackedModel
from pagelens_embedder.visual.pages import QwenLayout, raster
from pagelens_embedder.visual.pieces import Piece, page_piece
from pagelens_proto.vectors import Floats


class TunedPath:
    def __init__(self, checkpoint: Checkpoint, model: PackedModel) -> None:
        assert isinstance(checkpoint.layout, QwenLayout)
        self._layout, self._model = checkpoint.layout, model
        processor = checkpoint.processor
        self._prompt = np.array(processor.tokenizer.encode(processor.visual_prompt_prefix), np.int64)
        self._image_token = checkpoint.config.image_token_id
        self._uploads: torch.cuda.Stream | None = None
        self._graphs: list[graphs.TextGraph] = []
        self._flash = attention.has_flash(model.device, model.dtype)
        kernel = "flash-attn" if attention.flash_attn_kernel() else "torch's flash attention"
        self.runtime = f"packed, {kernel if self._flash else 'sdpa'}, {str(model.dtype).removeprefix('torch.')}"

    def accelerate(self, page: Image.Image) -> None:
        """Compile and capture, on CUDA. `page` is of full size."""
        self._uploads, capturing = (torch.cuda.Stream() for _ in range(2))  # type: ignore[no-untyped-call]
        self._model.compile()
        with torch.inference_mode():
            # Kernels are tuned for the first shape that they meet, so it is a batch of pages and not a query.
            self.run([self.page(page)] * 2)
            self.runtime += ", compiled"
            if self._flash:  # With sdpa the calls depend on the lengths, which a graph cannot follow.
                record = partial(graphs.capture, stream=capturing)
                self._graphs = [graphs.TextGraph(self._model, tokens, record) for tokens in graphs.GRAPH_TOKENS]
                self.runtime += ", CUDA graphs"

    def page(self, image: Image.Image) -> Piece:
        rows, columns = self._layout.shape(image)
        size = [rows * self._layout.pixel_multiple, columns * self._layout.pixel_multiple]
        if size == [image.height, image.width]:
            pixels = np.asarray(image)
        else:  # The processor's own resampling. Pillow's differs in the last bit.
            planes = torch.from_numpy(np.array(image)).permute(2, 0, 1)
            pixels = resize(planes, size, InterpolationMode.BICUBIC, antialias=True).permute(1, 2, 0).numpy()
        patches = torch.from_numpy(self._model.geometry.patches(pixels))
        if self._uploads is not None:
            # On its own stream the copy runs beside the current batch, and blocks only this thread. So it is whole
            # before `run` reads it, and `run` has waited for the device before it is freed: no events are needed.
            # If the device is full, the bytes wait on the host for their batch.
            with suppress(torch.OutOfMemoryError), torch.cuda.stream(self._uploads):
                patches = patches.to(self._model.device)
        ids = self._prompt.repeat(np.where(self._prompt == self._image_token, rows * columns, 1))
        return page_piece(ids, self._image_token, raster(rows, columns), {"patches": patches})

    def run(self, pieces: Sequence[Piece]) -> list[Floats]:
        forward = next((graph for graph in self._graphs if graph.takes(pieces)), self._model)
        vectors = _download(forward(pieces))
        return np.split(vectors, np.cumsum([len(piece.ids) for piece in pieces[:-1]], dtype=int))


def _download(vectors: torch.Tensor) -> Floats:
    """The batch's one wait for the device."""
    if not vectors.is_cuda:
        return vectors.cpu().numpy()
    # Into pinned memory. A pageable copy would wait inside the driver, where it can hold up other threads' uploads.
    host = vectors.to("cpu", non_blocking=True)
    torch.cuda.current_stream().synchronize()
    return host.numpy()
