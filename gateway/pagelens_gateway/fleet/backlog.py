"""One lane's waiting jobs: bounded, and fair between callers.

Callers take turns, one job each. A caller may hold no more than is left free, so however many flood the lane, each
settles at an equal share and about one share stays open for a newcomer (Choudhury and Hahne's dynamic threshold).
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence

from pagelens_gateway.fleet.work import Job

BATCH_BYTES = 32 * 2**20


class Backlog:
    """A job takes up room from `admit` to `release`, in flight too."""

    def __init__(self, max_inputs: int, max_bytes: int) -> None:
        self._max_inputs, self._max_bytes = max_inputs, max_bytes
        self.inputs = self.bytes = self.tokens = 0
        self._inputs_of: Counter[str] = Counter()
        self._bytes_of: Counter[str] = Counter()
        self._turns: OrderedDict[str, deque[Job]] = OrderedDict()
        self._retries: list[Job] = []

    def has_room(self, caller: str, inputs: int, size: int) -> bool:
        return not self.inputs or (  # an empty lane takes any call, or a large one would be refused for ever
            self._inputs_of[caller] + inputs <= self._max_inputs - self.inputs
            and self._bytes_of[caller] + size <= self._max_bytes - self.bytes
        )

    def admit(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._count(job, 1)
            self._turns.setdefault(job.caller, deque()).append(job)

    def retry(self, job: Job) -> None:
        self._retries.append(job)

    def release(self, job: Job) -> None:
        """A job that is done may stay in line, and is passed over there. Its bytes are freed now."""
        self._count(job, -1)
        job.input = None
        if not self._inputs_of[job.caller]:
            del self._inputs_of[job.caller], self._bytes_of[job.caller]
            self._turns.pop(job.caller, None)

    def waiting(self) -> Iterator[Job]:
        return (job for line in (self._retries, *self._turns.values()) for job in line if not job.done)

    def take(self, tokens: float, accepts: Callable[[Job], bool]) -> list[Job]:
        """Jobs within `tokens`, or one. Retries go first and apart from new jobs, each within its batch limit."""
        self._retries = [job for job in self._retries if not job.done]
        batch: list[Job] = []
        size = 0

        def add(job: Job) -> bool:
            nonlocal tokens, size
            limit = min(job.batch_limit, batch[0].batch_limit) if batch else 1
            if batch and (job.tokens > tokens or size + job.size > BATCH_BYTES or len(batch) >= limit):
                return False
            batch.append(job)
            tokens, size = tokens - job.tokens, size + job.size
            return True

        for job in self._retries:
            if accepts(job) and not add(job):
                break
        if batch:
            self._retries = [job for job in self._retries if job not in batch]
            return batch
        while self._turns:
            caller, line = next(iter(self._turns.items()))
            if not line[0].done:
                if not add(line[0]):
                    break
                self._turns.move_to_end(caller)
            line.popleft()
            if not line:
                del self._turns[caller]
        return batch

    def _count(self, job: Job, sign: int) -> None:
        self.inputs += sign
        self.bytes += sign * job.size
        self.tokens += sign * job.tokens
        self._inputs_of[job.caller] += sign
        self._bytes_of[job.caller] += sign * job.size
