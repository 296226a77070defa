"""An embedder's life: live at once, ready when its model is proved, drained on SIGTERM."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pagelens_embedder import metrics
from pagelens_embedder.model import Model
from pagelens_embedder.runner import Runner
from pagelens_embedder.service import EmbedderService
from pagelens_proto.serving.server import Listener, Server
from pagelens_proto.v1 import embedder_pb2

log = logging.getLogger("pagelens.embedder")


class Embedder:
    def __init__(self, load: Callable[[], Model[Any]], threads: int, queue_inputs: int) -> None:
        self._runner = Runner(load)
        self.service = EmbedderService(self._runner, threads, queue_inputs)
        self.server = Server(embedder_pb2.DESCRIPTOR.services_by_name["EmbedderService"], self.service)

    async def start(self, listener: Listener, health: str | None = None) -> str:
        address = await self.server.listen(listener)
        await self.server.listen_for_probes(health)
        model = await asyncio.wrap_future(self._runner.loaded)
        info = model.info
        log.info("serving %s on %s (%s)", info.name, info.device, info.runtime, extra={"fingerprint": info.fingerprint})
        if info.fallback:
            log.warning("not on the fastest path: %s", info.fallback)
        metrics.FALLBACK.set(bool(info.fallback))
        metrics.GPU_MEMORY.set_function(lambda: (model.device_load() or (0, 0))[0])
        metrics.GPU_USE.set_function(lambda: (model.device_load() or (0, 0))[1])
        await self.server.set_ready()
        return address

    async def serve(self, drain_seconds: float) -> None:
        """Keep liveness true to the device until told to stop, then drain."""
        while not self.server.stopping.is_set():
            await self.server.set_live(self._runner.alive)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.server.stopping.wait(), 0.25)
        await self.server.drain(drain_seconds)
        self._runner.close()
