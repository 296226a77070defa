"""The SQLite database whose commits are the store's only commit point."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pagelens_gateway.index.store import storage_errors
from pagelens_proto.errors import SetupError

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE collections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,
    model TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,      -- counts the commits that change what a search sees
    documents INTEGER NOT NULL DEFAULT 0,
    pages INTEGER NOT NULL DEFAULT 0,
    norm REAL NOT NULL DEFAULT 0,          -- bounds on every vector ever stored: see encoding.Encoded
    code_norm REAL NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL REFERENCES collections ON DELETE CASCADE,
    name TEXT,                             -- NULL in a draft
    version INTEGER NOT NULL DEFAULT 0,    -- the epoch of its last change
    pages INTEGER NOT NULL DEFAULT 0,
    empty_pages TEXT NOT NULL DEFAULT '[]',
    metadata TEXT NOT NULL DEFAULT '{{}}',
    sha256 TEXT NOT NULL DEFAULT '',
    size INTEGER NOT NULL DEFAULT 0,
    format TEXT NOT NULL DEFAULT '',
    UNIQUE (collection, name)
) STRICT;
CREATE INDEX documents_by_sha256 ON documents (sha256) WHERE sha256 != '';
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL REFERENCES collections ON DELETE CASCADE,
    length INTEGER NOT NULL DEFAULT 0,     -- committed bytes
    live INTEGER NOT NULL DEFAULT 0,       -- of those, the ones that a page still uses
    sealed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE pages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    number INTEGER NOT NULL,
    rows INTEGER NOT NULL,
    segment INTEGER,                       -- NULL, as the next three are, where rows = 0
    offset INTEGER,
    length INTEGER,
    crc32 INTEGER,
    UNIQUE (document, number)
) STRICT;
CREATE INDEX pages_by_segment ON pages (segment, offset);
-- Apart from pages, so that reading every page's place does not read every page's text.
CREATE TABLE contents (
    page INTEGER PRIMARY KEY REFERENCES pages ON DELETE CASCADE,
    text TEXT NOT NULL,
    boxes BLOB NOT NULL,
    grid BLOB,                             -- a Grid message
    origins BLOB NOT NULL                  -- zlib of int32 (2, rows), each less the one before; or empty
) STRICT;
CREATE TRIGGER page_deleted AFTER DELETE ON pages BEGIN
    UPDATE segments SET live = live - OLD.length WHERE id = OLD.segment;
END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Catalog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        # Held across a commit and whatever must follow it before the next one.
        self.write_lock = threading.RLock()
        self._writer = self._connect()
        found = self._writer.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise SetupError(f"{path.parent} has format {found}, and this version reads {FORMAT}; upgrade pagelens")
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = ON;"
        )
        if found == 0:
            self._writer.executescript(_SCHEMA)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False, timeout=30)
        connection.row_factory = sqlite3.Row
        return connection

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, fixed by the first statement. It never waits for the writer."""
        with storage_errors():
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            connection.execute("BEGIN")
            try:
                yield connection
            finally:
                connection.rollback()
                self._idle.append(connection)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, durable on a clean exit and undone on any other."""
        with self.write_lock, storage_errors(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def close(self) -> None:
        with self.write_lock:
            for connection in (*self._idle, self._writer):
                connection.close()
