"""The dispatcher over simulated pods: real servers whose model sleeps 50 ms a page, with messages of real size.

python -m benchmarks.fleet [scaling] [saturation] [slow] [faults] [backfill] [overload] [--pdfs FOLDER]
"""

import argparse
import asyncio
import itertools
import random
import signal
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import psutil
import uvloop
from PIL import Image

from benchmarks.measuring import Peak, machine, row
from pagelens import AsyncClient
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import from_call
from pagelens_proto.v1 import common_pb2, gateway_pb2
from tests.support.fleets import passages, wrong
from tests.support.pod import image_embedding
from tests.support.processes import Server, Servers, serving
from tests.support.samples import encoded, noise

PAGE_MS, CALL_PAGES = 50, 8
PAGE = common_pb2.Input(pixels={"width": 672, "height": 868, "rgb": noise(0, (672, 868)).tobytes()})
# Both services number this field 1, so one serialised request suits either.
REQUEST = gateway_pb2.EmbedRequest(inputs=[PAGE] * CALL_PAGES).SerializeToString()


def fleet(servers: Servers, page_ms: Sequence[float], *flags: str) -> tuple[Server, list[Server]]:
    pods = [servers.pod(f"--page-ms={ms}", f"--query-ms={min(ms, 5)}") for ms in page_ms]
    return servers.gateway([pod.ready() for pod in pods], *flags).ready(), pods


def caller(address: str, service: str = "Gateway") -> Callable[..., Awaitable[Any]]:
    return Credentials().dial(grpc.aio, address).unary_unary(f"/pagelens.v1.{service}Service/Embed")


