"""Default search against our own exact scan, from a thousand pages to a million, through the gRPC client.

python -m benchmarks.scale [PAGES...]

Synthetic pages of 755 vectors, stored as sign bits: a million take 12 GB, where int8 would take 100. They are written
through the store directly, and kept in the cache. The cold figure needs Linux.
"""

import os
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.corpora import Synthetic
from benchmarks.measuring import Peak, machine, numbers, recall, row, timed
from benchmarks.text_data import CACHE
from pagelens import Client
from pagelens_gateway.index.drafts import Summary
from pagelens_gateway.index.encoding import Encoded, encode
from pagelens_gateway.index.local import writer
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.store import SEGMENT_BYTES
from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.store import EVERYTHING, Binding
from pagelens_proto.cores import usable_cores
from pagelens_proto.v1 import gateway_pb2
from tests.support.processes import Servers

_DOCUMENT_PAGES = 100
_corpus = cache(lambda: Synthetic(0))


def _encoded(first: int) -> list[Encoded]:
    return [encode(_corpus().page(number), bits=True) for number in range(first, first + _DOCUMENT_PAGES)]


def write(folder: Path, pages: int) -> None:
    """Goes on where it was stopped."""
    folder.mkdir(parents=True, exist_ok=True)
    files = Files(folder, SEGMENT_BYTES)
    with files.catalog.reading() as db:
        firsts = range(int(db.value("SELECT total(pages) FROM collections")), pages, _DOCUMENT_PAGES)
    with closing(files.catalog), ProcessPoolExecutor(usable_cores()) as makers:
        ahead = deque(makers.submit(_encoded, first) for first in firsts[:16])
        for index, first in enumerate(firsts):
            ahead.extend(makers.submit(_encoded, later) for later in firsts[index + 16 : index + 17])
            staged = [Stored(Page(number, None), one) for number, one in enumerate(ahead.popleft().result(), 1)]
            target = gateway_pb2.Target(collection="default", document=str(first))
            write = writer.Write(target, Binding(128, bits=True), EVERYTHING, None)
            writer.commit(files, write, None, staged, Summary(len(staged), len(staged) * Synthetic.ROWS), None)


def evict(folder: Path) -> None:
    os.sync()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(pages: int) -> None:
    write(folder := CACHE / f"scale-{pages}", pages)
    queries = Synthetic(pages).queries(200)
    with Servers() as servers, Client(servers.gateway([], data=folder).ready().address) as lens:
        began = time.perf_counter()
        lens.optimize()
        built = time.perf_counter() - began
    evict(folder)
    with Servers() as servers:
        began = time.perf_counter()
        gateway = servers.gateway([], data=folder).ready()
        opened = time.perf_counter() - began
        with Client(gateway.address, timeout=None) as lens, Peak(gateway.process.pid) as memory:
            cold, _ = timed(lambda query: lens.search(vectors=query), Synthetic(pages).queries(220)[200:], warm=False)
            checked = queries[: max(30, min(200, 10_000_000 // pages))]
            exact, true = timed(lambda query: numbers(lens.search(vectors=query, exact=True)), checked)
            times, hits = timed(lambda query: numbers(lens.search(vectors=query)), queries)
            some = [str(first) for first in range(0, pages, 10 * _DOCUMENT_PAGES)]
            tenth, _ = timed(lambda query: lens.search(vectors=query, documents=some), queries[:40])
    p50, p99 = map(float, np.quantile(times, [0.5, 0.99]))
    found = f"{recall(hits, true):.3f} of {len(true)}"
    speeds = (
        p50,
        p99,
        median(tenth),
        f"{cold[0]:,.0f}, {median(cold):,.0f}",
        median(exact),
        f"{median(exact) / p50:.1f}x",
    )
    row(f"{pages:,}", *speeds, found, memory.megabytes, opened, built)


if __name__ == "__main__":
    print(machine(), Synthetic(0).statistics(), sep="; ")
    row(
        "pages",
        "p50 ms",
        "p99",
        "a tenth of them",
        "cold: first, p50 of 20",
        "exact p50",
        "gain",
        "recall@10",
        "MB",
        "ready s",
        "trained s",
    )
    for size in map(int, sys.argv[1:] or (1000, 10_000, 100_000, 1_000_000)):
        measure(size)
