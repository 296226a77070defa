"""What stands beside each feature: the libraries that pagelens is built on, doing the bare job in this process."""

import hashlib
import os
import shutil
import subprocess
import sys
import zlib
from contextlib import ExitStack, closing
from pathlib import Path

import apsw
import grpc
import numpy as np
import pypdfium2
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.features.inputs import Inputs
from benchmarks.features.interfaces import Addresses
from pagelens_proto.channel import Credentials
from tests.support.pod import text_embedding

_SCHEMA = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
    CREATE TABLE pages (id INTEGER PRIMARY KEY, document TEXT); CREATE INDEX by_document ON pages (document);
    CREATE VIRTUAL TABLE words USING fts5(text, tokenize = 'porter unicode61');
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
"""
_TYPER = "import typer; typer.run(lambda: None)"


class Peers:
    """`data` is a data folder that holds the inputs."""

    def __init__(self, addresses: Addresses, stack: ExitStack, inputs: Inputs, data: Path, scratch: Path) -> None:
        self._inputs, self._data, self._scratch = inputs, data, scratch
        self._health = health_pb2_grpc.HealthStub(stack.enter_context(Credentials().dial(grpc, addresses.grpc)))
        self._db = stack.enter_context(closing(apsw.Connection(str(scratch / "peer.sqlite"))))
        self._db.execute(_SCHEMA).fetchall()
        self._vectors = {}
        for where, names in (("", inputs.texts), ("filtered", inputs.filtered), ("one", inputs.short[:1])):
            pages = [text_embedding(text).vectors for name in names for text in inputs.texts[name]]
            self._vectors[where] = np.stack(pages[:1] if where == "one" else pages)

    def help(self) -> None:
        subprocess.run([sys.executable, "-c", _TYPER, "--help"], check=True, capture_output=True)

    def ping(self) -> None:
        self._health.Check(health_pb2.HealthCheckRequest())

    def start(self, *_: object) -> None:
        subprocess.run([sys.executable, "-c", "import apsw, grpc, numpy"], check=True)

    def index(self, paths: list[Path]) -> None:
        with self._db:
            for path in paths:
                self._remove(path.name)
                with closing(pypdfium2.PdfDocument(path)) as document:
                    for page in document:
                        self._db.execute("INSERT INTO pages (document) VALUES (?)", (path.name,))
                        text = page.get_textpage().get_text_range()
                        self._db.execute("INSERT INTO words (rowid, text) VALUES (last_insert_rowid(), ?)", (text,))
                        page.close()

    def index_again(self, paths: list[Path]) -> None:
        for path in paths:
            hashlib.sha256(path.read_bytes())

    def reindex(self) -> None:
        for name in self._inputs.texts:
            with closing(pypdfium2.PdfDocument(self._inputs.files / name)) as document:
                for page in document:
                    page.get_textpage().get_text_range()
                    page.close()

    def search(self, text: str, mode: str, exact: bool = False, where: str = "") -> None:
        if mode != "maxsim":
            among = f"AND +rowid IN (SELECT id FROM pages WHERE document IN {(*self._inputs.filtered, '')})"
            sql = f"SELECT rowid FROM words WHERE words MATCH ? {among * bool(where)} ORDER BY bm25(words) LIMIT 10"
            assert self._db.execute(sql, (" OR ".join(text.split()),)).fetchall() or where
        if mode != "keyword":
            np.argsort(self._similarities("filtered" if where else "", text).max(axis=2).sum(axis=0))

    def _similarities(self, among: str, text: str) -> np.ndarray:
        """(query tokens, pages, vectors)."""
        pages, query = self._vectors[among], text_embedding(text).vectors
        return (query @ pages.reshape(-1, pages.shape[2]).T).reshape(len(query), *pages.shape[:2])

    def heat_map(self, _: str, text: str) -> None:
        self.ping()
        self._similarities("one", text)

    def documents(self) -> None:
        self.ping()
        assert self._db.execute("SELECT document, count(*) FROM pages GROUP BY document").fetchall()

    def evaluate(self, _: Path) -> None:
        for question in self._inputs.questions:
            self.search(question, "hybrid")

    def check(self) -> None:
        for path in filter(Path.is_file, self._data.rglob("*")):
            with path.open("rb") as file:
                while chunk := file.read(2**20):
                    zlib.crc32(chunk)

    def backup(self, folder: Path) -> None:
        shutil.copytree(self._data, folder)
        os.sync()

    def prune(self, _: Path) -> None:
        with self._db:
            for name in self._inputs.pruned:
                self._remove(name)

    def delete(self, document: str) -> None:
        with self._db:
            self._remove(document.rpartition("/")[2])

    def _remove(self, name: str) -> None:
        self._db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM pages WHERE document = ?)", (name,))
        self._db.execute("DELETE FROM pages WHERE document = ?", (name,))
