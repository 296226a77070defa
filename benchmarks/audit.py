"""Corpora made to defeat the shortlist, and what the gateway does about them with no operator.

python -m benchmarks.audit

Each round makes 20 searches, finds their true recall by exact search, and rests for a second.
"""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.corpora import Synthetic, unit
from benchmarks.measuring import load, machine, numbers, recall, row, timed
from pagelens import Client
from pagelens_proto.vectors import Floats
from tests.support.processes import Servers

PAGES, ROUNDS = 5000, 12
Case = tuple[str, list[Floats], list[Floats]]  # pages added after training, and queries for them


def cases() -> Iterator[Case]:
    rng, corpus = np.random.default_rng(3), Synthetic(PAGES)

    def near(vectors: Floats, distance: float) -> Floats:
        return unit(vectors + distance * unit(rng.standard_normal(vectors.shape, np.float32)))

    form = corpus.page(0)
    copies = [near(form, 0.15) for _ in range(1500)]
    yield "near-duplicates", copies, [near(copies[n][rng.integers(755, size=32)], 0.5) for n in range(20 * ROUNDS)]

    other = Synthetic(500, seed=3)
    yield "a new topic", list(other.pages()), other.queries(20 * ROUNDS)

    # The hardest: ordinary pages, but for a few vectors unlike any centroid, which most of the query asks about.
    words = unit(rng.standard_normal((12, 8, 128), np.float32))
    hosts = [np.vstack([corpus.page(PAGES + n)[:-8], near(words[n % 12], 0.5)]) for n in range(240)]
    asked = [
        np.vstack([near(words[n % 12].repeat(3, axis=0), 0.5), form[rng.integers(755, size=12)]])
        for n in range(20 * ROUNDS)
    ]
    yield "a new topic within old pages, behind near-duplicates", hosts + copies, asked


if __name__ == "__main__":
    print(f"{machine()}; {PAGES:,} synthetic pages, and then each case's")
    row("case", "seconds", "true recall@10", "audited recall", "caution", "p50 ms")
    base = list(Synthetic(PAGES).pages())
    for name, pages, queries in cases():
        with Servers() as servers, Client(servers.gateway([]).ready().address) as lens:
            load(lens, base)
            lens.optimize()
            load(lens, pages, first=PAGES)
            time.sleep(0.5)
            began = time.perf_counter()
            for start in range(0, len(queries), 20):
                some = queries[start : start + 20]
                times, hits = timed(lambda query: numbers(lens.search(vectors=query)), some)
                true = [numbers(lens.search(vectors=query, exact=True)) for query in some]
                time.sleep(1)
                (seen,) = lens.collections()
                row(
                    name,
                    round(time.perf_counter() - began),
                    f"{recall(hits, true):.3f}",
                    seen.recall,
                    seen.caution,
                    median(times),
                )
