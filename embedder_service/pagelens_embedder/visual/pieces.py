"""A piece is one sequence for the model: a page, a query, or one window of a passage."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

from pagelens_embedder.visual.families import Family
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.vectors import Floats

# About a page's length, which is what these models were trained on.
WINDOW_TOKENS = 768


@dataclass(frozen=True)
class Piece:
    ids: NDArray[np.int64]  # (tokens,)
    origins: NDArray[np.int32]  # (tokens, 2)
    image: dict[str, torch.Tensor] = field(default_factory=dict)  # In the form that the path wants. Empty for text.


class ForwardPath(Protocol):
    """One way to run the model."""

    runtime: str

    def page(self, image: Image.Image) -> Piece:
        """Safe to call from several threads, while `run` runs."""

    def run(self, pieces: Sequence[Piece]) -> list[Floats]:
        """Each piece's vectors, with no padding rows. Their length is the caller's to normalise."""


def page_piece(
    ids: NDArray[np.int64], image_token: int, cells: NDArray[np.int32], image: dict[str, torch.Tensor]
) -> Piece:
    visual = ids == image_token
    if visual.sum() != len(cells):
        raise RuntimeError(f"the processor made {visual.sum()} visual tokens of a page that should have {len(cells)}")
    origins = np.full((len(ids), 2), -1, np.int32)
    origins[visual] = cells
    return Piece(ids, origins, image)


class TextSplitter:
    def __init__(self, tokenizer: Any, family: Family, query_prefix: str) -> None:
        self._prefix = query_prefix
        self._opening, self._suffix = (
            tokenizer.encode(text, add_special_tokens=False) for text in (family.opening, family.query_suffix)
        )
        # A private copy, on which "<|image_pad|>" in a user's text is only text, and which nothing reconfigures.
        self._tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def split(self, text: str, query: bool) -> list[Piece]:
        prefix = self._prefix if query else ""
        # Together, because the prefix's last space is part of the first word's token.
        encoding = self._tokenizer.encode(prefix + text, add_special_tokens=False)
        ids = np.array(encoding.ids, np.int64)
        if not len(ids):
            raise InvalidInput("the text holds nothing that the model can read; send words")
        spans = (np.array(encoding.offsets, np.int32) - len(prefix)).clip(0)
        spans[spans[:, 1] == 0] = -1
        if query:
            piece = self._framed(ids, spans, self._suffix)
            check_limit(len(piece.ids), limits.QUERY_VECTORS, "tokens in a query", "shorten it")
            return [piece]
        count = -(-len(ids) // WINDOW_TOKENS)
        check_limit(len(ids) + count * len(self._opening), limits.PAGE_VECTORS, "tokens in a passage")
        windows = zip(np.array_split(ids, count), np.array_split(spans, count), strict=True)
        return [self._framed(*window, suffix=[]) for window in windows]

    def _framed(self, ids: NDArray[np.int64], spans: NDArray[np.int32], suffix: list[int]) -> Piece:
        origins = np.pad(spans, ((len(self._opening), len(suffix)), (0, 0)), constant_values=-1)
        return Piece(np.array([*self._opening, *ids, *suffix], np.int64), origins)
