"""Bytes, speed and nDCG for each way of storing vectors, on real ColBERTv2 vectors, through the gRPC client.

python -m benchmarks.layouts DATA
"""

import sys
from itertools import islice
from pathlib import Path
from statistics import fmean, median

from benchmarks.corpora import Real
from benchmarks.measuring import load, machine, numbers, row, timed
from pagelens import Client, Hit
from pagelens.evaluation import Question, measure
from tests.support.processes import Servers

if __name__ == "__main__":
    corpus = Real(Path(sys.argv[1]))
    reports, scifact = corpus.sets
    pages, names = list(islice(corpus.pages(), len(reports.pages), None)), list(scifact.pages)
    queries = corpus.embed([question.text for question in scifact.questions])
    questions = [Question("", None, frozenset((name, None) for name in one.relevant)) for one in scifact.questions]
    print(f"{machine()}; SciFact, {len(pages):,} pages of {fmean(map(len, pages)):.0f} vectors")
    row("storage", "pool", "bytes a page", "p50 ms", "exact p50 ms", "nDCG@10")
    with Servers() as servers:
        address = servers.gateway([]).ready().address
        for storage, pool in (("int8", 1), ("int8", 2), ("int8", 3), ("bits", 1), ("bits", 2)):
            with Client(address, collection=f"{storage}-{pool}", storage=storage, pool=pool) as lens:
                load(lens, pages)
                lens.optimize()
                exact, _ = timed(lambda query: lens.search(vectors=query, exact=True), queries[:50])
                times, found = timed(lambda query: numbers(lens.search(vectors=query)), queries)
                (size,) = (one.vector_bytes for one in lens.collections() if one.name == f"{storage}-{pool}")
            ranked = ([Hit(names[number], 1, 0, "", {}) for number in hits] for hits in found)
            ndcg = fmean(measure(*pair)["ndcg@10"] for pair in zip(questions, ranked, strict=True))
            row(storage, pool, size / len(pages), median(times), median(exact), f"{ndcg:.3f}")
