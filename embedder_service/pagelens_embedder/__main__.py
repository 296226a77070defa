"""`pagelens embedder`."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer
import uvloop

from pagelens_embedder import canary, loading
from pagelens_embedder.model import CodePath, Model
from pagelens_embedder.server import Embedder
from pagelens_proto import limits
from pagelens_proto.cores import usable_cores
from pagelens_proto.errors import SetupError
from pagelens_proto.serving import options
from pagelens_proto.serving.calls import listed_keys
from pagelens_proto.serving.insight import observed
from pagelens_proto.serving.server import Listener


def main(
    listen: options.Listen = "127.0.0.1:50052",
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FOLDER",
            help="A hub name, NAME@REVISION or a folder. Default: ColQwen2.5 on CUDA, otherwise ColBERTv2.",
        ),
    ] = None,
    device: Annotated[options.Device, typer.Option(help="auto is cuda if there is one.")] = options.Device.auto,
    path: Annotated[CodePath, typer.Option(help="ColQwen2.5's code path. auto is tuned on CUDA.")] = "auto",
    check: Annotated[bool, typer.Option("--check", help="Fetch, load and prove the model, then exit.")] = False,
    queue_inputs: Annotated[int, typer.Option(min=1, help="Inputs that may wait, a lane.")] = limits.REQUEST_INPUTS,
    threads: options.Threads = None,
    drain_seconds: options.DrainSeconds = 25,
    api_key: options.ApiKey = None,
    no_auth: options.NoAuth = False,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_client_ca: options.TlsClientCa = None,
    health: options.Health = None,
    http: options.Http = None,
    otlp: options.Otlp = None,
    log_level: options.Level = options.LogLevel.info,
    attached: options.Attached = False,
) -> None:
    """Serve one model over gRPC."""
    threads = threads or usable_cores()
    load = partial(loading.load, model, device.value, threads, path)
    if check:
        _check(load)
        return
    listener = Listener(listen, listed_keys(api_key), no_auth, tls_cert, tls_key, tls_client_ca)

    async def serve() -> None:
        embedder = Embedder(load, threads, queue_inputs)
        stopping = embedder.server.stopping
        embedder.server.stop_on_signals()
        if attached:  # the gateway holds the other end, so this ends with it, however it ends
            asyncio.get_running_loop().add_reader(sys.stdin, stopping.set)
        starting = asyncio.create_task(embedder.start(listener, health))
        await asyncio.wait([starting, asyncio.create_task(stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
        if starting.done():
            starting.result()
            if attached:
                print("ready", flush=True)
            await embedder.serve(drain_seconds)

    with observed("embedder", log_level, http, otlp):
        uvloop.run(serve())


def _check(load: Callable[[], Model[Any]]) -> None:
    model = load()
    info = model.info
    print(f"{info.name} on {info.device} ({info.runtime}), fingerprint {info.fingerprint}")
    if info.fallback:
        print(f"not on the fastest path: {info.fallback}")
    print("the weights and the canary passed")
    ranked = canary.rank(model)
    for query, first in ranked:
        print(f"{'ranks first' if first else 'MISSED     '}  {query}")
    if not all(first for _, first in ranked):
        raise SetupError("a query did not find its own page; check that this is a trained retrieval checkpoint")


if __name__ == "__main__":
    options.run_server(main, "embedder")
