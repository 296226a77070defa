"""A visual model as the server sees it, whichever path runs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from pagelens_embedder import devices
from pagelens_embedder.model import normalised
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.pieces import ForwardPath, Piece, TextSplitter
from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding, Floats

# About one page, which is enough to fill a CPU or an Apple GPU. On CUDA the budget is measured.
_BATCH_TOKENS = 1024


@dataclass(frozen=True)
class Item:
    """One input. Only a long passage has several pieces."""

    pieces: list[Piece]
    grid: common_pb2.Grid | None = None

    @property
    def tokens(self) -> int:
        return sum(len(piece.ids) for piece in self.pieces)


class VisualModel:
    def __init__(self, checkpoint: Checkpoint, path: ForwardPath, device: torch.device) -> None:
        self.info = common_pb2.Model(
            name=checkpoint.name,
            fingerprint=checkpoint.fingerprint,
            width=checkpoint.width,
            max_pixels=checkpoint.layout.max_pixels,
            pixel_multiple=checkpoint.layout.pixel_multiple,
            device=device.type,
            runtime=path.runtime,
            batch_tokens=_BATCH_TOKENS,
        )
        self._path, self._device = path, device
        self._layout, self._single_vector = checkpoint.layout, checkpoint.family.single_vector
        self._splitter = TextSplitter(checkpoint.processor.tokenizer, checkpoint.family, checkpoint.query_prefix)

    def prepare(self, content: str | Image.Image, query: bool) -> Item:
        if isinstance(content, str):
            return Item(self._splitter.split(content, query))
        # These models have no query format for images: an image is read the same way in both roles.
        image, (extent_x, extent_y) = self._layout.fit(content)
        piece = self._path.page(image)
        rows, columns = (1, 1) if self._single_vector else piece.origins.max(axis=0) + 1
        return Item([piece], common_pb2.Grid(rows=rows, columns=columns, extent_x=extent_x, extent_y=extent_y))

    def embed(self, batch: Sequence[Item]) -> list[Embedding]:
        vectors = (rows for pieces in self._within_budget(batch) for rows in self.run(pieces))
        return [self._assemble(item, [next(vectors) for _ in item.pieces]) for item in batch]

    def device_load(self) -> tuple[int, float] | None:
        return devices.load_on(self._device)

    def _within_budget(self, batch: Sequence[Item]) -> Iterator[list[Piece]]:
        """The server keeps to the budget, except with a single passage that is over it."""
        pieces: list[Piece] = []
        tokens = 0
        for piece in (piece for item in batch for piece in item.pieces):
            if pieces and tokens + len(piece.ids) > self.info.batch_tokens:
                yield pieces
                pieces, tokens = [], 0
            pieces.append(piece)
            tokens += len(piece.ids)
        yield pieces

    def run(self, pieces: list[Piece]) -> list[Floats]:
        try:
            with torch.inference_mode():
                return self._path.run(pieces)
        except RuntimeError as error:
            if not devices.out_of_memory(error):
                raise
        # Only out here is the traceback gone, and with it the failed batch's tensors.
        devices.release_cache(self._device)
        raise MemoryError(f"{self._device.type} ran out of memory on {sum(len(p.ids) for p in pieces):,} tokens")

    def _assemble(self, item: Item, parts: list[Floats]) -> Embedding:
        if not self._single_vector:
            origins = np.concatenate([piece.origins for piece in item.pieces])
        elif item.grid is not None:
            origins = np.zeros((1, 2), np.int32)
        else:  # One vector stands for all of a piece's text.
            spans = (piece.origins[piece.origins[:, 0] >= 0] for piece in item.pieces)
            origins = np.array([(span.min(), span.max()) for span in spans], np.int32)
        return Embedding(normalised(np.concatenate(parts)), origins, item.grid)
