"""The pods of one model and the jobs that wait for them: who gets what.

Pods pull. Each keeps two small batches in flight, so equal pods get equal shares, a slow one takes less, and none
idles for a round trip. A batch that straggles is duplicated on an idle pod, and the first answer wins.
"""

from collections.abc import Sequence
from functools import partial

from pagelens_gateway.fleet import blame
from pagelens_gateway.fleet.backlog import Backlog
from pagelens_gateway.fleet.endpoint import Endpoint, no_embedder
from pagelens_gateway.fleet.health import Policy, State
from pagelens_gateway.fleet.work import Batch, Job, Outcome, Result
from pagelens_proto.errors import Busy, InvalidInput
from pagelens_proto.v1 import common_pb2

BATCH_SECONDS = 0.2
QUERY_OUTAGE_SECONDS = 2
_IN_FLIGHT = {False: 2, True: 8}  # batches a pod, of pages and of queries
_STRAGGLER_FACTOR, _STRAGGLER_SECONDS = 3, 0.15


class Pool:
    def __init__(self, model: common_pb2.Model, policy: Policy) -> None:
        self.model, self._policy = model, policy
        self.endpoints: dict[str, Endpoint] = {}
        self.lanes = {query: Backlog(policy.queue_inputs, policy.queue_bytes) for query in (True, False)}
        self.upcoming = 0  # pages that uploads have yet to submit
        self._suspects: list[Job] = []
        self._last_healthy = 0.0

    @property
    def healthy(self) -> list[Endpoint]:
        return [endpoint for endpoint in self.endpoints.values() if endpoint.health.state is State.HEALTHY]

    @property
    def inputs(self) -> int:
        return sum(lane.inputs for lane in self.lanes.values())

    def _check_room(self, query: bool, caller: str, inputs: int, size: int) -> None:
        lane = self.lanes[query]
        if inputs and not lane.has_room(caller, inputs, size):
            speed = sum(1 / endpoint.pace.time_for(lane.tokens or 1) for endpoint in self.healthy)
            delay = min(max(0.25 / speed, 0.05), 5) if speed else 5  # until a quarter of the lane has drained
            raise Busy(f"{lane.inputs:,} inputs wait for {self.model.name}; slow down, or add embedders", None, delay)

    def submit(self, jobs: Sequence[Job]) -> None:
        """All or none."""
        by_lane = {query: [job for job in jobs if job.query == query] for query in self.lanes}
        for query, some in by_lane.items():
            self._check_room(query, jobs[0].caller, len(some), sum(job.size for job in some))
        for query, some in by_lane.items():
            self.lanes[query].admit(some)

    def finish(self, job: Job, result: Result | None) -> None:
        """The only way in which a job ends. None is its caller giving up."""
        if not job.done:
            job.done = True
            self.lanes[job.query].release(job)
            if result is not None:
                job.deliver(result)

    def plan(self, now: float) -> list[Batch]:
        """The batches to send now."""
        self._suspects = [job for job in self._suspects if not job.done]
        if not self.healthy:
            self._endure_outage(now)
            return []
        self._last_healthy = now
        free = [e for e in self.endpoints.values() if e.health.usable(now) and not (e.batches and e.batches[0].trial)]
        batches = self._start_trials(free, now)
        for query in self.lanes:
            takers = [endpoint for endpoint in free if not self._drains_for_trial(endpoint, query, now)]
            batches += self._fill(takers, query, now)
            batches += self._duplicate(takers, query, now)
        return batches

    def settle(self, endpoint: Endpoint, batch: Batch, outcome: Outcome | None, now: float) -> None:
        """Every planned batch comes back here once. None is a batch that was cancelled."""
        endpoint.batches.remove(batch)
        for job in batch.jobs:
            job.running -= 1
        if isinstance(outcome, list):
            endpoint.finished(batch, now)
            if not endpoint.accused:
                endpoint.health.succeeded(now)
            for job, result in zip(batch.jobs, outcome, strict=True):
                self.finish(job, result)
            return
        for job in blame.batch_failed(endpoint, batch, outcome, now) if outcome else ():
            self.condemn(job, endpoint)
        for job in batch.jobs:
            if not job.done and not job.running:
                self._suspects.append(job) if job.suspect else self.lanes[job.query].retry(job)

    def condemn(self, job: Job, endpoint: Endpoint) -> None:
        message = f"this input makes embedders fail ({endpoint.last_error}); leave it out or convert it"
        self.finish(job, InvalidInput(message, "POISON_INPUT"))
        for address in self.endpoints.keys() & job.failed_on:
            self.endpoints[address].health.forgive()

    def _accepts(self, endpoint: Endpoint, job: Job) -> bool:
        """A job goes to the pods on which it has failed least."""
        return job.failed_on.count(endpoint.address) <= min(job.failed_on.count(e.address) for e in self.healthy)

    def _due(self, endpoint: Endpoint, now: float) -> Job | None:
        due = (job for job in self._suspects if now >= job.held_until and self._accepts(endpoint, job))
        return max(due, key=lambda job: job.query, default=None)

    def _drains_for_trial(self, endpoint: Endpoint, query: bool, now: float) -> bool:
        """Pages stop at once. Queries stop only once the pages have gone, when the pause is as short as a query."""
        return self._due(endpoint, now) is not None and not (query and endpoint.in_flight(False))

    def _start_trials(self, free: list[Endpoint], now: float) -> list[Batch]:
        batches = []
        for endpoint in [endpoint for endpoint in free if not endpoint.batches]:
            if job := self._due(endpoint, now):
                self._suspects.remove(job)
                free.remove(endpoint)
                batches.append(self._send(endpoint, [job], now, trial=True))
        return batches

    def _fill(self, takers: list[Endpoint], query: bool, now: float) -> list[Batch]:
        lane, batches = self.lanes[query], []
        takers = [endpoint for endpoint in takers if len(endpoint.in_flight(query)) < _IN_FLIGHT[query]]
        while takers and lane.inputs:
            endpoint = min(takers, key=lambda one: (one.delay(query, now), one.last_sent))
            # A small request is spread over all the pods, not given whole to the first.
            tokens = min(lane.tokens / len(self.healthy), (endpoint.model or self.model).batch_tokens)
            if not query:
                tokens = min(tokens, BATCH_SECONDS / endpoint.pace.time_for(1))
            if jobs := lane.take(tokens, partial(self._accepts, endpoint)):
                batches.append(self._send(endpoint, jobs, now))
            if not jobs or len(endpoint.in_flight(query)) == _IN_FLIGHT[query]:
                takers.remove(endpoint)
        return batches

    def _duplicate(self, takers: list[Endpoint], query: bool, now: float) -> list[Batch]:
        # The slower copy is not cancelled: a hung pod must go on looking loaded, and must miss its deadline.
        batches = []
        for endpoint in takers:
            if len(endpoint.in_flight(query)) > (_IN_FLIGHT[True] // 2 if query else 0):
                continue
            for batch in (b for other in self.endpoints.values() if other is not endpoint for b in other.batches):
                expected = endpoint.query_seconds if query else endpoint.pace.time_for(batch.tokens)
                if (
                    batch.query == query
                    and not (batch.duplicated or batch.trial)
                    and now - batch.sent
                    > max(_STRAGGLER_FACTOR * expected, _STRAGGLER_SECONDS, endpoint.delay(query, now))
                    and (jobs := [job for job in batch.jobs if not job.done and not job.failed_on])
                ):
                    batches.append(self._send(endpoint, jobs, now))
                    batch.duplicated = batches[-1].duplicated = True
                    break
        return batches

    def _send(self, endpoint: Endpoint, jobs: list[Job], now: float, trial: bool = False) -> Batch:
        tokens = sum(job.tokens for job in jobs) + sum(batch.tokens for batch in endpoint.batches)
        # It doubles with each failure, in case the input is only slow.
        patience = 2 ** min(4, max(len(job.failed_on) for job in jobs))
        timeout = patience * max(self._policy.attempt, 10 * endpoint.pace.time_for(tokens))
        batch = Batch(endpoint.address, jobs, now, timeout, trial)
        endpoint.batches.append(batch)
        endpoint.last_sent = now
        for job in jobs:
            job.running += 1
        return batch

    def _endure_outage(self, now: float) -> None:
        if not self.inputs:
            return
        for endpoint in self.endpoints.values():
            endpoint.health.hurry()
        error = no_embedder(self.model.name, list(self.endpoints.values()))
        for job in [*self._suspects, *self.lanes[True].waiting(), *self.lanes[False].waiting()]:
            patience = max(QUERY_OUTAGE_SECONDS if job.query else self._policy.outage, self._policy.wake)
            if now - max(self._last_healthy, job.since) > patience:
                self.finish(job, error)
