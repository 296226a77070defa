"""A document on its way in: encoded outside the write lock, and staged in the catalog once it outgrows memory."""

import threading
from collections.abc import Callable, Sequence

from pagelens_gateway.index.encoding import encode
from pagelens_gateway.index.local.rows import pack_origins
from pagelens_gateway.index.local.writer import EncodedPage, Writer
from pagelens_gateway.index.store import Binding, Original, Page
from pagelens_proto.errors import InvalidInput, PagelensError
from pagelens_proto.v1 import gateway_pb2

STAGE_BYTES = 16 * 2**20


class LocalDraft:
    def __init__(
        self, writer: Writer, target: gateway_pb2.Target, binding: Binding, on_close: Callable[[], object]
    ) -> None:
        self._writer, self._target, self._binding, self._on_close = writer, target, binding, on_close
        self._pages: list[EncodedPage] = []
        self._bytes = 0
        self._id: int | None = None
        self._closed = False
        # A cancelled call does not stop its thread, so `add` or `commit` may still run beside `close`.
        self._lock = threading.Lock()

    def add(self, pages: Sequence[Page]) -> None:
        encoded = [self._encode(page) for page in pages]
        with self._lock:
            self._check_open()
            self._pages += encoded
            self._bytes += sum(
                200 + len(page.contents[0]) + len(page.vectors.data if page.vectors else b"") for page in encoded
            )
            if self._bytes >= STAGE_BYTES:
                self._id = self._writer.stage(self._target.collection, self._binding, self._id, self._pages)
                self._pages, self._bytes = [], 0

    def commit(self, original: Original | None = None) -> gateway_pb2.Document:
        with self._lock:
            self._check_open()
            document = self._writer.commit(self._target, self._binding, self._id, self._pages, original)
            self._closed, self._id = True, None
            return document

    def close(self) -> None:
        with self._lock:
            draft, self._closed, self._id, self._pages = self._id, True, None, []
            if draft:
                self._writer.discard(draft)
        self._on_close()

    def _check_open(self) -> None:
        if self._closed:
            raise PagelensError("the draft is closed")

    def _encode(self, page: Page) -> EncodedPage:
        if (embedding := page.embedding) is None:
            return EncodedPage(page.number, None, (page.text, page.boxes, None, b""))
        if (width := embedding.vectors.shape[1]) != self._binding.width:
            raise InvalidInput(f"page {page.number} has width {width}, not {self._binding.width}; give all one width")
        grid = embedding.grid.SerializeToString() if embedding.grid else None
        contents = (page.text, page.boxes, grid, pack_origins(embedding.origins))
        return EncodedPage(page.number, encode(embedding.vectors), contents)
