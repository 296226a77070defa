"""All that ingest and search know of storage.

Every method may block and may be called from any thread. A write is on disk when it returns, and a reader sees
all of it or none. A document outside the caller's Scope does not exist for it. Failures of the disk are StorageError,
and those of another server Unavailable.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from pagelens_gateway.index.filters import Filter
from pagelens_gateway.index.pages import Page, Stored
from pagelens_proto.errors import Conflict, NotFound
from pagelens_proto.metadata import Value
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import Floats

# "NAME~standby" holds some of NAME's documents under another model. A change to a document reaches both at once.
STANDBY = "~standby"
MOST_DAMAGE = 10_000  # that a check reports


def no_collection(name: str) -> NotFound:
    return NotFound(f"there is no collection {name!r}; index something into it first")


@dataclass(frozen=True)
class Binding:
    """The vectors that a collection takes, and how it keeps them. With no model, they are the caller's own."""

    width: int
    model: str = ""
    fingerprint: str = ""
    visual: bool = False
    bits: bool = False
    pool: int = 1

    def __str__(self) -> str:
        vectors = f"{self.model} ({self.fingerprint})" if self.model else f"your own vectors of width {self.width}"
        return vectors + " as sign bits" * self.bits + f" pooled by {self.pool}" * (self.pool > 1)

    @property
    def layout(self) -> gateway_pb2.Layout:
        return gateway_pb2.Layout(storage="STORAGE_BITS" if self.bits else "STORAGE_INT8", pool=self.pool)

    def to_collection(self) -> gateway_pb2.Collection:
        return gateway_pb2.Collection(
            model=self.model, fingerprint=self.fingerprint, width=self.width, layout=self.layout
        )

    def laid_out(self, layout: gateway_pb2.Layout) -> "Binding":
        bits = layout.storage == gateway_pb2.STORAGE_BITS if layout.storage else self.bits
        return replace(self, bits=bits, pool=layout.pool or self.pool)

    def takes(self, other: "Binding") -> bool:
        return replace(other, model=self.model) == self  # a model may go by several names

    def require(self, other: "Binding", collection: str) -> None:
        if not self.takes(other):
            raise Conflict(f"collection {collection!r} holds {self}, not {other}; use another collection")


@dataclass(frozen=True)
class Scope:
    """The documents that a caller may read: those of its groups and, if `public`, those that name no readers."""

    groups: frozenset[str] | None  # None is every document
    public: bool = True


EVERYTHING = Scope(None)


@dataclass(frozen=True)
class Original:
    """An uploaded file. `copy` is what pages can be rendered from again; a commit takes it into the store.

    A stored copy is named by its own SHA-256, and is at its path only within Store.holding.
    """

    sha256: str
    size: int
    format: str
    copy: Path
    ocr: bool | None = None
    key: str = ""  # in the bucket, if that is where it is kept


@dataclass(frozen=True)
class Selection:
    """Some of a collection's documents."""

    collection: str
    scope: Scope
    where: Filter | None = None
    documents: tuple[str, ...] = ()  # if not empty, only these


@dataclass(frozen=True)
class Search:
    """By MaxSim with `vectors`, by BM25 with `words`, and by their fusion with both."""

    among: Selection
    k: int
    vectors: Floats | None = None
    words: Sequence[str] | None = None
    exact: bool = False
    fingerprint: str | None = None  # of the model that made `vectors`, where that is known
    neighbours: int | None = None


@dataclass(frozen=True)
class Match:
    document: str
    page: int
    score: float
    maxsim: float | None
    text: str
    metadata: Mapping[str, Value]
    neighbours: Sequence[tuple[int, str]] = field(default=())


class Draft(Protocol):
    """A document being written. Nobody sees it before `commit`."""

    def reuse(self, pages: Sequence[Page]) -> list[Page]:
        """Add the pages whose digest the document has already, or an interrupted draft of it. Returns the others."""

    def add(self, pages: Sequence[Page]) -> None:
        """Pages may come in any order. Memory does not grow with their number."""

    def keep(self, pages: Sequence[Stored]) -> None:
        """As `add`, for pages from a store with the same binding."""

    def commit(self, original: Original | None = None) -> gateway_pb2.Document:
        """The one step in which the document appears and the one that it replaces goes."""

    def close(self) -> None:
        """If it was not committed, its pages with a digest are kept for a day, for the next draft to reuse."""


class Store(Protocol):
    @property
    def spool(self) -> Path:
        """A folder for uploads in progress."""

    @property
    def kernel(self) -> str:
        """The name of what scores pages."""

    @property
    def searches(self) -> int:
        """How many are worth running at once."""

    def collections(self, scopes: Mapping[str, Scope] | None = None) -> list[gateway_pb2.Collection]:
        """All of them, or those named in `scopes`, counted within each one's scope."""

    def binding(self, collection: str) -> Binding | None: ...

    def put(self, target: gateway_pb2.Target, binding: Binding, scope: Scope) -> Draft:
        """Raises, here and again at the commit, for another binding, another version, or an id outside the scope."""

    def update(self, target: gateway_pb2.Target, scope: Scope, sha256: str | None = None) -> gateway_pb2.Document:
        """Change only the metadata and the readers. Raises NotFound if the file's digest is not the one given."""

    def get(self, collection: str, document: str, scope: Scope) -> tuple[gateway_pb2.Document, Original | None]: ...

    def holding(self, original: Original) -> AbstractContextManager[object]:
        """Puts a stored copy at its path, unless it has been lost or deleted. Only entering may block."""

    def stored(self, collection: str, document: str, numbers: range, scope: Scope) -> tuple[Binding, list[Stored]]:
        """Pages of one version, checked against their checksums."""

    def page(self, collection: str, document: str, number: int, scope: Scope) -> Page:
        binding, (stored,) = self.stored(collection, document, range(number, number + 1), scope)
        return stored.to_page(binding.width, binding.bits)

    def documents(self, among: Selection, after: str, limit: int, prefix: str = "") -> list[gateway_pb2.Document]:
        """In an order of the store's own, which depends on their ids alone."""

    def delete(self, collection: str, document: str, scope: Scope, if_version: int | None = None) -> bool: ...

    def delete_collection(self, collection: str) -> bool: ...

    def search(self, search: Search) -> list[Match]: ...

    def lacking_in_standby(self, collection: str, after: str, limit: int) -> list[str]: ...

    def switch(self, collection: str) -> bool:
        """Swap a collection and its standby. False, with nothing changed, unless the standby has every document."""

    def check(self) -> gateway_pb2.CheckResponse: ...

    def backup(self) -> Generator[gateway_pb2.BackupResponse]: ...

    def optimize(self, collection: str) -> None:
        """Return when the collection's background work is done."""

    def probe(self) -> None:
        """Raises unless the servers that the store needs answer."""

    def warm(self, collections: bool = True) -> None:
        """Do what would slow the first search."""

    def close(self) -> None: ...
