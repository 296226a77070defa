"""Which waiting inputs make the next batch.

A batch is whatever waits, up to a budget of tokens: no timer holds work back. Queries go first and in
batches of their own, so that they do not pay for pages, but they cannot take the whole device.
"""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from pagelens_embedder.model import Prepared
from pagelens_proto.vectors import Embedding

# While both wait, pages get this share of the device's time.
PAGE_SHARE = 0.2


@dataclass(eq=False)
class Waiting:
    prepared: Prepared
    query: bool
    since: float
    result: Future[Embedding] = field(default_factory=Future)


class Batches:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._queries: deque[Waiting] = deque()
        self._pages: deque[Waiting] = deque()
        self._credit = 0.0  # seconds that queries may still take before pages have a turn

    def __bool__(self) -> bool:
        return bool(self._queries or self._pages)

    def add(self, waiting: Waiting) -> None:
        (self._queries if waiting.query else self._pages).append(waiting)

    def take(self) -> list[Waiting]:
        """The next batch, marked as running. It is empty if all of it was cancelled."""
        lane = self._queries if self._queries and (self._credit >= 0 or not self._pages) else self._pages
        batch: list[Waiting] = []
        tokens = 0
        while lane and (not batch or tokens + lane[0].prepared.tokens <= self.budget):
            waiting = lane.popleft()
            if waiting.result.set_running_or_notify_cancel():
                batch.append(waiting)
                tokens += waiting.prepared.tokens
        return batch

    def ran(self, query: bool, seconds: float) -> None:
        if not query:
            self._credit = seconds * (1 - PAGE_SHARE) / PAGE_SHARE
        elif self._pages:
            self._credit -= seconds
