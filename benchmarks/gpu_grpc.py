"""Timings through gRPC, against an embedder in a process of its own, on loopback."""

import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from PIL import Image

from benchmarks.gpu_model import QUERY, Timing, durations
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import from_message
from pagelens_proto.v1 import common_pb2, embedder_pb2, embedder_pb2_grpc
from pagelens_proto.vectors import Floats, unpack

_START_SECONDS = 240
_CALL_SECONDS = 120


@contextmanager
def _embedder(name: str, device: str, path: str) -> Iterator[tuple[Any, common_pb2.Model]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--listen", address, "--model", name, "--device", device, "--path", path, "--log-level", "warning"]
    with (
        subprocess.Popen([sys.executable, "-m", "pagelens_embedder", *flags]) as server,
        Credentials().dial(grpc, address) as channel,
    ):
        try:
            stub = embedder_pb2_grpc.EmbedderServiceStub(channel)
            yield stub, _describe_when_ready(stub, server)
        finally:
            server.kill()


def _describe_when_ready(stub: Any, server: subprocess.Popen[bytes]) -> common_pb2.Model:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return stub.Describe(embedder_pb2.DescribeRequest(), timeout=5).model
        except grpc.RpcError:
            time.sleep(0.2)
    raise SystemExit("the embedder did not become ready; its log is above")


def time_server(name: str, device: str, path: str, pages: list[Image.Image], seconds: float) -> Timing:
    """Pages travel as raw pixels, as the gateway sends them, from enough callers to keep two batches waiting."""
    with _embedder(name, device, path) as (stub, info):

        def embed(one: common_pb2.Input) -> Floats:
            (result,) = stub.Embed(embedder_pb2.EmbedderServiceEmbedRequest(inputs=[one]), _CALL_SECONDS).results
            if result.HasField("error"):
                raise from_message(result.error)
            return unpack(result.embedding.vectors)

        pixels = (common_pb2.Pixels(width=page.width, height=page.height, rgb=page.tobytes()) for page in pages)
        inputs = [common_pb2.Input(pixels=one) for one in pixels]
        vectors = embed(inputs[0])
        callers = 3 * max(1, info.batch_tokens // len(vectors))

        def call_until(deadline: float) -> int:
            done = 0
            while not done or time.perf_counter() < deadline:
                embed(inputs[done % len(inputs)])
                done += 1
            return done

        with ThreadPoolExecutor(callers) as pool:
            for span in (seconds / 4, 2 * seconds):  # The first is a warm-up. Filling and draining are on the clock.
                began = time.perf_counter()
                rate = sum(pool.map(call_until, [began + span] * callers)) / (time.perf_counter() - began)
        query = common_pb2.Input(text=QUERY, query=True)
        latency = statistics.median(durations(lambda: embed(query), seconds / 2))
        return Timing(f"{info.runtime}, {callers} callers", rate, latency, vectors)
