"""One point for each collection, whose conditional replacement is the store's only commit point.

Qdrant changes one point atomically, and no more. So a change is committed by adding it to this record, at the next
epoch, and is stamped on its points afterwards, by whoever comes first. Until then readers take it from the record.
Points that have left view are deleted later, so the record is also a snapshot: see `view`.
"""

import copy
import json
import random
import secrets
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TypeVar

from pagelens_gateway.index.remote.conditions import one_of, within
from pagelens_gateway.index.remote.labels import Labels, digest
from pagelens_gateway.index.remote.qdrant import BRIEF_SECONDS, Missing, Point, Qdrant
from pagelens_gateway.index.store import STANDBY, Binding
from pagelens_proto.errors import Busy, Conflict, NotFound, PagelensError, StorageError, Unavailable

T = TypeVar("T")

INDEXES: dict[str, tuple[str, dict[str, bool]]] = {"state": ("keyword", {}), "token": ("keyword", {})}
_TOKENS, _MOST_PENDING, _ATTEMPTS = 64, 32, 20


@dataclass
class Side:
    """A collection or its standby, each of which is a collection in Qdrant and a folder in the bucket."""

    id: str
    binding: Binding
    created: float
    built: bool = False  # in Qdrant, with its indexes
    listed: bool = False  # from its first commit; until then another binding may take its place
    has_large: bool = False  # pages, or once had: see layout.is_large
    documents: int = 0
    pages: int = 0
    vectors: int = 0


@dataclass
class Change:
    epoch: int
    side: str
    added: list[str] = field(default_factory=list)  # revisions
    removed: list[str] = field(default_factory=list)
    relabelled: str = ""
    labels: str = ""


@dataclass
class Record:
    name: str
    epoch: int = 0
    tokens: list[str] = field(default_factory=list)  # of the last few writes, each of which has a random one
    sides: dict[str, Side] = field(default_factory=dict)  # by the collection's name, and its standby's
    pending: list[Change] = field(default_factory=list)  # that may not be stamped on their points yet
    dropped: list[str] = field(default_factory=list)  # sides that may not be deleted yet
    last_removal: int = 0
    floor: int = 0  # what left view up to this epoch may have been deleted
    cleaned: int = 0  # and up to this one, has been

    def side(self, id: str) -> Side | None:
        return next((side for side in self.sides.values() if side.id == id), None)

    def exists(self, name: str) -> bool:
        return name in self.sides and self.sides[name].built

    def listed(self, name: str) -> Side | None:
        side = self.sides.get(name)
        return side if side and side.listed else None

    def keeps(self, earlier: "Record") -> bool:
        """Whether all that the earlier record had in view is still stored, so that what was read by it holds."""
        return self.floor <= earlier.epoch and all(self.side(side.id) for side in earlier.sides.values())

    def drop(self, name: str) -> None:
        if side := self.sides.pop(name, None):
            self.dropped.append(side.id)
            self.pending = [change for change in self.pending if change.side != side.id]

    def log(self, side: Side, added: Sequence[str] = (), removed: Sequence[str] = (), **relabelling: str) -> None:
        """Part of the commit that would follow this record."""
        self.pending.append(Change(self.epoch + 1, side.id, list(added), list(removed), **relabelling))
        if removed:
            self.last_removal = self.epoch + 1


def _parse(text: str) -> Record:
    record = Record(**(fields := json.loads(text)))
    record.sides = {name: Side(**one | {"binding": Binding(**one["binding"])}) for name, one in fields["sides"].items()}
    record.pending = [Change(**change) for change in fields["pending"]]
    return record