async def rate(call: Callable[[], Awaitable[Any]], callers: int, seconds: float = 8) -> float:
    """Pages a second from callers that each wait for their reply, counted after two seconds of warming up."""
    ends: list[float] = []

    async def keep_calling() -> None:
        while True:
            await call()
            ends.append(time.perf_counter())

    began, tasks = time.perf_counter(), [asyncio.create_task(keep_calling()) for _ in range(callers)]
    done, _ = await asyncio.wait(tasks, timeout=2 + seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in tasks:
        task.result() if task in done else task.cancel()
    counted = [end for end in ends if end > began + 2]
    return CALL_PAGES * float(np.polyfit(counted, np.arange(len(counted)), 1)[0])


async def scaling(_: Path) -> None:
    for count in (1, 2, 4, 8):
        with Servers() as servers:
            embed = caller(fleet(servers, [PAGE_MS] * count)[0].address)
            pages = await rate(lambda: embed(REQUEST), 2 + 2 * count)  # noqa: B023
            row(f"{count} pods", pages, "pages/s", f"{pages / count / (1000 / PAGE_MS):.1%} of capacity")


def cpu_seconds(server: Server, children: bool = False) -> float:
    process = psutil.Process(server.process.pid)
    return sum(sum(one.cpu_times()[:2]) for one in (process.children() if children else [process]))


async def saturation(pdfs: Path) -> None:
    """By the gateway's processor time, since the pods and the load share its cores here."""
    with Servers() as servers:
        gateway, _ = fleet(servers, [0, 0])
        embed, before = caller(gateway.address), cpu_seconds(gateway)
        for _ in range(20):
            await asyncio.gather(*(embed(REQUEST) for _ in range(6)))
        row("Embed", 20 * 6 * CALL_PAGES / (cpu_seconds(gateway) - before), "pages a core-second")
        async with AsyncClient(gateway.address) as lens:
            before = cpu_seconds(gateway)
            pages = sum(one.pages for one in (await lens.index(pdfs)).documents)
        own, readers = cpu_seconds(gateway) - before, cpu_seconds(gateway, children=True)
        row("PDF to commit", pages / (own + readers), f"pages a core-second; {pages / own:.0f} without the readers")


async def slow(_: Path) -> None:
    with Servers() as servers:
        gateway, pods = fleet(servers, [PAGE_MS] * 3 + [10 * PAGE_MS])
        direct = [caller(pod.address, "Embedder") for pod in pods]
        quarter = gateway_pb2.EmbedRequest(inputs=[PAGE] * (CALL_PAGES // 4)).SerializeToString()
        embed = caller(gateway.address)
        ours = await rate(lambda: embed(REQUEST), 10)
        await asyncio.sleep(1.5)
        fixed = await rate(lambda: asyncio.gather(*(call(quarter) for call in direct)), 2)
        row(
            "one of four 10x slower",
            ours,
            "pages/s",
            f"{ours / 62:.1%} of capacity",
            f"{ours / fixed:.1f}x round-robin",
        )


async def faults(_: Path) -> None:
    rng, done, queries = random.Random(0), Counter[str](), 0
    images = [
        noise(seed, (672, 868)).resize((84, 108)).resize((672, 868), Image.Resampling.NEAREST) for seed in range(50)
    ]
    texts, pictures = passages(5000), [encoded(image) for image in images]
    with Servers() as servers:
        gateway, pods = fleet(servers, [PAGE_MS] * 8)

        async def havoc(pod: Server) -> None:
            while True:
                await asyncio.sleep(rng.uniform(2, 12))
                done[fault := rng.choice(["killed", "frozen", "restarted", "malformed"])] += 1
                if fault in ("killed", "restarted"):
                    await asyncio.to_thread(pod.stop, signal.SIGKILL if fault == "killed" else signal.SIGTERM)
                    await asyncio.to_thread(pod.start().ready)
                else:
                    pod.send(signal.SIGSTOP if fault == "frozen" else signal.SIGUSR1)
                    await asyncio.sleep(rng.uniform(1, 8))
                    pod.send(signal.SIGCONT if fault == "frozen" else signal.SIGUSR1)

        async with AsyncClient(gateway.address, retry=False) as lens:
            troubles = [asyncio.create_task(havoc(pod)) for pod in pods[2:]]
            work = asyncio.create_task(lens.embed(x for pair in zip(texts, itertools.cycle(pictures)) for x in pair))
            while not work.done():
                assert not wrong([text := f"query {queries}"], [await lens.embed_query(text)])
                queries += 1
                await asyncio.sleep(0.05)
            for task in troubles:
                task.cancel()
        results, expected = work.result(), [image_embedding(image).vectors for image in images]
        bad = len(wrong(texts, results[::2])) + sum(
            not np.array_equal(*p) for p in zip(results[1::2], itertools.cycle(expected))
        )
        row(f"{len(results):,} inputs", f"{bad} wrong", f"{queries} queries, none failed", dict(done))


async def backfill(pdfs: Path) -> None:
    with Servers() as servers:
        gateway, _ = fleet(servers, [PAGE_MS] * 2)
        async with AsyncClient(gateway.address, retry=False) as lens, AsyncClient(gateway.address) as loader:
            await lens.index(min(pdfs.glob("*.pdf")))

            async def p99(going: Callable[[int], bool]) -> float:
                times: list[float] = []
                while going(len(times)):
                    began = time.perf_counter()
                    await lens.search("why did gross margin fall?")
                    times.append(1000 * (time.perf_counter() - began))
                    await asyncio.sleep(random.uniform(0, 0.02))
                return float(np.quantile(times, 0.99))

            idle, work = await p99(lambda count: count < 200), asyncio.create_task(loader.index(pdfs))
            row("search p99, ms", idle, "idle", await p99(lambda _: not work.done()), "in a backfill; a batch is 200")
            work.result()
            began = time.perf_counter()
            await asyncio.to_thread(gateway.stop, signal.SIGTERM)
            await asyncio.to_thread(gateway.start().ready)
            async with AsyncClient(gateway.address) as fresh:
                await fresh.search("why did gross margin fall?")
            row("from SIGTERM to the next answer", time.perf_counter() - began, "s")


async def overload(_: Path, seconds: int = 30) -> None:
    """Calls come at a fixed rate, whatever becomes of the earlier ones."""
    served, refusals, probes = list[float](), list[float](), list[bool]()
    with Servers() as servers:
        gateway, _ = fleet(servers, [PAGE_MS])
        embed, began = caller(gateway.address), time.perf_counter()

        async def call() -> None:
            sent = time.perf_counter()
            try:
                await embed(REQUEST)
                served.append(time.perf_counter())
            except grpc.RpcError as error:
                assert from_call(error).reason == "BUSY", error
                refusals.append(1000 * (time.perf_counter() - sent))

        async def probe() -> None:
            probes.append(await asyncio.to_thread(serving, gateway.address, "liveness"))

        tasks, calls = set(), 10 * 1000 // PAGE_MS // CALL_PAGES
        with Peak(gateway.process.pid) as memory:
            for number in range(seconds * calls):
                await asyncio.sleep(began + number / calls - time.perf_counter())
                tasks |= {asyncio.create_task(call()), *([asyncio.create_task(probe())] if number % calls == 0 else [])}
        for task in tasks:
            task.result() if task.done() else task.cancel()
        useful = CALL_PAGES * (len(served) - 1) / (served[-1] - served[0]) / (1000 / PAGE_MS)
        thirds = [f"{max(part):.0f}" for part in np.array_split(memory.samples, 3)]
        refused = f"{len(refusals)} refusals, p99 {np.quantile(refusals, 0.99):.0f} ms"
        row(
            "10x capacity",
            f"{useful:.1%} useful",
            refused,
            f"{sum(probes)} of {len(probes)} probes",
            f"MB by thirds {thirds}",
        )


if __name__ == "__main__":
    runs = {run.__name__: run for run in (scaling, saturation, slow, faults, backfill, overload)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", default=list(runs))
    parser.add_argument("--pdfs", type=Path, default=Path("examples/docs"))
    arguments = parser.parse_args()
    print(machine())

    async def main() -> None:
        for name in arguments.runs:
            await runs[name](arguments.pdfs)

    uvloop.run(main())
