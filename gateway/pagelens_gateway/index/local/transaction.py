"""A transaction of the catalog, with what must be done before it commits and after."""

from dataclasses import dataclass, field
from pathlib import Path

from pagelens_gateway.index.local import keywords
from pagelens_gateway.index.local.catalog import Database, Row
from pagelens_proto import disk


@dataclass(frozen=True)
class Change:
    """To what searches of a collection see."""

    collection: int
    epoch: int
    added: int | None = None
    removed: Row | None = None
    changed: Row | None = None


@dataclass
class Transaction:
    db: Database
    changes: list[Change] = field(default_factory=list)
    unsynced: set[Path] = field(default_factory=set)  # files and folders that the commit will rely on
    # A collection, a page and its words. They go in last and in order, since FTS5 writes a new piece of its index
    # whenever ids go backwards or certain other statements come between.
    words: list[tuple[int, int, str]] = field(default_factory=list)

    def prepare(self) -> None:
        """Leaves only the commit to do."""
        keywords.add(self.db, sorted(self.words))
        for path in sorted(self.unsynced):
            disk.sync(path)
