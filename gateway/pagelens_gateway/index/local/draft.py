"""A draft in the data folder: a document with no name yet, whose pages are staged in the catalog."""

import json
import zlib
from collections.abc import Callable, Sequence

from pagelens_gateway.index.drafts import BufferedDraft
from pagelens_gateway.index.local import rows, staging, writer
from pagelens_gateway.index.local.catalog import PAGE_BITS
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.store import Original
from pagelens_proto.v1 import gateway_pb2

_REUSABLE = f"""
    SELECT p.*, c.digest, c.norm, c.code_norm, c.unknown, c.grid, c.origins FROM collections k
    CROSS JOIN documents d ON d.id IN (
        SELECT id FROM documents WHERE collection = k.id AND name = ?1
        UNION ALL SELECT id FROM documents WHERE collection = k.id AND draft_of = ?1
    )
    CROSS JOIN json_each(?2) wanted CROSS JOIN contents c ON c.page = (
        SELECT page FROM contents INDEXED BY contents_by_digest WHERE digest = unhex(wanted.value)
        AND page BETWEEN d.id << {PAGE_BITS} AND (d.id + 1 << {PAGE_BITS}) - 1 LIMIT 1
    )
    CROSS JOIN pages p ON p.id = c.page
    WHERE (k.name, k.fingerprint, k.bits, k.pool) = (?3, ?4, ?5, ?6)
"""


class LocalDraft(BufferedDraft):
    def __init__(self, files: Files, write: writer.Write, on_close: Callable[[], object]) -> None:
        super().__init__(write.binding)
        self._files, self._write, self._target, self._on_close = files, write, write.target, on_close
        self._id: int | None = None

    def _reusable(self, pages: Sequence[Page]) -> list[Stored]:
        binding, reused = self._binding, []
        collection = (self._target.collection, binding.fingerprint, binding.bits, binding.pool)
        digests = json.dumps([page.digest.hex() for page in pages])
        with self._files.catalog.reading() as db:
            found = db.rows(_REUSABLE, self._target.document, digests, *collection)
        for page in pages:
            for row in (row for row in found if row["digest"] == page.digest):
                # Vectors that are damaged, or that compaction has just moved, are simply made again.
                data = self._files.segments.read(row["segment"], row["offset"], row["length"])
                if zlib.crc32(data) == row["crc32"]:
                    reused.append(rows.to_stored(page, row, data))
                    break
        return reused

    def _stage(self, pages: Sequence[Stored]) -> None:
        with self._files.catalog.write_lock:
            with self._files.writing() as transaction:
                _, draft = staging.stage(self._files, transaction, self._target, self._binding, self._id, pages)
            self._files.open_drafts.add(draft)
        self._id = draft

    def _commit(self, pages: Sequence[Stored], original: Original | None) -> gateway_pb2.Document:
        return writer.commit(self._files, self._write, self._id, pages, self._summary, original)

    def _release(self) -> None:
        self._files.open_drafts.discard(self._id or 0)
        self._on_close()
