"""A gateway's parts, put together and taken apart in order."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import REGISTRY
from threadpoolctl import threadpool_limits

from pagelens_gateway import metrics
from pagelens_gateway.documents.workers import Workers
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import Store
from pagelens_gateway.ingest import Ingest
from pagelens_gateway.keys import Keyring
from pagelens_gateway.search import Searcher
from pagelens_gateway.service import GatewayService
from pagelens_proto.serving.server import Server
from pagelens_proto.v1 import gateway_pb2

# Writes wait on the disk and on each other in these, and reads must still find one free.
_STORE_THREADS = 64


class Gateway:
    def __init__(self, store: Store, fleet: Fleet, keyring: Keyring, threads: int) -> None:
        self._store, self.fleet = store, fleet
        self._workers, self._searcher = Workers(threads), Searcher(store, fleet, threads)
        service = GatewayService(store, fleet, keyring, Ingest(store, fleet, self._workers), self._searcher)
        self.server = Server(gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"], service)

    async def start(self, warm: bool = True) -> None:
        """Become ready. No pod is needed for that: the pools may have been scaled to zero."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_STORE_THREADS, "store"))
        threadpool_limits(1, "blas")  # its products here are tiny, and its idle threads would spin against the scan
        await self.fleet.start()
        if warm:
            await asyncio.to_thread(self._store.warm)
        await self.server.set_ready()

    def export_metrics(self) -> None:
        REGISTRY.register(self.fleet)
        REGISTRY.register(metrics.Collections(self._store))
        metrics.FREE_DISK.set_function(lambda: shutil.disk_usage(self._store.spool).free)
        metrics.DISK.set_function(lambda: shutil.disk_usage(self._store.spool).total)

    async def stop(self, drain_seconds: float) -> None:
        await self.server.drain(drain_seconds)
        await self.fleet.close()
        self._workers.close()
        self._searcher.close()
        self._store.close()
