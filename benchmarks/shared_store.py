"""The shared store on Qdrant Edge, which is Qdrant's engine for one shard, and SeaweedFS.

python -m benchmarks.shared_store search [--data DATA | --pages N]     against a plain float32 multivector collection
python -m benchmarks.shared_store move --data DATA                     the reports there and back; run `quality` first

Our searches go through the store and gRPC to a Python front for Edge, which a server does without. The plain collection
is called in-process.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import numpy as np
import qdrant_edge as edge

from benchmarks import scorers, text_data
from benchmarks.corpora import Corpus, Real, Synthetic
from benchmarks.measuring import DOCUMENT_PAGES, machine, recall, row, timed
from benchmarks.scorers import Flat, Search
from pagelens import Client
from pagelens_gateway.index import store as stores
from pagelens_proto.cores import usable_cores
from pagelens_proto.vectors import Floats
from tests.support.processes import Servers
from tests.support.qdrant import Server
from tests.support.qdrant_edge import Edge
from tests.support.shared_stores import AWS, Place, SeaweedFS
from tests.support.stores import ALL, put


def plain(pages: Sequence[Floats], folder: Path) -> Search:
    """With no graph, as Qdrant advises for multivectors, and a segment for each core."""
    multivector, no_graph = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim), edge.HnswIndexConfig(0, 100, 10)
    vectors = edge.EdgeVectorParams(128, edge.Distance.Dot, multivector_config=multivector, hnsw_config=no_graph)
    kilobytes = sum(page.nbytes for page in pages) // 1024 // usable_cores()
    segments = edge.EdgeOptimizersConfig(
        default_segment_number=usable_cores(), max_segment_size=kilobytes, indexing_threshold=1
    )
    folder.mkdir()
    shard = edge.EdgeShard.create(str(folder), edge.EdgeConfig(vectors, optimizers=segments, wal_enabled=False))
    for number, page in enumerate(pages):
        shard.update(edge.UpdateOperation.upsert_points([edge.Point(number, page.tolist())]))
    shard.optimize()
    return lambda query: [
        int(point.id) for point in shard.query(edge.QueryRequest(10, query=edge.Query.Nearest(query.tolist())))
    ]


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def search(corpus: Corpus, rows: int, place: Place, folder: Path) -> None:
    flat, queries = Flat.of(corpus.pages(), rows), corpus.queries(100)
    pages, true = flat.pages, scorers.true_hits(flat, queries)
    print(f"{machine()}; {corpus.name}, {len(flat.vectors):,} vectors")
    with closing(place.open(folder / "gateway")) as store:
        began = time.perf_counter()
        for first in range(0, len(pages), DOCUMENT_PAGES):
            some = pages[first : first + DOCUMENT_PAGES]
            put(store, str(first), some, binding=stores.Binding(128, "model", "model"), texts=[""] * len(some))
        store.optimize("c")
        print(f"written at {len(pages) / (time.perf_counter() - began):.0f} pages/s")

        def ours(exact: bool) -> Search:
            return lambda query: [
                int(one.document) + one.page - 1 for one in store.search(stores.Search(ALL, 10, query, exact=exact))
            ]

        engines = {"prefetch": ours(False), "exact": ours(True), "plain float32": plain(pages, folder / "plain")}
        row("collection", "p50 ms", "p99", "recall@10", "queries")
        for name, engine in engines.items():
            times, hits = timed(engine, queries if name == "prefetch" else queries[:30])
            row(name, median(times), float(np.quantile(times, 0.99)), f"{recall(hits, true):.3f}", len(times))
    print(f"on disk: {megabytes(folder / 'qdrant'):.0f} MB, and plain {megabytes(folder / 'plain'):.0f} MB")


def move(data: Path, place: Place, folder: Path) -> None:
    shutil.copytree(text_data.CACHE / "product-reports" / "data", folder / "from", ignore=shutil.ignore_patterns("run"))
    questions = [question.text for question in text_data.reports(data).questions]
    with Servers() as servers:
        pods = [servers.embedder().ready()]
        gateways = [servers.gateway(pods, data=folder / "from"), servers.gateway(pods, *place.flags)]
        first, shared, back = (
            servers.enter_context(Client(one.ready().address)) for one in (*gateways, servers.gateway(pods))
        )
        for number, one in enumerate(first.documents()):
            first.update(one.document, metadata={"number": number}, readers=[f"group{number % 3}"])

        def state(lens: Client) -> tuple[object, list[list[list[tuple[str, int]]]]]:
            hits = [[lens.search(text, k=5, mode=mode) for text in questions] for mode in ("maxsim", "hybrid")]
            places = [[[(hit.document, hit.page) for hit in some] for some in mode] for mode in hits]
            return [vars(one) | {"version": 0} for one in lens.documents()], places

        documents, expected = state(first)
        print(f"{machine()}; {first.collections()[0].pages:,} pages, {len(questions)} questions")
        row("to", "s", "again, s", "same documents", "maxsim: same first hit", "top 5", "hybrid: first", "top 5")
        for name, source, target in (("Qdrant", first, shared), ("a data folder", shared, back)):
            (seconds, again), _ = timed(lambda _, source=source, target=target: source.move(target), [0, 0], False)
            target.optimize()
            listed, found = state(target)
            same = [
                f"{recall([hits[:k] for hits in ours], [hits[:k] for hits in theirs]):.3f}"
                for ours, theirs in zip(found, expected, strict=True)
                for k in (1, 5)
            ]
            row(name, seconds / 1000, again / 1000, listed == documents, *same)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["search", "move"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--pages", type=int, default=5000)
    parser.add_argument("--tuning", action="store_true", help="use the questions that settings were chosen on")
    arguments = parser.parse_args()
    os.environ.update(AWS)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = stack.enter_context(closing(SeaweedFS(folder))).ready()
        stack.callback((qdrant := Server(stack.enter_context(closing(Edge(folder / "qdrant"))))).stop)
        place = Place(f"http://{qdrant.address}", s3)
        if arguments.part == "move":
            move(arguments.data, place, folder)
        else:
            corpus = Real(arguments.data, arguments.tuning) if arguments.data else Synthetic(arguments.pages)
            search(corpus, arguments.pages * Synthetic.ROWS, place, folder)
