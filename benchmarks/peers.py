"""Default search through the gRPC client, against other engines in this process, over a sweep of their settings.

python -m benchmarks.peers [--data DATA | --pages N] [--only NAME...] [--keep FILE] [--plot FILE]

--keep holds the true hits and each engine's latest points, so that the peers can be run a few at a time and plotted
together. Every run measures pagelens again, and prints ratios only of what it ran.

Needs lancedb, qdrant-edge-py, fast-plaid and matplotlib, which pin another torch: install them in an environment of
their own, with `.[local]`, numkong, maxsim-cpu and psutil.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks import engines, scorers
from benchmarks.corpora import Corpus, Real, Synthetic
from benchmarks.measuring import Peak, load, machine, numbers, recall, row, timed
from benchmarks.scorers import Flat, Search
from pagelens import Client
from pagelens_proto.vectors import Floats
from tests.support.processes import Servers

PEERS: dict[str, Callable[[Flat, Path], dict[str, Search]]] = {
    "NumPy": lambda flat, _: {"blocks of 16": scorers.numpy_settings(flat)["blocks of 16, pages first"]},
    "maxsim-cpu": lambda flat, _: scorers.maxsim_cpu_settings(flat),
    "NumKong": lambda flat, _: {"bf16": scorers.numkong_settings(flat, ["bf16"])["bf16, threads"]},
    "LanceDB": engines.lancedb_index,
    "Qdrant": engines.qdrant_index,
    "fast-plaid": engines.fast_plaid_index,
    "fast-plaid-8bit": partial(engines.fast_plaid_index, bits=8),
}
_SECONDS = 3  # for each setting, but never fewer than _LEAST queries
_LEAST = 10


@dataclass
class Point:
    engine: str
    setting: str
    p50: float
    rate: float
    recall: float


def measure(engine: str, setting: str, search: Search, queries: Sequence[Floats], true: list[list[int]]) -> Point:
    times, hits = timed(search, queries[:_LEAST])
    if more := queries[_LEAST : int(1000 * _SECONDS / mean(times))]:
        times, hits = (old + new for old, new in zip((times, hits), timed(search, more), strict=True))
    rate = 1000 / mean(times)
    if (found := recall(hits, true)) >= 0.99:  # a contender gets four callers at once too
        began, some = time.perf_counter(), queries[: len(times)]
        with ThreadPoolExecutor(4) as callers:
            list(callers.map(search, some))
        rate = max(rate, len(some) / (time.perf_counter() - began))
    row(engine, setting, median(times), rate, f"{found:.3f}", len(times))
    return Point(engine, setting, median(times), rate, found)


def compare(flat: Flat, only: Sequence[str], queries: Sequence[Floats], true: list[list[int]]) -> list[Point]:
    row("engine", "setting", "p50 ms", "queries/s", "recall@10", "queries")
    with Servers() as servers, Client((gateway := servers.gateway([]).ready()).address) as lens:
        with Peak(gateway.process.pid) as memory:
            began = time.perf_counter()
            load(lens, flat.pages)
            lens.optimize()
        builds = {"pagelens": f"{time.perf_counter() - began:.1f} s, at most {memory.megabytes:.0f} MB"}
        points = [
            measure("pagelens", "default", lambda query: numbers(lens.search(vectors=query)), queries, true),
            measure("pagelens", "exact", lambda query: numbers(lens.search(vectors=query, exact=True)), queries, true),
        ]
    for name in only:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            settings = PEERS[name](flat, Path(folder))
            builds[name] = f"{time.perf_counter() - began:.1f} s"
            points += [measure(name, setting, search, queries, true) for setting, search in settings.items()]
            del settings
    print("from vectors to a built index:", builds)
    if rivals := [point for point in points if point.engine != "pagelens" and point.recall >= 0.99]:
        quickest, most = min(rivals, key=lambda point: point.p50), max(rivals, key=lambda point: point.rate)
        print(f"at recall 0.99: {quickest.p50 / points[0].p50:.1f}x {quickest.engine} in p50", end=", ")
        print(f"{points[0].rate / most.rate:.1f}x {most.engine} in queries/s")
    return points


def run(corpus: Corpus, rows: int, only: Sequence[str], count: int, keep: Path | None) -> list[Point]:
    flat, queries = Flat.of(corpus.pages(), rows), corpus.queries(count)
    print(f"{machine()}; {(name := f'{corpus.name}, {len(flat.vectors):,} vectors, {len(queries)} queries')}")
    kept = json.loads(keep.read_text()) if keep and keep.exists() else {}
    if kept.get("name") != name:
        kept = {"name": name, "true": scorers.true_hits(flat, queries), "points": []}
    points = compare(flat, only, queries, kept["true"])
    points += [Point(**point) for point in kept["points"] if point["engine"] not in ("pagelens", *only)]
    if keep:
        keep.write_text(json.dumps(kept | {"points": list(map(asdict, points))}))
    return points


def plot(points: list[Point], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((7, 4), layout="constrained")).subplots()
    for engine in dict.fromkeys(point.engine for point in points):
        own = [point for point in points if point.engine == engine]
        style = {"marker": "*", "s": 140, "zorder": 3} if engine == "pagelens" else {"zorder": 2}
        axes.scatter([point.p50 for point in own], [point.recall for point in own], label=engine, **style)
    axes.axhline(0.99, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="p50 latency, ms", ylabel="recall@10 against float32", title=title)
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--pages", type=int, default=25_000)
    parser.add_argument("--diffuse", action="store_true")
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--only", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    corpus = Real(arguments.data) if arguments.data else Synthetic(arguments.pages, diffuse=arguments.diffuse)
    found = run(corpus, arguments.pages * Synthetic.ROWS, arguments.only, arguments.queries, arguments.keep)
    if arguments.plot:
        plot(found, corpus.name, arguments.plot)