class Ledger:
    def __init__(self, qdrant: Qdrant) -> None:
        self._qdrant, self.catalog = qdrant, f"{qdrant.prefix}-catalog"
        # A gateway's own writers take turns, so that only gateways ever collide.
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._applied: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)

    def read(self, collection: str) -> Record:
        name = collection.removesuffix(STANDBY)
        found = self._qdrant.get(self.catalog, [_id(name)], seconds=BRIEF_SECONDS)
        return _parse(found[_id(name)].payload["record"]) if found else Record(name)

    def records(self, *states: str) -> Iterator[Record]:
        """A record is "clean", "due" for upkeep, or "gone"; the last keeps a deleted collection's epoch."""
        found = self._qdrant.scroll(self.catalog, one_of("state", states), at_once=100, seconds=BRIEF_SECONDS)
        return (_parse(point.payload["record"]) for point in found)

    def commit(self, collection: str, decide: Callable[[Record], T]) -> T:
        """`decide` edits the record, or leaves it be. It runs again if another gateway came first."""
        name = collection.removesuffix(STANDBY)
        with self._turns[name]:
            for attempt in range(_ATTEMPTS):
                record = self.read(name)
                if len(record.pending) >= _MOST_PENDING:
                    self.apply(name, record.pending)
                before = copy.deepcopy(record)
                try:
                    result = decide(record)
                except (StorageError, NotFound, Conflict):
                    if self.read(name).keeps(before):
                        raise
                    continue
                if self.read(name).keeps(before) if record == before else self._replace(record):
                    break
                time.sleep(random.uniform(0, 0.002 * 2 ** min(attempt, 7)))
            else:
                raise Busy(f"other gateways keep writing to {name!r} first; try again shortly", retry_after=0.5)
        with suppress(PagelensError):  # it is committed, and anyone can do this later
            self.apply(name, (change for change in record.pending if change.epoch > record.epoch))
        return result

    def apply(self, name: str, changes: Iterable[Change]) -> None:
        """Stamp committed changes on their points. Safe to repeat, in any order, from any gateway."""
        for change in changes:
            if (change.epoch, change.side) not in self._applied[name]:
                with suppress(Missing):  # its side has been dropped
                    self._stamp(change)
                self._applied[name].add((change.epoch, change.side))

    def forget_applied(self, record: Record) -> None:
        applied = self._applied[record.name]
        pending = {(change.epoch, change.side) for change in record.pending}
        applied -= {one for one in applied.copy() - pending if one[0] <= record.epoch}
        record.pending = [change for change in record.pending if (change.epoch, change.side) not in applied]

    def _stamp(self, change: Change) -> None:
        for key, revisions in (("since", change.added), ("until", change.removed)):
            if revisions:
                self._qdrant.set(change.side, {key: change.epoch}, one_of("revision", revisions))
        if change.relabelled:
            older = one_of("revision", [change.relabelled]), within("labelled", lt=change.epoch)
            payload = Labels.from_text(change.labels).payload() | {"labelled": change.epoch}
            # The head first: it is how a search learns that the pages may have changed under it.
            self._qdrant.set(change.side, payload | {"labels": change.labels}, *older, within("page", lte=0))
            self._qdrant.set(change.side, payload, *older)

    def _replace(self, record: Record) -> bool:
        """Whether this write won, which only the tokens of a later read can tell."""
        self.forget_applied(record)
        token = secrets.token_hex(8)
        new = replace(record, epoch=record.epoch + 1, tokens=[token, *record.tokens][:_TOKENS])
        due = new.pending or new.dropped or new.last_removal > new.cleaned
        state = "due" if due else "clean" if new.sides else "gone"
        point = Point(_id(new.name), {"token": token, "state": state, "record": json.dumps(asdict(new))}, {})
        self._qdrant.upsert(self.catalog, [point], only_if=one_of("token", record.tokens[:1]))
        now = self.read(new.name)
        if not 0 <= now.epoch - new.epoch < len(now.tokens):
            raise Unavailable(f"{self._qdrant} does not show whether a write was made; try again", "NO_STORE")
        return now.tokens[now.epoch - new.epoch] == token


def _id(name: str) -> str:
    return str(uuid.UUID(digest(name)))
