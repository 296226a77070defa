"""A draft in Qdrant: the points of a revision that no commit has named."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from pagelens_gateway.index import rules
from pagelens_gateway.index.drafts import BufferedDraft
from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.remote import layout, writer
from pagelens_gateway.index.remote.conditions import one_of
from pagelens_gateway.index.remote.labels import Labels, digest
from pagelens_gateway.index.remote.ledger import Record, Side
from pagelens_gateway.index.remote.qdrant import Missing, Payload, Point
from pagelens_gateway.index.remote.view import HEADS, Head, to_head
from pagelens_gateway.index.store import STANDBY, Binding, Original, Scope
from pagelens_proto.errors import Conflict, StorageError, Unavailable
from pagelens_proto.v1 import gateway_pb2

# Of one request, roughly. Qdrant's gRPC sets no limit, but a proxy may, and its log holds a request whole.
_REQUEST_BYTES = 8 * 2**20
_REUSABLE = 256


class RemoteDraft(BufferedDraft):
    def __init__(
        self,
        servers: writer.Servers,
        target: gateway_pb2.Target,
        binding: Binding,
        scope: Scope,
        on_abandon: Callable[[], object],
    ) -> None:
        super().__init__(binding)
        self._servers, self._target, self._scope, self._on_abandon = servers, target, scope, on_abandon
        self._qdrant, self._revision, self._side = servers.qdrant, layout.new_revision(), ""
        self._has_head = self._has_large = self._committed = False
        self._own, self._same_document = one_of("revision", [self._revision]), one_of("key", [digest(target.document)])
        self._first_record = record = servers.ledger.read(target.collection)
        if side := record.listed(target.collection):
            side.binding.require(binding, target.collection)
        # If the document is deleted meanwhile, its readers still hold for this one.
        self._first_seen = self._twin(record)
        self._labels = self._labels_after(self._first_seen)

    def _reusable(self, pages: Sequence[Page]) -> list[Stored]:
        record, name, digests = self._first_record, self._target.collection, {page.digest.hex() for page in pages}
        if not (record.exists(name) and record.sides[name].binding.takes(self._binding) and digests - {""}):
            return []
        with suppress(Missing):
            view = self._servers.view(record, name)
            where = self._same_document, one_of("digest", digests - {""}), view.not_removed
            found = islice(self._qdrant.scroll(view.side.id, *where, payload=["digest"], at_once=_REUSABLE), _REUSABLE)
            ids = list({point.payload["digest"]: point.id for point in found}.values())
            stored = {one.page.digest: one for one in view.stored(ids) if one and one.vectors}
            return [replace(stored[page.digest], page=page) for page in pages if page.digest in stored]
        return []

    def _stage(self, pages: Sequence[Stored], last: Payload | None = None) -> None:
        shared = {"revision": self._revision, "key": digest(self._target.document), "staged": time.time()}
        head = shared | {"page": 0, "pages": self._summary.pages} | (last or {})
        labels, points = self._labels.payload() | {"labelled": 0}, []
        try:
            if self._has_head:  # never written whole again, which would bring back one that was deleted
                self._qdrant.set(self._side, head, self._own, HEADS)
            else:
                self._side = self._open_side()
                head |= labels | {"name": self._target.document, "labels": self._labels.text}
                points.append(Point(layout.head_id(self._target.document, self._revision), head, {}))
            size, overhead = 0, len(json.dumps(labels))
            for page in pages:
                points.append(layout.to_point(page, self._binding, shared | labels))
                self._has_large |= "large" in points[-1].payload
                size += overhead + page.size + (page.vectors.rows * 4 * self._binding.width if page.vectors else 0)
                if size >= _REQUEST_BYTES:
                    self._qdrant.upsert(self._side, points)
                    size, points, self._has_head = 0, [], True
            if points:
                self._qdrant.upsert(self._side, points)
            self._has_head = True
        except Missing:
            self._side_in(self._servers.ledger.read(self._target.collection))
            raise

    def _commit(self, pages: Sequence[Stored], original: Original | None) -> gateway_pb2.Document:
        self._stage(pages, last := self._description(original))
        key = f"{self._side}/{self._revision}"
        if original:
            with original.copy.open("rb") as file:
                self._servers.bucket.put(key, file)
        stored = -1
        with suppress(Missing):
            stored = self._qdrant.count(self._side, self._own)
        try:
            document = self._servers.ledger.commit(self._target.collection, partial(self._enter, last, stored))
        except Conflict:  # so it certainly was not committed, and its head may be gone
            with suppress(Unavailable):
                self._servers.bucket.delete([key])
            raise
        self._committed = True
        return document

    def _release(self) -> None:
        """Nothing is deleted here: a commit that seemed to fail may yet have been made."""
        if self._side and not self._committed:
            self._qdrant.set(self._side, {"closed": True}, self._own, HEADS)
            self._on_abandon()

    def _description(self, original: Original | None) -> Payload:
        summary, target, source = self._summary, self._target, {}
        document = gateway_pb2.Document(document=target.document, pages=summary.pages, empty_pages=summary.empty_pages)
        document.notes.extend(gateway_pb2.Note(page=page, text=text) for page, text in summary.notes)
        if target.collection.endswith(STANDBY):
            document.version = target.if_version
        if original:
            document.sha256, document.size = original.sha256, original.size
            try:
                with original.copy.open("rb") as file:
                    copy = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise StorageError(f"the copy of {target.document!r} cannot be read; run `pagelens check`") from error
            source = {"format": original.format, "ocr": original.ocr, "copy": copy}
        encoded = base64.b64encode(document.SerializeToString()).decode()
        return {"document": encoded, "vectors": summary.vectors, "source": json.dumps(source)}

    def _enter(self, description: Payload, stored: int, record: Record) -> gateway_pb2.Document:
        servers, name, collection = self._servers, self._target.document, self._target.collection
        side, twin = self._side_in(record), self._twin(record)
        drafts = servers.view(record, collection).drafts(self._same_document)
        if self._revision not in (draft["revision"] for draft in drafts):
            raise rules.deleted_meanwhile(name)
        if stored != self._summary.pages + 1:
            raise Unavailable(f"{self._qdrant} does not have all the pages that it took; try again", "NO_STORE")
        if (labels := self._labels_after(twin or self._first_seen)) != self._labels:
            self._qdrant.set(side.id, labels.payload(), self._own)
            self._qdrant.set(side.id, {"labels": labels.text}, self._own, HEADS)
            self._labels = labels
        old = servers.find(record, collection, name) if collection.endswith(STANDBY) else twin
        if stale := servers.find(record, collection + STANDBY, name):
            standby = record.sides[collection + STANDBY]
            record.log(standby, removed=writer.count(standby, stale, -1))
        new = to_head(
            description | {"revision": self._revision, "labels": labels.text, "labelled": 0}, record.epoch + 1
        )
        abandoned = [draft["revision"] for draft in drafts if draft.get("closed")]
        record.log(side, writer.count(side, new, 1), writer.count(side, old, -1) + abandoned)
        side.listed, side.has_large = True, side.has_large or self._has_large
        return new.document

    def _twin(self, record: Record) -> Head | None:
        """Whose labels this document takes: the one that it replaces or, in a standby, the one that it mirrors."""
        target = gateway_pb2.Target()
        target.CopyFrom(self._target)
        target.collection = record.name
        return writer.replaceable(self._servers, record, target, self._scope)

    def _labels_after(self, old: Head | None) -> Labels:
        return (old.labels if old else Labels()).changed_by(self._target)

    def _side_in(self, record: Record) -> Side:
        if side := record.listed(name := self._target.collection):
            side.binding.require(self._binding, name)
        if name not in record.sides or record.sides[name].id != self._side:
            raise rules.deleted_meanwhile(self._target.document)
        return record.sides[name]

    def _open_side(self) -> str:
        """The record names it before Qdrant has it, so that a gateway that dies here leaves nothing unknown."""
        ledger, name, binding = self._servers.ledger, self._target.collection, self._binding

        def name_it(record: Record) -> Side:
            if (side := record.sides.get(name)) and (side.listed or side.binding.takes(binding)):
                side.binding.require(binding, name)
                return side
            record.drop(name)
            readable = "".join(filter(str.isascii, record.name))[:64]
            side = Side(f"{self._qdrant.prefix}-{readable}-{secrets.token_hex(6)}", binding, time.time())
            return record.sides.setdefault(name, side)

        def mark_built(record: Record) -> None:
            if found := record.side(side.id):
                found.built = True
            else:  # it was dropped while it was being built
                record.dropped.append(side.id)

        side = name_it(ledger.read(name))
        if not side.built and not (side := ledger.commit(name, name_it)).built:
            self._qdrant.create(side.id, layout.settings(binding), layout.INDEXES)
            ledger.commit(name, mark_built)
        return side.id
