"""A gateway's parts, put together and taken apart in order."""

import asyncio
import logging
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from prometheus_client import REGISTRY
from threadpoolctl import threadpool_limits

from pagelens_gateway import metrics
from pagelens_gateway.ask.settings import AskSettings
from pagelens_gateway.documents.workers import Workers
from pagelens_gateway.explain.pictures import Pictures
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import Store
from pagelens_gateway.ingest import Ingest
from pagelens_gateway.keys import Keyring
from pagelens_gateway.search import Searcher
from pagelens_gateway.service import SERVICE, GatewayService
from pagelens_proto.errors import PagelensError
from pagelens_proto.serving.server import Listener, Server

log = logging.getLogger("pagelens.server")

PROBE_SECONDS = 2
# Writes wait on the disk and on each other in these, and reads must still find one free.
_STORE_THREADS = 64


class Gateway:
    def __init__(
        self, store: Store, fleet: Fleet, keyring: Keyring, threads: int, ask: AskSettings | None = None
    ) -> None:
        self._store, self.fleet = store, fleet
        self._workers, self._searcher = Workers(threads), Searcher(store, fleet)
        ingest, pictures = Ingest(store, fleet, self._workers), Pictures(store, self._workers, threads)
        self._service = GatewayService(store, fleet, keyring, ingest, self._searcher, pictures, ask or AskSettings())
        self.server = Server(SERVICE, self._service)
        self._sites = AsyncExitStack()
        self._watching: asyncio.Task[None] | None = None

    async def listen_http(self, listener: Listener, names: Collection[str] = (), any_port: bool = False) -> str:
        """Returns the web page's URL."""
        from pagelens_gateway.web.site import Site  # aiohttp would slow the start of a gateway with no port

        site = Site(self._service, listener, self.server.gate(listener), names)
        self._sites.push_async_callback(site.close)
        return await site.start(any_port)

    async def start(self, warm: bool = True) -> None:
        """Become ready. No pod is needed for that: the pools may have been scaled to zero."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_STORE_THREADS, "store"))
        threadpool_limits(1, "blas")  # its products here are tiny, and its idle threads would spin against the scan
        await self.fleet.start()
        if warm:
            await asyncio.to_thread(self._store.warm)
        watcher = ThreadPoolExecutor(1, "probe")  # of its own, since a store that hangs takes up all the others
        self._watching = asyncio.create_task(self._watch(watcher, await self._probe(watcher, "starting")))

    async def _watch(self, thread: ThreadPoolExecutor, problem: str) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            problem = await self._probe(thread, problem)

    async def _probe(self, thread: ThreadPoolExecutor, before: str) -> str:
        """Readiness follows the store. Returns what is wrong with that, if anything."""
        problem = ""
        try:
            await asyncio.get_running_loop().run_in_executor(thread, self._store.probe)
        except PagelensError as error:
            problem = str(error)
        if problem != before:
            await self.server.set_ready(not problem)
            if problem:
                log.error("not ready: %s", problem)
        return problem

    def export_metrics(self) -> None:
        REGISTRY.register(self.fleet)
        REGISTRY.register(metrics.Collections(self._store))
        metrics.FREE_DISK.set_function(lambda: shutil.disk_usage(self._store.spool).free)
        metrics.DISK.set_function(lambda: shutil.disk_usage(self._store.spool).total)

    async def stop(self, drain_seconds: float) -> None:
        if self._watching:
            self._watching.cancel()
        await self.server.drain(drain_seconds)
        await self._sites.aclose()
        await self.fleet.close()
        self._workers.close()
        self._searcher.close()
        self._store.close()
