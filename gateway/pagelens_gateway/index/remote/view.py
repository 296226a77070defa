"""A collection as it stood at one epoch, however it is written to meanwhile."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pagelens_gateway.index import rules
from pagelens_gateway.index.pages import Stored
from pagelens_gateway.index.remote import layout
from pagelens_gateway.index.remote.conditions import Condition, any_of, lacks, none_of, one_of, within
from pagelens_gateway.index.remote.labels import Labels, digest, readable
from pagelens_gateway.index.remote.ledger import Ledger, Record, Side
from pagelens_gateway.index.remote.qdrant import Point, Qdrant
from pagelens_gateway.index.store import EVERYTHING, Scope, no_collection
from pagelens_proto.errors import Busy, NotFound, StorageError
from pagelens_proto.metadata import pack_metadata
from pagelens_proto.v1 import gateway_pb2

T = TypeVar("T")

HEADS, PAGES = within("page", lte=0), within("page", gt=0)
_ATTEMPTS = 8


@dataclass(frozen=True)
class Head:
    revision: str
    document: gateway_pb2.Document
    labels: Labels
    vectors: int
    source: dict[str, Any]  # of an uploaded file: its format, ocr, and the digest of its copy


def to_head(payload: dict[str, Any], since: int) -> Head:
    document = gateway_pb2.Document.FromString(base64.b64decode(payload["document"]))
    labels, source = Labels.from_text(payload["labels"]), json.loads(payload["source"])
    # In a standby, a document has the version of its twin.
    document.version = payload["labelled"] or document.version or since
    return Head(payload["revision"], labelled(document, labels), labels, payload["vectors"], source)


def labelled(document: gateway_pb2.Document, labels: Labels) -> gateway_pb2.Document:
    document.metadata.CopyFrom(pack_metadata(labels.metadata))
    document.readers[:] = labels.readers
    return document


class View:
    def __init__(self, qdrant: Qdrant, ledger: Ledger, record: Record, name: str) -> None:
        self.qdrant, self.name, self.epoch = qdrant, name, record.epoch
        self.side: Side = record.sides[name]
        # A writer's record also has the changes that it has yet to commit.
        pending = [change for change in record.pending if change.side == self.side.id and change.epoch <= self.epoch]
        # Filters run in Qdrant, so it must have the labels.
        ledger.apply(record.name, [change for change in pending if change.relabelled])
        self._added = {revision: change.epoch for change in pending for revision in change.added}
        removed = [revision for change in pending for revision in change.removed]
        came = within("since", lte=self.epoch), one_of("revision", self._added)
        self.not_removed = none_of(within("until", lte=self.epoch), one_of("revision", removed))
        self.visible = [any_of(*came), self.not_removed]
        self.uncommitted = [lacks("since"), lacks("until"), none_of(one_of("revision", [*self._added, *removed]))]
        # Labels are changed in place. This is set on meeting a head whose labels are newer than the view.
        self.overtaken = False

    def heads(self, *where: Condition, after: str = "", at_once: int = 100) -> Iterator[Head]:
        start = layout.head_id(after) if after else None
        for point in self.qdrant.scroll(self.side.id, HEADS, *self.visible, *where, start=start, at_once=at_once):
            self.overtaken |= point.payload["labelled"] > self.epoch
            yield to_head(point.payload, point.payload.get("since") or self._added[point.payload["revision"]])

    def find(self, name: str, scope: Scope = EVERYTHING) -> Head | None:
        return next(self.heads(one_of("key", [digest(name)]), *readable(scope)), None)

    def need(self, name: str, scope: Scope) -> Head:
        if (head := self.find(name, scope)) is None:
            raise rules.no_document(self.name, name)
        return head

    def drafts(self, *where: Condition) -> list[dict[str, Any]]:
        wanted = ("revision", "key", "staged", "closed", "pages")
        return [
            one.payload for one in self.qdrant.scroll(self.side.id, HEADS, *self.uncommitted, *where, payload=wanted)
        ]

    def stored(self, ids: Sequence[str]) -> list[Stored | None]:
        """None for a page that is missing or damaged."""
        found: dict[str, Point] = self.qdrant.get(self.side.id, ids, layout.STORED_FIELDS, [layout.VECTORS])
        return [layout.from_point(found[one], self.side.binding) if one in found else None for one in ids]


def reading(qdrant: Qdrant, ledger: Ledger, name: str, read: Callable[[View], T], by_labels: bool = False) -> T:
    """Begins again if points may have been deleted under `read`; or relabelled, where it chose pages `by_labels`."""
    record = ledger.read(name)
    for _ in range(_ATTEMPTS):
        if not record.listed(name):
            raise no_collection(name)
        earlier, view = record, None
        try:
            result, failure = read(view := View(qdrant, ledger, record, name)), None
        except (StorageError, NotFound) as error:
            failure = error
        record = ledger.read(name)
        if record.keeps(earlier) and not (by_labels and view and view.overtaken):
            if failure:
                raise failure
            return result
    raise Busy(f"{name!r} keeps changing under this read; try again shortly", retry_after=0.2)
