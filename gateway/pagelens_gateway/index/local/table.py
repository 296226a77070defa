"""Where each searchable page of a collection is in memory, kept in step with the catalog.

A search pairs a catalog view with the snapshot of the same epoch, so it sees one commit whole while later ones go on.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pagelens_gateway.index.encoding import Integers, Pages
from pagelens_gateway.index.local.catalog import PAGE_BITS, Database, Row, page_ids
from pagelens_gateway.index.local.segments import Mapping, Segments
from pagelens_gateway.index.local.shortlist_files import Shortlist
from pagelens_gateway.index.local.transaction import Change

_ID, _ROWS, _AUDIENCE, _ADDRESS, _RECORD = range(5)
# With no search to fold them in, this many changes are noted at most.
_MOST_NOTED = 1000
_PAGES = f"""
    SELECT p.id, p.rows, d.audience, p.offset, p.segment FROM documents d
    CROSS JOIN pages p ON p.id BETWEEN d.id << {PAGE_BITS} AND (d.id + 1 << {PAGE_BITS}) - 1 WHERE p.rows > 0 AND
"""


@dataclass(frozen=True)
class Snapshot:
    """Columns of equal length, by page id. They never change."""

    epoch: int
    ids: Integers
    rows: Integers
    audiences: Integers
    addresses: Integers
    records: Integers  # in `shortlist`: see there
    shortlist: Shortlist | None
    mappings: tuple[Mapping, ...]  # what keeps the addresses valid
    remembered: dict[object, Integers] = field(default_factory=dict)

    def pages(self, collection: Row) -> Pages:
        return Pages(self.addresses, self.rows, collection["norm"], collection["code_norm"], bool(collection["bits"]))

    def positions(self, documents: Integers) -> Integers:
        firsts = np.sort(documents) << PAGE_BITS
        starts, ends = np.searchsorted(self.ids, firsts), np.searchsorted(self.ids, firsts + (1 << PAGE_BITS))
        counts = ends - starts
        positions: Integers = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        return positions


def _by_id(columns: Integers) -> Integers:
    return columns.take(np.argsort(columns[_ID], kind="stable"), axis=1)


class PageTable:
    """Changed only under the write lock. A change is only noted, so that a write costs what it changes; the next
    search folds in all that was noted."""

    def __init__(self, db: Database, collection: Row, segments: Segments, shortlist: Shortlist | None) -> None:
        self._segments, self._epoch = segments, collection["epoch"]
        self._mappings: dict[int, Mapping] = {}
        self._lock = threading.Lock()
        self._columns = self._room = np.empty((5, 0), np.int64)  # the first is a view of the start of the second
        self._added = [self._read(db, "d.collection = ? AND d.name IS NOT NULL", collection["id"])]
        self._removed: list[int] = []
        self._updates: list[tuple[int, Integers | slice, Integers | int]] = []  # a column, pages' ids, their values
        self._snapshot: Snapshot | None = None
        self.use(shortlist)

    def advance(self, db: Database, change: Change) -> None:
        columns = [self._read(db, "d.id = ?", change.added)] if change.added else []
        with self._lock:
            self._added += columns
            self._removed += [change.removed["id"]] if change.removed else []
            if changed := change.changed:
                ids = page_ids(changed["id"])[0] + np.arange(1, changed["pages"] + 1)
                self._updates.append((_AUDIENCE, ids, changed["audience"]))
            self._epoch, self._snapshot = change.epoch, None
            self.new_rows += sum(int(some[_ROWS].sum()) for some in columns)
            if len(self._added) + len(self._removed) + len(self._updates) > _MOST_NOTED:
                self._fold()

    def move(self, db: Database, places: Sequence[tuple[int, int, int]], emptied: int | None) -> None:
        """Pages now stand at (segment, offset, page id). The bytes are the same, so the epoch is too."""
        addresses = np.array([self._base(db, segment) + offset for segment, offset, _ in places], np.int64)
        with self._lock:
            self._updates.append((_ADDRESS, np.array([page for *_, page in places], np.int64), addresses))
            self._mappings.pop(emptied or 0, None)
            self._snapshot = None

    def use(self, shortlist: Shortlist | None) -> None:
        """All pages take their records from this one now."""
        updates = [(_RECORD, *shortlist.entries())] if shortlist else []
        with self._lock:
            self.shortlist, self._snapshot = shortlist, None
            self._updates += [(_RECORD, slice(None), 0), *updates]
            self.new_rows: float = float("inf")  # that may have no record

    def set_records(self, ids: Integers, records: Integers) -> None:
        with self._lock:
            self._updates.append((_RECORD, ids, records))
            self._snapshot = None

    def snapshot(self) -> Snapshot:
        with self._lock:
            if self._snapshot is None:
                self._fold()
                ids, rows, audiences, addresses, records = self._columns
                mappings = tuple(self._mappings.values())
                self._snapshot = Snapshot(
                    self._epoch, ids, rows, audiences, addresses, records, self.shortlist, mappings
                )
            return self._snapshot

    def _fold(self) -> None:
        """Older snapshots keep their columns: new pages go past the end of those, and any other change on a copy."""
        old, removed = self._columns, np.unique(np.array(self._removed, np.int64))
        new = _by_id(np.concatenate([old[:, :0], *self._added], axis=1))
        new = new[:, ~np.isin(new[_ID] >> PAGE_BITS, removed)] if self._removed else new
        size = old.shape[1] + new.shape[1]
        overtaken = new.size and old.size and new[_ID, 0] < old[_ID, -1]  # a long draft commits after later ones
        if self._removed or self._updates or overtaken or size > self._room.shape[1]:
            bounds = np.searchsorted(old[_ID], np.stack([removed, removed + 1], axis=1).ravel() << PAGE_BITS)
            pieces = [*np.split(old, bounds, axis=1)[::2], new]
            size = sum(piece.shape[1] for piece in pieces)
            self._room = np.empty((5, size + size // 8), np.int64)
            columns = np.concatenate(pieces, axis=1, out=self._room[:, :size])
            if overtaken:
                first = np.searchsorted(columns[_ID, : size - new.shape[1]], new[_ID, 0])
                columns[:, first:] = _by_id(columns[:, first:])
        else:
            columns = self._room[:, :size]
            columns[:, old.shape[1] :] = new
        for column, ids, values in self._updates if columns.size else ():
            if isinstance(ids, slice):
                columns[column, ids] = values
                continue
            at = np.searchsorted(columns[_ID], ids).clip(max=columns.shape[1] - 1)
            present = columns[_ID, at] == ids
            columns[column, at[present]] = np.broadcast_to(values, at.shape)[present]
        self._columns, self._added, self._removed, self._updates = columns, [], [], []

    def _read(self, db: Database, condition: str, value: int) -> Integers:
        names = "id || ',' || rows || ',' || audience || ',' || offset || ',' || segment"
        columns = db.integers(f"SELECT {names} AS n FROM ({_PAGES} {condition})", value).reshape(-1, 5).T.copy()
        segments, inverse = np.unique(columns[-1], return_inverse=True)
        columns[_ADDRESS] += np.array([self._base(db, segment) for segment in segments.tolist()], np.int64)[inverse]
        columns[_RECORD] = 0
        return columns

    def _base(self, db: Database, segment: int) -> int:
        if segment not in self._mappings:
            mapping = self._segments.map(segment, db.value("SELECT length FROM segments WHERE id = ?", segment))
            with self._lock:
                self._mappings[segment] = mapping
        return self._mappings[segment].address
