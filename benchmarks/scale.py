"""Default search against our own exact scan, from a thousand pages to a million, through the gRPC client.

python -m benchmarks.scale [PAGES...] [--seed N] [--limit MB]

Synthetic pages of 755 vectors, stored as sign bits: a million take 12 GB, where int8 would take 100. They are written
through the store directly, and kept in the cache. The cold figure needs Linux.

--limit searches from a cold start in a cgroup of that much memory, page cache included, and then ingests in one.
"""

import argparse
import os
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.corpora import REPORTED_SEED, Synthetic
from benchmarks.measuring import Peak, load, machine, memory_limit, numbers, recall, row, timed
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
from tests.support.processes import PAGELENS, Servers

_DOCUMENT_PAGES = 100
_corpus = cache(lambda seed: Synthetic(0, seed))


def _encoded(seed: int, first: int) -> list[Encoded]:
    return [encode(_corpus(seed).page(number), bits=True) for number in range(first, first + _DOCUMENT_PAGES)]


def write(folder: Path, pages: int, seed: int) -> None:
    """Goes on where it was stopped."""
    folder.mkdir(parents=True, exist_ok=True)
    files = Files(folder, SEGMENT_BYTES)
    with files.catalog.reading() as db:
        firsts = range(int(db.value("SELECT total(pages) FROM collections")), pages, _DOCUMENT_PAGES)
    with closing(files.catalog), ProcessPoolExecutor(usable_cores()) as makers:
        ahead = deque(makers.submit(_encoded, seed, first) for first in firsts[:16])
        for index, first in enumerate(firsts):
            ahead.extend(makers.submit(_encoded, seed, later) for later in firsts[index + 16 : index + 17])
            staged = [Stored(Page(number, None), one) for number, one in enumerate(ahead.popleft().result(), 1)]
            target = gateway_pb2.Target(collection="default", document=str(first))
            write = writer.Write(target, Binding(128, bits=True), EVERYTHING, None)
            writer.commit(files, write, None, staged, Summary(len(staged), len(staged) * Synthetic.ROWS), None)


def evict(folder: Path) -> None:
    os.sync()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def prepare(pages: int, seed: int) -> tuple[Path, float]:
    """The data folder, and the seconds that it took to train it, unless an earlier run did."""
    write(folder := CACHE / f"scale-{pages}-{seed}", pages, seed)
    with Servers() as servers, Client(servers.gateway([], data=folder).ready().address) as lens:
        began = time.perf_counter()
        lens.optimize()
        return folder, time.perf_counter() - began


@contextmanager
def started_cold(folder: Path, prefix: Sequence[str] = ()) -> Iterator[tuple[Client, Peak, float]]:
    """A gateway's client, its memory, and the seconds until it was ready."""
    evict(folder)
    with Servers() as servers:
        began = time.perf_counter()
        gateway = servers.start([*prefix, *PAGELENS, "gateway", "--data", folder]).ready()
        opened = time.perf_counter() - began
        with Client(gateway.address, timeout=None) as lens, Peak(gateway.process.pid) as memory:
            yield lens, memory, opened


def measure(pages: int, seed: int) -> None:
    (folder, built), queries = prepare(pages, seed), Synthetic(pages, seed).queries(220)
    with started_cold(folder) as (lens, memory, opened):
        cold, _ = timed(lambda query: lens.search(vectors=query), queries[200:], warm=False)
        checked = queries[: max(50, min(200, 5_000_000 // pages))]
        exact, true = timed(lambda query: numbers(lens.search(vectors=query, exact=True)), checked)
        times, hits = timed(lambda query: numbers(lens.search(vectors=query)), queries[:200])
        some = [str(first) for first in range(0, pages, 10 * _DOCUMENT_PAGES)]
        tenth, _ = timed(lambda query: lens.search(vectors=query, documents=some), queries[:40])
    p50, p99 = map(float, np.quantile(times, [0.5, 0.99]))
    speeds = p50, p99, median(tenth), f"{cold[0]:,.0f}, {median(cold):,.0f}", median(exact)
    found = f"{recall(hits, true):.3f} of {len(true)}"
    row(f"{pages:,}", *speeds, f"{median(exact) / p50:.1f}x", found, memory.megabytes, opened, built)


def measure_limited(pages: int, seed: int, megabytes: int) -> None:
    (folder, _), queries = prepare(pages, seed), Synthetic(pages, seed).queries(50)
    answers = []
    with memory_limit(megabytes) as prefix:
        for name, limit in (("none", ()), (f"{megabytes:,} MB", prefix)):
            with started_cold(folder, limit) as (lens, memory, opened):
                times, hits = timed(lambda query: numbers(lens.search(vectors=query)), queries, warm=False)
            answers.append(hits)
            speeds = opened, times[0], median(times), max(times[1:])
            row(f"{pages:,}", _megabytes(folder), name, *speeds, f"{recall(hits, answers[0]):.3f}", memory.megabytes)


def ingest_limited(seed: int, megabytes: int) -> None:
    """Twice the limit in int8, through the client."""
    corpus = Synthetic(2 * megabytes * 10, seed)
    with tempfile.TemporaryDirectory() as folder, memory_limit(megabytes) as prefix:
        with started_cold(Path(folder), prefix) as (lens, memory, _):
            began = time.perf_counter()
            load(lens, corpus.pages())
            fifths = ", ".join(f"{some.max():.0f}" for some in np.array_split(memory.samples, 5))
            lens.optimize()
            took = time.perf_counter() - began
        print(f"ingest under the limit: {corpus.name}, {_megabytes(Path(folder)):,.0f} MB on disk, in {took:.0f} s")
        print(f"most MB beyond the page cache, by fifths: {fifths}; to the end of training: {memory.megabytes:.0f}")


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pages", type=int, nargs="*", default=[1000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=REPORTED_SEED)
    parser.add_argument("--limit", type=int, metavar="MB")
    arguments = parser.parse_args()
    print(machine(), _corpus(arguments.seed).statistics(), sep="; ")
    if arguments.limit:
        row("pages", "MB on disk", "limit", "ready s", "first ms", "p50 of 50", "worst later", "same hits", "MB")
        for size in arguments.pages:
            measure_limited(size, arguments.seed, arguments.limit)
        ingest_limited(arguments.seed, arguments.limit)
    else:
        speeds = "p50 ms", "p99", "a tenth of them", "cold: first, p50 of 20", "exact p50", "gain"
        row("pages", *speeds, "recall@10", "MB", "ready s", "trained s")
        for size in arguments.pages:
            measure(size, arguments.seed)
