"""The Store interface over Qdrant and a bucket. It keeps only temporary files, so any number may share the two."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pagelens_gateway.index import rules
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.remote import care, layout, pairing, searching, writer
from pagelens_gateway.index.remote.bucket import Bucket
from pagelens_gateway.index.remote.conditions import one_of, starts_with
from pagelens_gateway.index.remote.copies import Copies
from pagelens_gateway.index.remote.draft import RemoteDraft
from pagelens_gateway.index.remote.labels import digest, readable, selected
from pagelens_gateway.index.remote.ledger import Ledger
from pagelens_gateway.index.remote.qdrant import Qdrant
from pagelens_gateway.index.remote.upkeep import Upkeep
from pagelens_gateway.index.remote.view import HEADS, PAGES, View, reading
from pagelens_gateway.index.store import STANDBY, Binding, Draft, Match, Original, Scope, Search, Selection, Store
from pagelens_proto.errors import InvalidInput, NotFound, SetupError
from pagelens_proto.v1 import gateway_pb2

T = TypeVar("T")


class RemoteStore(Store):
    """Nothing is called before its first use, so a gateway starts while either server is down."""

    def __init__(self, qdrant: Qdrant, bucket: Bucket, temporary: Path) -> None:
        self._unchecked, self._paired = writer.Servers(qdrant, bucket, Ledger(qdrant)), False
        self._spool, self._copies = temporary / "spool", Copies(bucket, temporary / "copies")
        for folder in (self._spool, self._copies.folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        self._upkeep = Upkeep(self._unchecked, self._before_upkeep)

    def close(self) -> None:
        self._upkeep.close()
        self._unchecked.qdrant.close()
        self._unchecked.bucket.close()

    def probe(self) -> None:
        try:
            pairing.check(self._unchecked) if self._paired else pairing.begin(self._unchecked)
        except SetupError:
            self._paired = False
            raise
        self._paired = True

    def warm(self, collections: bool = True) -> None:
        pass

    @property
    def spool(self) -> Path:
        return self._spool

    @property
    def kernel(self) -> str:
        return "qdrant"

    @property
    def searches(self) -> int:
        return 32  # they mostly wait for Qdrant

    def collections(self, scopes: Mapping[str, Scope] | None = None) -> list[gateway_pb2.Collection]:
        found = []
        for record in self._servers.ledger.records("due", "clean"):
            for name, side in record.sides.items():
                if not side.listed or (scopes is not None and name not in scopes):
                    continue
                one = side.binding.to_collection()
                one.name, one.documents, one.pages = name, side.documents, side.pages
                with suppress(NotFound):  # it has just been deleted
                    if scopes is None or scopes[name].groups is None:
                        one.vector_bytes = side.vectors * side.binding.width * layout.number_bytes(side.binding)
                    else:
                        one.documents, one.pages = self._read(name, partial(_counts, scopes[name]))
                    found.append(one)
        return sorted(found, key=lambda one: one.name)

    def binding(self, collection: str) -> Binding | None:
        side = self._servers.ledger.read(collection).listed(collection)
        return side.binding if side else None

    def put(self, target: gateway_pb2.Target, binding: Binding, scope: Scope) -> Draft:
        return RemoteDraft(self._servers, target, binding, scope, self._upkeep.note_abandoned_draft)

    def update(self, target: gateway_pb2.Target, scope: Scope, sha256: str | None = None) -> gateway_pb2.Document:
        servers = self._servers
        return servers.ledger.commit(target.collection, partial(writer.update, servers, target, scope, sha256))

    def delete(self, collection: str, document: str, scope: Scope, if_version: int | None = None) -> bool:
        servers = self._servers
        return servers.ledger.commit(
            collection, partial(writer.delete, servers, collection, document, scope, if_version)
        )

    def delete_collection(self, collection: str) -> bool:
        deleted = self._servers.ledger.commit(collection, partial(writer.delete_collection, collection))
        self._upkeep.finish(collection)
        return deleted

    def switch(self, collection: str) -> bool:
        return self._servers.ledger.commit(collection, partial(writer.switch, collection))

    def optimize(self, collection: str) -> None:
        servers = self._servers
        self._upkeep.finish(collection)
        self._copies.trim(0)
        for side in servers.ledger.read(collection).sides.values():
            while side.built and servers.qdrant.optimizing(side.id):
                time.sleep(0.2)

    def check(self) -> gateway_pb2.CheckResponse:
        return care.check(self._servers)

    def backup(self) -> Generator[gateway_pb2.BackupResponse]:
        message = "this gateway has no data folder; use `pagelens move --to-data`, or Qdrant's snapshots"
        raise InvalidInput(message, "UNSUPPORTED")

    def get(self, collection: str, document: str, scope: Scope) -> tuple[gateway_pb2.Document, Original | None]:
        side, head = self._read_document(collection, document, lambda view: (view.side, view.need(document, scope)))
        if not (source := head.source):
            return head.document, None
        file, key = (head.document.sha256, head.document.size, source["format"]), f"{side.id}/{head.revision}"
        return head.document, Original(*file, self._copies.folder / source["copy"], source["ocr"], key)

    def holding(self, original: Original) -> AbstractContextManager[object]:
        return self._copies.holding(original)

    def stored(self, collection: str, document: str, numbers: range, scope: Scope) -> tuple[Binding, list[Stored]]:
        def read(view: View) -> tuple[Binding, list[Stored]]:
            head = view.need(document, scope)
            rules.check_pages(document, head.document.pages, numbers)
            pages = view.stored([layout.page_id(head.revision, number) for number in numbers])
            if None in pages:
                raise rules.damaged(document, numbers[pages.index(None)])
            return view.side.binding, list(filter(None, pages))

        return self._read_document(collection, document, read)

    def documents(self, among: Selection, after: str, limit: int, prefix: str = "") -> list[gateway_pb2.Document]:
        def read(view: View) -> list[gateway_pb2.Document]:
            where = [*selected(among), *([starts_with("name", prefix)] if prefix else [])]
            return [head.document for head in islice(view.heads(*where, after=after, at_once=limit), limit)]

        return self._read(among.collection, read)

    def lacking_in_standby(self, collection: str, after: str, limit: int) -> list[str]:
        def has(names: list[str], view: View) -> set[str]:
            return {head.document.document for head in view.heads(one_of("key", map(digest, names)), at_once=limit)}

        everything = Selection(collection, Scope(None))
        while names := [one.document for one in self.documents(everything, after, limit)]:
            present = set[str]()
            with suppress(NotFound):
                present = self._read(collection + STANDBY, partial(has, names))
            if lacking := [name for name in names if name not in present]:
                return lacking
            after = names[-1]
        return []

    def search(self, search: Search) -> list[Match]:
        return self._read(search.among.collection, lambda view: searching.search(view, search), by_labels=True)

    @property
    def _servers(self) -> writer.Servers:
        if not self._paired:
            self.probe()
        return self._unchecked

    def _before_upkeep(self) -> None:
        self._copies.trim()
        self.probe()

    def _read(self, collection: str, read: Callable[[View], T], by_labels: bool = False) -> T:
        return reading(self._servers.qdrant, self._servers.ledger, collection, read, by_labels)

    def _read_document(self, collection: str, document: str, read: Callable[[View], T]) -> T:
        try:
            return self._read(collection, read)
        except NotFound:
            if self.binding(collection):
                raise
            raise rules.no_document(collection, document) from None


def _counts(scope: Scope, view: View) -> tuple[int, int]:
    documents, pages = (
        view.qdrant.count(view.side.id, kind, *view.visible, *readable(scope)) for kind in (HEADS, PAGES)
    )
    return documents, pages
