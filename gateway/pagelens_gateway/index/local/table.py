"""Where each searchable page of a collection is in memory, kept in step with the catalog.

A search pairs a catalog view with the snapshot of the same epoch, so it sees one commit whole while later ones go on.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from sqlite3 import Connection

import numpy as np

from pagelens_gateway.index.encoding import Integers
from pagelens_gateway.index.local.segments import Mapping, Segments

_ID, _DOCUMENT, _ROWS, _ADDRESS = range(4)
_PAGES = """
    SELECT p.id, p.document, p.rows, p.offset, p.segment FROM documents d JOIN pages p ON p.document = d.id
    WHERE {} AND p.rows > 0 ORDER BY d.id, p.number
"""


@dataclass(frozen=True)
class Snapshot:
    """Columns of equal length, by document id and then page number. They never change."""

    epoch: int
    ids: Integers
    documents: Integers
    rows: Integers
    addresses: Integers
    mappings: tuple[Mapping, ...]  # what keeps the addresses valid

    def positions(self, documents: Iterable[int]) -> Integers:
        wanted = np.unique(np.fromiter(documents, np.int64))
        starts, ends = np.searchsorted(self.documents, wanted), np.searchsorted(self.documents, wanted, "right")
        counts = ends - starts
        positions: Integers = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        return positions


class PageTable:
    """The writer calls `advance` after each commit, under the write lock. That only notes the change, so a write
    costs what it changes; the next search folds in all that was noted."""

    def __init__(self, db: Connection, collection: int, segments: Segments) -> None:
        self._collection, self._segments = collection, segments
        self._mappings: dict[int, Mapping] = {}
        self._changed = threading.Lock()
        self._epoch: int = db.execute("SELECT epoch FROM collections WHERE id = ?", (collection,)).fetchone()[0]
        self._columns = self._read(db, "d.collection = ? AND d.name IS NOT NULL", collection)
        self._added: list[Integers] = []
        self._removed: list[int] = []
        self._moved: dict[int, int] = {}
        self._snapshot: Snapshot | None = None

    def advance(self, db: Connection, epoch: int, added: int | None, removed: int | None) -> None:
        columns = self._read(db, "d.id = ?", added) if added else None
        with self._changed:
            self._added += [] if columns is None else [columns]
            self._removed += [removed] if removed else []
            self._epoch, self._snapshot = epoch, None

    def move(self, db: Connection, places: Iterable[tuple[int, int, int]]) -> None:
        """Pages now stand at (segment, offset, page id). The bytes are the same, so the epoch is too."""
        moved = {page: self._base(db, segment) + offset for segment, offset, page in places}
        with self._changed:
            self._moved |= moved
            self._snapshot = None

    def forget(self, segment: int) -> None:
        with self._changed:
            self._mappings.pop(segment, None)
            self._snapshot = None

    def snapshot(self) -> Snapshot:
        with self._changed:
            if self._snapshot is None:
                ids, documents, rows, addresses = self._fold()
                self._snapshot = Snapshot(self._epoch, ids, documents, rows, addresses, tuple(self._mappings.values()))
            return self._snapshot

    def _fold(self) -> Integers:
        columns = np.concatenate([self._columns, *self._added], axis=1)
        if self._removed:
            columns = columns[:, ~np.isin(columns[_DOCUMENT], self._removed)]
        if self._moved:
            at = np.flatnonzero(np.isin(columns[_ID], list(self._moved)))
            columns[_ADDRESS, at] = [self._moved[page] for page in columns[_ID, at].tolist()]
        if (np.diff(columns[_DOCUMENT]) < 0).any():  # a long draft was overtaken
            columns = columns[:, np.argsort(columns[_DOCUMENT], kind="stable")]
        self._columns, self._added, self._removed, self._moved = np.ascontiguousarray(columns), [], [], {}
        return self._columns

    def _read(self, db: Connection, condition: str, value: int) -> Integers:
        found = np.fromiter(chain.from_iterable(db.execute(_PAGES.format(condition), (value,))), np.int64)
        columns = found.reshape(-1, 5).T.copy()
        segments, inverse = np.unique(columns[-1], return_inverse=True)
        columns[_ADDRESS] += np.array([self._base(db, segment) for segment in segments.tolist()], np.int64)[inverse]
        return columns[:-1]

    def _base(self, db: Connection, segment: int) -> int:
        if segment not in self._mappings:
            (length,) = db.execute("SELECT length FROM segments WHERE id = ?", (segment,)).fetchone()
            mapping = self._segments.map(segment, length)
            with self._changed:
                self._mappings[segment] = mapping
        return self._mappings[segment].address
