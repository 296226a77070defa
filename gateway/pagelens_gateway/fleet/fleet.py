"""The fleet as ingest and search use it: choose a model's pool, and embed inputs there."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial

from prometheus_client import Metric

from pagelens_gateway.fleet import report
from pagelens_gateway.fleet.discovery import RESOLVE_SECONDS, Discovery
from pagelens_gateway.fleet.dispatcher import TICK_SECONDS, Dispatcher
from pagelens_gateway.fleet.endpoint import no_embedder
from pagelens_gateway.fleet.health import Policy, State
from pagelens_gateway.fleet.local import LocalEmbedders
from pagelens_gateway.fleet.pool import Pool
from pagelens_gateway.fleet.work import Job, Result
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import Forbidden, InvalidInput, PagelensError, SetupError
from pagelens_proto.inputs import check_input, in_query_lane, input_bytes
from pagelens_proto.serving import calls, insight
from pagelens_proto.v1 import common_pb2, gateway_pb2

log = logging.getLogger("pagelens.fleet")

_IMAGE_TOKENS, _BYTES_A_TOKEN, _LEAST_TOKENS = 768, 4, 32
# With no pod ready, a call waits this long for probes, or for a pod that says it is loading.
_PROBING_SECONDS, _LOADING_SECONDS = 4, 20
# A model that was asked for in vain shows a backlog for this long, which wakes a pool scaled to zero.
_WANTED_SECONDS, _WANTED_MODELS = 300, 32


class Fleet:
    def __init__(
        self,
        targets: Sequence[str],
        policy: Policy,
        credentials: Credentials,
        default_model: str = "",
        local: LocalEmbedders | None = None,
    ) -> None:
        self._policy, self._default_model, self._local = policy, default_model, local
        self._discovery = Discovery(targets)
        self._dispatcher = Dispatcher(policy, credentials)
        self._wanted: dict[str, float] = {default_model: -float("inf")} if default_model else {}
        self._discovered: dict[str, str] = {}
        self._loops: list[asyncio.Task[None]] = []
        self._starts: set[asyncio.Task[object]] = set()

    async def start(self) -> None:
        await self._discover()
        self._loops = [asyncio.create_task(self._keep_time()), asyncio.create_task(self._keep_discovering())]

    async def close(self) -> None:
        for task in (*self._loops, *self._starts):
            task.cancel()
        await self._dispatcher.close()
        if self._local:
            await self._local.close()

    def prestart(self, model: str) -> None:
        """Start a local embedder before any call needs it."""
        self._starts.add(task := asyncio.create_task(self._prestart(model)))
        task.add_done_callback(self._starts.discard)

    async def choose(self, model: str = "", fingerprint: str = "", may_load: bool = True) -> Pool:
        """A pool with a healthy pod: that of `fingerprint`, else of the model so named, else the only one.

        Without `may_load`, no local embedder is started for a model that is neither the default nor known.
        """
        began = time.monotonic()
        if model in ("", self._default_model.partition("@")[0]):  # a pool is scaled on its name with the revision
            model = self._default_model
        if (pool := self._find(model, fingerprint)) and pool.healthy:
            return pool
        if self._local:
            if not (may_load or pool or model == self._default_model):
                raise Forbidden(f"only an admin key may have this gateway load {model[:200]!r}; name no model")
            try:
                await self._start_local(model)
            except SetupError:  # the collection's model may have moved to where --model says
                if self._default_model in ("", model):
                    raise
                await self._start_local(self._default_model)
            began = time.monotonic()
        while not ((pool := self._find(model, fingerprint)) and pool.healthy):
            now, endpoints = time.monotonic(), list(self._dispatcher.endpoints.values())
            self._want(model, now)
            out = [endpoint for endpoint in endpoints if endpoint.health.state is not State.HEALTHY]
            untried = any(e.health.probed < began or e.address in self._dispatcher.probes for e in out)
            loading = any(e.last_error and e.last_error.reason == "NOT_READY" for e in out)
            if now - began >= max(self._policy.wake, _PROBING_SECONDS * untried, _LOADING_SECONDS * loading):
                raise no_embedder(model, endpoints, list(self._discovery.errors.values()))
            for endpoint in out:
                endpoint.health.hurry()
            await asyncio.sleep(0.005 if now - began < 1 else TICK_SECONDS)
        return pool

    async def embed(self, pool: Pool, inputs: Sequence[common_pb2.Input]) -> list[Result]:
        """Each input's embedding or error, at its own index. Raises Busy if there is no room for them all."""
        results: dict[int, Result] = {}
        complete = asyncio.Event()

        def deliver(index: int, result: Result) -> None:
            results[index] = result
            if len(results) == len(inputs):
                complete.set()

        jobs, now, caller, headers = [], time.monotonic(), calls.caller.get(), insight.onward_headers()
        for index in _interleave(inputs):
            one = inputs[index]
            try:
                check_input(one)
            except InvalidInput as error:
                deliver(index, error)
                continue
            tokens = max(len(one.text.encode()) // _BYTES_A_TOKEN, _LEAST_TOKENS) if one.text else _IMAGE_TOKENS
            described = next(self._dispatcher.job_ids), one, input_bytes(one), tokens, in_query_lane(one)
            jobs.append(Job(*described, caller, now, partial(deliver, index), headers))
        if jobs:
            pool.submit(jobs)
            try:
                self._dispatcher.pump(pool)
                await complete.wait()
            finally:
                self._dispatcher.abandon(pool, jobs)
        return [results.pop(index) for index in range(len(inputs))]

    def status(self) -> list[gateway_pb2.Endpoint]:
        return report.status(list(self._dispatcher.endpoints.values()), self._discovery.errors, time.monotonic())

    def collect(self) -> list[Metric]:
        """For Prometheus, which calls from another thread."""
        now = time.monotonic()
        wanted = {model: int(now - when < _WANTED_SECONDS) for model, when in list(self._wanted.items())}
        return report.gauges(wanted, list(self._dispatcher.pools.values()), list(self._dispatcher.endpoints.values()))

    def _want(self, model: str, now: float) -> None:
        """Callers choose these names, so the stalest makes room. The default keeps its place."""
        self._wanted[model] = now
        if len(self._wanted) > _WANTED_MODELS:
            del self._wanted[min(self._wanted.keys() - {self._default_model}, key=self._wanted.__getitem__)]

    def _find(self, model: str, fingerprint: str) -> Pool | None:
        if fingerprint or model in self._dispatcher.pools:
            return self._dispatcher.pools.get(fingerprint or model)
        endpoints = self._dispatcher.endpoints.values()
        if self._local:  # other local embedders run only because older collections need them
            address = self._local.address(model)
            endpoints = {e.address: e for e in endpoints if e.address == address}.values()
        elif any(e.model is None and e.last_error is None for e in endpoints) and not model:
            return None  # a pod has yet to say what it serves
        found = {e.model.fingerprint: e.model.name for e in endpoints if e.model}
        if model and not self._local:
            found = {key: name for key, name in found.items() if model in (name, name.partition("@")[0])}
        if len(found) > 1:
            names = ", ".join(f"{name} ({key})" for key, name in found.items())
            raise InvalidInput(f"the fleet serves several models: {names}; choose one with --model")
        return next((self._dispatcher.pools[key] for key in found), None)

    async def _start_local(self, model: str) -> None:
        assert self._local
        if (address := await self._local.ensure(model)) not in self._dispatcher.endpoints:
            self._dispatcher.add(address, credentials=Credentials())

    async def _prestart(self, model: str) -> None:
        try:
            await self._start_local(model)
        except PagelensError as error:
            log.warning("the embedder did not start: %s", error)

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._dispatcher.tick()
            for model in self._local.exited() if self._local else ():
                self.prestart(model)

    async def _keep_discovering(self) -> None:
        while True:
            await asyncio.sleep(RESOLVE_SECONDS)
            await self._discover()

    async def _discover(self) -> None:
        found = await self._discovery.resolve()
        for address in self._discovered.keys() - found.keys():
            self._dispatcher.remove(address)
        for address, target in found.items():
            if address not in self._discovered:
                self._dispatcher.add(address, target)
        self._discovered = found


def _interleave(inputs: Sequence[common_pb2.Input]) -> list[int]:
    """An order that spreads images and texts evenly through each other, so that every batch gets the same mix."""
    kinds: dict[bool, list[int]] = {False: [], True: []}
    for index, one in enumerate(inputs):
        kinds[one.HasField("text")].append(index)
    places = [((rank + 0.5) / len(kind), index) for kind in kinds.values() for rank, index in enumerate(kind)]
    return [index for _, index in sorted(places)]
