"""Embedders that the gateway starts for itself, one for each model that is asked for."""

import asyncio
import hashlib
import os
import sys
from asyncio.subprocess import PIPE, Process
from importlib.util import find_spec
from pathlib import Path

from pagelens_proto.errors import SetupError

# The gateway's other settings, such as its ports and keys, are not the embedder's.
_SHARED_SETTINGS = ("PAGELENS_LOG_LEVEL", "PAGELENS_OTLP")


class LocalEmbedders:
    def __init__(self, sockets: Path, device: str, threads: int | None = None) -> None:
        self._sockets, self._device, self._threads = sockets, device, threads
        self._starts: dict[str, asyncio.Task[str]] = {}  # by model; "" is the machine's default
        self._processes: dict[str, Process] = {}

    def address(self, model: str) -> str:
        """The same across restarts, so that an input that crashes the embedder can be blamed."""
        return f"unix:{self._sockets / hashlib.sha256(model.encode()).hexdigest()[:12]}"

    def exited(self) -> list[str]:
        """Forget the embedders that were ready and have died. Returns their models."""
        ready = [model for model, start in self._starts.items() if start.done() and not start.exception()]
        dead = [model for model in ready if self._processes[model].returncode is not None]
        for model in dead:
            del self._starts[model]
        return dead

    async def ensure(self, model: str) -> str:
        """The address of a ready embedder. A start that failed is tried again by the next caller."""
        start = self._starts.get(model)
        if start is None or (start.done() and start.exception()):
            start = self._starts[model] = asyncio.create_task(self._start(model))
        return await asyncio.shield(start)

    async def close(self) -> None:
        for start in self._starts.values():
            start.cancel()
        for process in self._processes.values():
            if process.returncode is None:
                process.kill()  # it holds nothing, and nobody waits for it
            await process.wait()

    async def _start(self, model: str) -> str:
        if find_spec("tokenizers") is None:
            raise SetupError('a model here needs the local extra: in the checkout, run pip install ".[local]"')
        address = self.address(model)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PAGELENS_") or k in _SHARED_SETTINGS}
        arguments = [
            "--attached",
            f"--listen={address}",
            f"--device={self._device}",
            *[f"--threads={self._threads}"] * bool(self._threads),
            *[f"--model={model}"] * bool(model),
        ]
        process = self._processes[model] = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "pagelens_embedder", *arguments),
            stdin=PIPE,
            stdout=PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the gateway, which drains first
        )
        assert process.stdout
        last = ""
        async for line in process.stdout:  # a model's libraries may print too
            if (last := line.decode(errors="replace").strip()) == "ready":
                return address
        status = await process.wait()
        said = last if status == 1 else ""
        raise SetupError(said or f"the embedder exited with status {status}; see the gateway's log")
