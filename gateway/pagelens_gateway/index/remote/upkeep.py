"""Deleting what has left view, and what writers left behind. Every gateway does it; each step is safe to race."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pagelens_gateway.index import drafts
from pagelens_gateway.index.remote.conditions import none_of, one_of, within
from pagelens_gateway.index.remote.ledger import Record
from pagelens_gateway.index.remote.qdrant import SECONDS, Missing
from pagelens_gateway.index.remote.view import HEADS
from pagelens_gateway.index.remote.writer import Servers
from pagelens_proto.errors import PagelensError

log = logging.getLogger("pagelens.index")

# What left view is deleted a round later, when the searches that could see it have ended.
ROUND_SECONDS = SECONDS
_DRAFT_ROUNDS, _BUCKET_ROUNDS = 10, 24 * 60


class Upkeep:
    def __init__(self, servers: Servers, each_round: Callable[[], object]) -> None:
        self._servers, self._each_round = servers, each_round
        self._closed, self._abandoned = threading.Event(), False
        self._epochs: dict[str, int] = {}  # as of the last round
        threading.Thread(target=self._run, name="upkeep", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def note_abandoned_draft(self) -> None:
        self._abandoned = True

    def finish(self, collection: str) -> None:
        """Everything, now. A search that loses its pages to this begins again."""
        ledger = self._servers.ledger
        ledger.commit(collection, self._expire_drafts)
        self._clean(record := ledger.read(collection), record.epoch)
        self._sweep_bucket(record)

    def round(self, number: int) -> None:
        self._each_round()
        ledger, last, self._epochs = self._servers.ledger, self._epochs, {}
        expiring, self._abandoned = self._abandoned or number % _DRAFT_ROUNDS == 0, False
        for record in list(ledger.records("due", "clean") if expiring else ledger.records("due")):
            self._epochs[record.name] = record.epoch
            try:
                self._clean(record, last.get(record.name, 0))
                if expiring:
                    ledger.commit(record.name, self._expire_drafts)
                if number % _BUCKET_ROUNDS == 0:
                    self._sweep_bucket(record)
            except PagelensError as error:  # the other collections must go on
                log.warning("the upkeep of %s failed, and will be tried again: %s", record.name, error)

    def _run(self) -> None:
        number = 0
        while not self._closed.wait(ROUND_SECONDS):
            try:
                self.round(number := number + 1)
            except PagelensError as error:
                log.warning("upkeep failed, and will be tried again: %s", error)
            except Exception:
                log.exception("upkeep failed, and will be tried again")

    def _clean(self, record: Record, up_to: int) -> None:
        """Delete dropped sides, and what left view up to that epoch."""
        qdrant, bucket, ledger = self._servers.qdrant, self._servers.bucket, self._servers.ledger
        ledger.apply(record.name, record.pending)
        for side in record.dropped:
            qdrant.drop(side)
            for keys in bucket.listed(side):
                bucket.delete(keys)
        if (floor := min(up_to, record.last_removal)) > record.cleaned:
            ledger.commit(record.name, lambda now: setattr(now, "floor", max(now.floor, floor)))
            gone = within("until", lte=floor)
            for one in (one for one in record.sides.values() if one.built):
                with suppress(Missing):  # it has just been dropped
                    heads = qdrant.scroll(one.id, gone, HEADS, payload=["revision"])
                    bucket.delete([f"{one.id}/{head.payload['revision']}" for head in heads])
                    qdrant.delete(one.id, gone)
        ledger.commit(record.name, partial(self._note_cleaned, floor, record.dropped))

    def _note_cleaned(self, floor: int, dropped: list[str], record: Record) -> None:
        record.cleaned = max(record.cleaned, floor)
        record.dropped = [side for side in record.dropped if side not in dropped]
        self._servers.ledger.forget_applied(record)

    def _expire_drafts(self, record: Record) -> None:
        """Through the ledger, so that a writer that was only slow can no longer commit what is then deleted.

        A document keeps its longest abandoned draft, unless it is of a caller's own vectors, which nothing reuses.
        """
        oldest = time.time() - drafts.DRAFT_SECONDS
        for name, side in list(record.sides.items()):
            view = self._servers.view(record, name)
            found, kept, removed = view.drafts() if side.built else [], dict[str, object](), []
            for draft in sorted(found, key=lambda draft: -draft["pages"]):
                useful = not draft.get("closed") or (
                    side.binding.fingerprint and kept.setdefault(draft["key"], draft) is draft
                )
                if draft["staged"] < oldest or not useful:
                    removed.append(draft["revision"])
            # Pages that a writer added after its head had been deleted.
            headless = within("staged", lt=oldest), none_of(one_of("revision", (one["revision"] for one in found)))
            if side.built:
                strays = self._servers.qdrant.scroll(side.id, *view.uncommitted, *headless, payload=["revision"])
                removed += {point.payload["revision"] for point in strays}
            if not side.listed and side.created < oldest and len(removed) >= len(found):
                record.drop(name)
            elif removed:
                record.log(side, removed=removed)

    def _sweep_bucket(self, record: Record) -> None:
        """Copies that a writer uploaded after its head had been deleted. A head is always written first."""
        qdrant, bucket, oldest = self._servers.qdrant, self._servers.bucket, time.time() - drafts.DRAFT_SECONDS
        for side in (side for side in record.sides.values() if side.built):
            for keys in bucket.listed(side.id):
                old = {key.rpartition("/")[2]: key for key, written in keys.items() if written < oldest}
                heads = qdrant.scroll(side.id, HEADS, one_of("revision", old), payload=["revision"])
                bucket.delete(old[revision] for revision in old.keys() - {head.payload["revision"] for head in heads})
