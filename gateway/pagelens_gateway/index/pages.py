"""A page, to and from the form in which every store keeps it."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pagelens_gateway.index.encoding import Encoded, decode, encode
from pagelens_gateway.index.words import page_words
from pagelens_proto.v1 import common_pb2, gateway_pb2
from pagelens_proto.vectors import Embedding


@dataclass(frozen=True)
class Page:
    number: int
    embedding: Embedding | None  # None where there was nothing to embed, or where the draft is to reuse it
    text: str = ""
    boxes: bytes = b""  # see documents.words
    digest: bytes = b""  # of what the model was given
    note: str = ""


@dataclass(frozen=True)
class Stored:
    page: Page  # without its embedding
    vectors: Encoded | None = None
    grid: bytes | None = None  # a Grid message
    origins: bytes = b""  # zlib of int32 (2, rows), each less the one before; or empty
    unknown: float = 0

    @classmethod
    def of(cls, page: Page, bits: bool, pool: int) -> "Stored":
        embedding, bare = page.embedding, replace(page, embedding=None)
        if embedding is None:
            return cls(page)
        if pool > 1:  # a merged vector has no one origin
            from pagelens_gateway.index import pooling

            return cls(bare, encode(pooling.pool(embedding.vectors, pool), bits), unknown=embedding.unknown)
        grid = embedding.grid.SerializeToString() if embedding.grid else None
        return cls(bare, encode(embedding.vectors, bits), grid, _pack_origins(embedding.origins), embedding.unknown)

    @classmethod
    def from_message(cls, message: gateway_pb2.StoredPage, vectors: Encoded | None) -> "Stored":
        page = Page(message.number, None, message.text, message.boxes, message.digest, message.note)
        return cls(page, vectors, message.grid or None, message.origins, message.unknown)

    @cached_property
    def words(self) -> str:
        return page_words(self.page.text) if self.page.text else ""

    @property
    def size(self) -> int:
        return 200 + 2 * len(self.words) + len(self.page.boxes) + len(self.vectors.data if self.vectors else b"")

    def to_page(self, width: int, bits: bool) -> Page:
        if not (encoded := self.vectors):
            return self.page
        grid = common_pb2.Grid.FromString(self.grid) if self.grid else None
        vectors, origins = decode(encoded.data, encoded.rows, width, bits), _unpack_origins(self.origins, encoded.rows)
        return replace(self.page, embedding=Embedding(vectors, origins, grid, self.unknown))

    def to_message(self) -> gateway_pb2.StoredPage:
        fields = {name: getattr(self.page, name) for name in ("number", "text", "boxes", "digest", "note")}
        message = gateway_pb2.StoredPage(**fields, grid=self.grid, origins=self.origins, unknown=self.unknown)
        if self.vectors:
            message.rows, message.vectors = self.vectors.rows, self.vectors.data
        return message


def _pack_origins(origins: NDArray[np.int32]) -> bytes:
    if origins.max() < 0:
        return b""
    return zlib.compress(np.diff(origins.T, prepend=0).astype("<i4").tobytes(), 1)


def _unpack_origins(data: bytes, rows: int) -> NDArray[np.int32]:
    if not data:
        return np.full((rows, 2), -1, np.int32)
    return np.frombuffer(zlib.decompress(data), "<i4").reshape(2, rows).cumsum(axis=1, dtype=np.int32).T
