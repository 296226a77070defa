"""All that ingest and search know of storage.

Every method may block and may be called from any thread. A write is on disk when it returns, and a reader sees
all of it or none. Failures of the disk are StorageError.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pagelens_proto.errors import Conflict, NotFound, StorageError
from pagelens_proto.metadata import Value
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import Embedding, Floats


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise
    except (OSError, sqlite3.DatabaseError) as error:
        raise StorageError(f"the gateway's storage failed ({error}); check its disk and its free space") from error


def no_collection(name: str) -> NotFound:
    return NotFound(f"there is no collection {name!r}; index something into it first")


@dataclass(frozen=True)
class Binding:
    """The vectors that a collection takes. With no model, the caller's own."""

    width: int
    model: str = ""
    fingerprint: str = ""

    def __str__(self) -> str:
        return f"{self.model} ({self.fingerprint})" if self.model else f"the caller's own vectors of width {self.width}"

    def require(self, other: "Binding", collection: str) -> None:
        if (self.width, self.fingerprint) != (other.width, other.fingerprint):
            raise Conflict(f"collection {collection!r} holds {self}, not {other}; use another collection")


@dataclass(frozen=True)
class Page:
    number: int
    embedding: Embedding | None  # None where the model found nothing to read
    text: str = ""
    boxes: bytes = b""  # see documents.words


@dataclass(frozen=True)
class Original:
    """An uploaded file. `copy` is what pages can be rendered from again; a commit moves it into the store."""

    sha256: str
    size: int
    format: str
    copy: Path


@dataclass(frozen=True)
class Search:
    collection: str
    vectors: Floats
    k: int
    exact: bool = False
    documents: Sequence[str] = ()  # if not empty, only these
    fingerprint: str | None = None  # of the model that made `vectors`, where that is known


@dataclass(frozen=True)
class Match:
    document: str
    page: int
    score: float
    text: str
    metadata: Mapping[str, Value]


class Draft(Protocol):
    """A document being written. Nobody sees it before `commit`."""

    def add(self, pages: Sequence[Page]) -> None:
        """Pages may come in any order. Memory does not grow with their number."""

    def commit(self, original: Original | None = None) -> gateway_pb2.Document:
        """The one step in which the document appears and the one that it replaces goes."""

    def close(self) -> None:
        """Discard whatever was not committed."""


class Store(Protocol):
    @property
    def spool(self) -> Path:
        """A folder for uploads in progress."""

    def collections(self) -> list[gateway_pb2.Collection]: ...

    def binding(self, collection: str) -> Binding | None: ...

    def put(self, target: gateway_pb2.Target, binding: Binding) -> Draft:
        """Raises Conflict, here and again at the commit, if the binding or the version is not the stored one."""

    def update(self, target: gateway_pb2.Target, sha256: str) -> gateway_pb2.Document | None:
        """Change only the metadata. Returns None, and changes nothing, unless the document has this digest."""

    def get(self, collection: str, document: str) -> gateway_pb2.Document: ...

    def page(self, collection: str, document: str, number: int) -> Page: ...

    def documents(self, collection: str, after: str, limit: int) -> list[gateway_pb2.Document]: ...

    def delete(self, collection: str, document: str, if_version: int | None = None) -> bool: ...

    def delete_collection(self, collection: str) -> bool: ...

    def search(self, search: Search) -> list[Match]: ...

    def optimize(self, collection: str) -> None:
        """Return when the collection's background work is done."""

    def warm(self) -> None:
        """Do what would slow the first search."""

    @property
    def kernel(self) -> str:
        """The name of what scores pages."""

    def close(self) -> None: ...
