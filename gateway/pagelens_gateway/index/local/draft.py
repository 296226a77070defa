"""A document on its way in: encoded outside the write lock, and staged in the catalog as it grows."""

import threading
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from pagelens_gateway.index.encoding import Encoded, encode
from pagelens_gateway.index.local import staging, writer
from pagelens_gateway.index.local.catalog import PAGE_BITS
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.rows import pack_origins
from pagelens_gateway.index.local.staging import Staged
from pagelens_gateway.index.store import Original, Page
from pagelens_gateway.index.words import page_words
from pagelens_proto.errors import InvalidInput, PagelensError
from pagelens_proto.v1 import gateway_pb2

# Staging bounds memory, and bounds the work that a crash loses.
STAGE_BYTES, STAGE_SECONDS = 16 * 2**20, 5

_REUSABLE = f"""
    SELECT p.*, c.norm, c.code_norm, c.unknown, c.grid, c.origins FROM collections k
    CROSS JOIN documents d ON d.id IN (
        SELECT id FROM documents WHERE collection = k.id AND name = ?1
        UNION ALL SELECT id FROM documents WHERE collection = k.id AND draft_of = ?1
    )
    CROSS JOIN contents c INDEXED BY contents_by_digest
        ON c.digest = ?2 AND c.page BETWEEN d.id << {PAGE_BITS} AND (d.id + 1 << {PAGE_BITS}) - 1
    CROSS JOIN pages p ON p.id = c.page
    WHERE (k.name, k.fingerprint, k.bits, k.pool) = (?3, ?4, ?5, ?6) LIMIT 1
"""


class LocalDraft:
    def __init__(self, files: Files, write: writer.Write, on_close: Callable[[], object]) -> None:
        self._files, self._write, self._on_close = files, write, on_close
        self._target, self._binding = write.target, write.binding
        self._pages: list[Staged] = []
        self._bytes, self._staged_at = 0, time.monotonic()
        self._id: int | None = None
        self._closed = False
        # A cancelled call does not stop its thread, so `add` or `commit` may still run beside `close`.
        self._lock = threading.Lock()

    def reuse(self, pages: Sequence[Page]) -> list[Page]:
        binding, reused, rest = self._binding, [], []
        collection = (self._target.collection, binding.fingerprint, binding.bits, binding.pool)
        with self._files.catalog.reading() as db:
            for page in pages:
                row = db.row(_REUSABLE, self._target.document, page.digest, *collection)
                # Vectors that are damaged, or that compaction has just moved, are simply made again.
                data = self._files.segments.read(row["segment"], row["offset"], row["length"]) if row else b""
                if row and zlib.crc32(data) == row["crc32"]:
                    vectors = Encoded(data, row["rows"], row["norm"], row["code_norm"])
                    reused.append(
                        Staged(page, page_words(page.text), vectors, row["grid"], row["origins"], row["unknown"])
                    )
                else:
                    rest.append(page)
        self._keep(reused)
        return rest

    def add(self, pages: Sequence[Page]) -> None:
        self._keep([self._encode(page) for page in pages])

    def commit(self, original: Original | None = None) -> gateway_pb2.Document:
        with self._lock:
            self._check_open()
            document = writer.commit(self._files, self._write, self._id, self._pages, original)
            self._files.open_drafts.discard(self._id or 0)
            self._closed, self._id, self._pages = True, None, []
            return document

    def close(self) -> None:
        # What is left after a failure here expires, and the caller has the error that matters already.
        with self._lock, suppress(PagelensError):
            self._closed = True
            try:
                if self._binding.fingerprint and self._pages:
                    self._stage()
                elif self._id and not self._binding.fingerprint:
                    with self._files.catalog.writing() as db:
                        staging.remove_documents(db, "id = ?", self._id)
            finally:
                self._files.open_drafts.discard(self._id or 0)
        self._on_close()

    def _keep(self, pages: list[Staged]) -> None:
        with self._lock:
            self._check_open()
            self._pages += pages
            self._bytes += sum(page.size for page in pages)
            if pages and (self._bytes >= STAGE_BYTES or time.monotonic() - self._staged_at > STAGE_SECONDS):
                self._stage()

    def _stage(self) -> None:
        with self._files.catalog.write_lock:
            with self._files.catalog.writing() as db:
                _, draft = staging.stage(self._files, db, self._target, self._binding, self._id, self._pages)
            self._files.open_drafts.add(draft)
        self._id, self._pages, self._bytes, self._staged_at = draft, [], 0, time.monotonic()

    def _check_open(self) -> None:
        if self._closed:
            raise PagelensError("the draft is closed")

    def _encode(self, page: Page) -> Staged:
        binding, embedding, words = self._binding, page.embedding, page_words(page.text) if page.text else ""
        if embedding is None:
            return Staged(page, words)
        if (width := embedding.vectors.shape[1]) != binding.width:
            raise InvalidInput(f"page {page.number} has width {width}, not {binding.width}; give all one width")
        bare = replace(page, embedding=None)
        if binding.pool > 1:  # a merged vector has no one origin
            from pagelens_gateway.index.pooling import pool

            return Staged(
                bare, words, encode(pool(embedding.vectors, binding.pool), binding.bits), unknown=embedding.unknown
            )
        grid = embedding.grid.SerializeToString() if embedding.grid else None
        vectors = encode(embedding.vectors, binding.bits)
        return Staged(bare, words, vectors, grid, pack_origins(embedding.origins), embedding.unknown)
