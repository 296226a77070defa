"""Carries out the pools' plans over the network, and probes the pods."""

import asyncio
import contextvars
import itertools
import logging
import random
import time
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

from pagelens_gateway.fleet import blame, metrics
from pagelens_gateway.fleet.endpoint import Endpoint
from pagelens_gateway.fleet.health import Health, Policy, State
from pagelens_gateway.fleet.link import Link, serialize
from pagelens_gateway.fleet.pool import Pool
from pagelens_gateway.fleet.work import Batch, Failed, Failure, Job, Outcome
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import PagelensError
from pagelens_proto.inputs import KNOWN_GOOD_TEXT, lane_name
from pagelens_proto.v1 import common_pb2

log = logging.getLogger("pagelens.fleet")

TICK_SECONDS = 0.05
_KNOWN_GOOD = (
    common_pb2.Input(text=KNOWN_GOOD_TEXT, query=True),
    common_pb2.Input(pixels=common_pb2.Pixels(width=56, height=56, rgb=bytes(range(168)) * 56), query=True),
)
_PROBE_TOKENS, _PROBE_SECONDS = 16, 60


class Dispatcher:
    def __init__(self, policy: Policy, credentials: Credentials) -> None:
        self.pools: dict[str, Pool] = {}  # by fingerprint
        self.endpoints: dict[str, Endpoint] = {}
        self.probes: dict[str, asyncio.Task[None]] = {}  # in flight, by address
        self.job_ids = itertools.count(1)
        self._policy, self._credentials = policy, credentials
        self._links: dict[Endpoint, Link] = {}
        self._calls: dict[Batch, asyncio.Task[Outcome]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def add(self, address: str, authority: str | None = None, credentials: Credentials | None = None) -> None:
        """A pod that crashed is out of DNS until it is ready again, and must then give its verdict on the input."""
        if (endpoint := next((one for one in self._links if one.address == address), None)) is None:
            endpoint = Endpoint(address, Health(self._policy.cooldown, random.Random()))
            self._links[endpoint] = Link(address, authority, credentials or self._credentials)
        endpoint.health.state, endpoint.health.probe_at = State.WAITING, 0
        self.endpoints[address] = endpoint
        self.tick()

    def remove(self, address: str) -> None:
        """It gets no more work, and finishes what it has: a draining pod leaves DNS first."""
        endpoint = self.endpoints.pop(address)
        self._leave_pool(endpoint)
        if probe := self.probes.get(address):
            probe.cancel()

    async def close(self) -> None:
        self.endpoints.clear()
        self.pools.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, *(link.close() for link in self._links.values()), return_exceptions=True)

    def tick(self) -> None:
        """Do whatever is due by the clock."""
        now = time.monotonic()
        for endpoint in list(self._links):
            if endpoint.address not in self.endpoints:
                if not endpoint.batches and all(job.done for job, _ in endpoint.accused):
                    self._spawn(self._links.pop(endpoint).close())
            elif now >= endpoint.health.probe_at and endpoint.address not in self.probes:
                endpoint.health.probed = now
                probe = self.probes[endpoint.address] = self._spawn(self._probe(endpoint))
                probe.add_done_callback(lambda _, address=endpoint.address: self.probes.pop(address))  # type: ignore[misc]
        for pool in self.pools.values():
            self.pump(pool)

    def pump(self, pool: Pool) -> None:
        for batch in pool.plan(time.monotonic()):
            endpoint, labels = pool.endpoints[batch.address], (pool.model.name, lane_name(batch.query))
            request = serialize(batch.jobs, pool.model)
            call = self._spawn(self._links[endpoint].embed(batch.jobs, request, pool.model, batch.timeout))
            call.add_done_callback(partial(self._settle, pool, endpoint, batch))
            self._calls[batch] = call
            metrics.BATCH_INPUTS.labels(*labels).observe(len(batch.jobs))
            metrics.WAIT_SECONDS.labels(*labels).observe(batch.sent - batch.jobs[0].since)
            if batch.duplicated:
                metrics.RETRIES.labels("duplicate").inc()

    def abandon(self, pool: Pool, jobs: Sequence[Job]) -> None:
        """Their caller has gone. A batch that nobody waits for is cancelled, at the pod too."""
        if left := {job for job in jobs if not job.done}:
            for job in left:
                pool.finish(job, None)
            for batch, call in self._calls.items():
                if all(job.done for job in batch.jobs) and left.intersection(batch.jobs):
                    call.cancel()

    def _settle(self, pool: Pool, endpoint: Endpoint, batch: Batch, call: asyncio.Task[Outcome]) -> None:
        del self._calls[batch]
        outcome: Outcome | None = None
        if not call.cancelled():
            crash = call.exception()
            outcome = Failed(Failure.FAULT, PagelensError(f"{batch.address}: {crash!r}")) if crash else call.result()
        if isinstance(outcome, Failed):
            metrics.RETRIES.labels(outcome.kind.name.lower()).inc()
            log.log(logging.DEBUG if outcome.kind is Failure.BUSY else logging.WARNING, "%s", outcome.error)
        elif outcome:
            metrics.INPUTS.labels(pool.model.name, lane_name(batch.query)).inc(sum(not j.done for j in batch.jobs))
        pool.settle(endpoint, batch, outcome, time.monotonic())
        if self.pools:
            self.pump(pool)

    async def _probe(self, endpoint: Endpoint) -> None:
        """Ask what the pod serves. Unless it is healthy and above suspicion, make it embed too."""
        before, accused = endpoint.health.state, list(endpoint.accused)
        model = await self._links[endpoint].describe()
        failed = model if isinstance(model, Failed) else None
        if not isinstance(model, Failed):
            if endpoint.model and endpoint.model.fingerprint != model.fingerprint:
                self._leave_pool(endpoint)
                endpoint.accused, accused = [], []  # another model says nothing of those inputs
            if before is not State.HEALTHY or accused or model != endpoint.model:
                failed = await self._embed_known_good(endpoint, model)
                self._join_pool(endpoint, model)
            elif endpoint.health.state is not State.HEALTHY:
                return  # it failed a batch meanwhile, which a mere answer does not undo
        pool = self.pools.get(endpoint.model.fingerprint) if endpoint.model else None
        for job in blame.probe_ended(endpoint, accused, failed, time.monotonic()):
            if pool:
                pool.condemn(job, endpoint)
        if not failed and endpoint.accused:  # accused during this probe
            endpoint.health.probe_at = 0
        if (after := endpoint.health.state) is not before:
            log.info("%s is %s%s", endpoint.address, after.value, f": {failed.error}" if failed else "")
        if pool:
            self.pump(pool)

    async def _embed_known_good(self, endpoint: Endpoint, model: common_pb2.Model) -> Failed | None:
        began, jobs = time.monotonic(), []
        for one in _KNOWN_GOOD[: 2 if model.max_pixels else 1]:
            jobs.append(Job(next(self.job_ids), one, 0, 0, True, "", began, lambda _: None))
        timeout = max(_PROBE_SECONDS, 3 * self._policy.attempt)
        outcome = await self._links[endpoint].embed(jobs, serialize(jobs, model), model, timeout)
        if isinstance(outcome, Failed):
            return outcome
        if refused := [result for result in outcome if isinstance(result, PagelensError)]:
            return Failed(Failure.FAULT, PagelensError(f"{endpoint.address} refused a good input: {refused[0]}"))
        if not endpoint.pace.tokens:
            endpoint.pace.add(time.monotonic() - began, _PROBE_TOKENS)
        return None

    def _join_pool(self, endpoint: Endpoint, model: common_pb2.Model) -> None:
        endpoint.model = model
        if model.fingerprint not in self.pools:
            self.pools[model.fingerprint] = Pool(model, self._policy)
        self.pools[model.fingerprint].endpoints[endpoint.address] = endpoint

    def _leave_pool(self, endpoint: Endpoint) -> None:
        if endpoint.model:
            self.pools[endpoint.model.fingerprint].endpoints.pop(endpoint.address, None)

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        # In a context of its own: a batch serves many calls, and must not log under the id of the one that woke it.
        task = asyncio.create_task(coroutine, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
