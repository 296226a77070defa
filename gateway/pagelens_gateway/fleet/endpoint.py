"""What the gateway knows of one pod: its health, its speed and what it has in flight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from pagelens_gateway.fleet.health import Health, State
from pagelens_gateway.fleet.work import Batch, Job
from pagelens_proto.errors import PagelensError, Unavailable
from pagelens_proto.v1 import common_pb2

_RATE_SECONDS = 10


@dataclass
class Pace:
    """Seconds a token, weighted towards recent and large batches."""

    seconds: float = 0
    tokens: float = 0

    def add(self, seconds: float, tokens: float) -> None:
        self.seconds, self.tokens = 0.7 * self.seconds + seconds, 0.7 * self.tokens + tokens

    def time_for(self, tokens: float) -> float:
        return tokens * max(self.seconds, 1e-6) / (self.tokens or 1)


@dataclass(eq=False)
class Endpoint:
    address: str
    health: Health
    model: common_pb2.Model | None = None
    last_error: PagelensError | None = None
    batches: list[Batch] = field(default_factory=list)  # in flight, oldest first
    accused: list[tuple[Job, bool]] = field(default_factory=list)  # failed a trial here; did the pod die of it?
    pace: Pace = field(default_factory=Pace)  # on pages, and at first on its probe
    query_seconds: float = 0
    last_sent: float = 0
    inputs: int = 0
    _recent: float = 0
    _counted: float = 0
    _page_finished: float = 0

    def in_flight(self, query: bool) -> list[Batch]:
        return [batch for batch in self.batches if batch.query == query]

    def finished(self, batch: Batch, now: float) -> None:
        if batch.query:
            self.query_seconds += 0.3 * (now - batch.sent - self.query_seconds)
        else:  # it began when the batch ahead of it ended
            self.pace.add(now - max(batch.sent, self._page_finished), batch.tokens)
            self._page_finished = now
        self.inputs += len(batch.jobs)
        self._recent, self._counted = self.rate(now) + len(batch.jobs) / _RATE_SECONDS, now

    def rate(self, now: float) -> float:
        """Inputs a second."""
        return self._recent * math.exp(-max(0, now - self._counted) / _RATE_SECONDS)

    def delay(self, query: bool, now: float) -> float:
        """Roughly how long a batch sent now would wait. A batch that is overdue counts for its age."""
        pages, queries = self.in_flight(False), self.in_flight(True)
        if query:  # it goes ahead of all but the running batch
            ahead = self.pace.time_for(pages[0].tokens) if pages else 0
            return ahead + sum(max(now - batch.sent, self.query_seconds) for batch in queries)
        return sum(max(now - batch.sent, self.pace.time_for(batch.tokens)) for batch in pages)


def no_embedder(model: str, endpoints: Sequence[Endpoint], problems: Sequence[str] = ()) -> Unavailable:
    def state(endpoint: Endpoint) -> str:
        if endpoint.health.state is State.HEALTHY and endpoint.model:
            return f"{endpoint.address} serves {endpoint.model.name} ({endpoint.model.fingerprint})"
        return str(endpoint.last_error or f"{endpoint.address} has not answered")

    states = [*problems, *map(state, endpoints[:8])] or ["none is listed"]
    advice = f"start `pagelens embedder{f' --model {model}' if model else ''}`"
    return Unavailable(
        f"no embedder{f' of {model}' if model else ''} is ready ({' | '.join(states)}); {advice}", "NO_EMBEDDER", 1
    )
