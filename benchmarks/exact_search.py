"""Exact search through the gRPC client, against other scorers called in this process.

python -m benchmarks.exact_search [--data DATA] [--avx2]

With DATA (see text_model), on real vectors; without, on 10,000 synthetic pages. --avx2 holds every engine to AVX2.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from threadpoolctl import threadpool_info

from benchmarks import scorers
from benchmarks.corpora import Corpus, Real, Synthetic
from benchmarks.measuring import load, machine, numbers, recall, row, timed
from pagelens import Client
from pagelens_gateway.index.kernels.paths import PATH
from pagelens_proto.cores import usable_cores
from tests.support.processes import Servers

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "LIBXSMM_TARGET": "hsw",
}
_CHAINS = 12


@intrinsic
def _dot_steps(_: Any, count: Any) -> Any:
    """The kernel's dot-product step and nothing else, on independent chains of registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(32), PATH.lanes)
        seeds = [
            builder.insert_element(kind([n] * PATH.lanes), builder.trunc(values[0], kind.element), kind.element(0))
            for n in range(_CHAINS + 1)
        ]
        totals = [cgutils.alloca_once_value(builder, seed) for seed in seeds[1:]]
        with cgutils.for_range(builder, values[0]):
            for total in totals:
                so_far = builder.load(total)
                builder.store(PATH.step(builder, so_far, so_far, seeds[0]), total)
        result = seeds[0]
        for total in totals:
            result = builder.add(result, builder.load(total))
        return builder.extract_element(result, kind.element(0))

    return types.int32(types.int64), generate


def peak() -> float:
    """Multiply-adds a second, on all cores."""
    spin, steps, best = njit(nogil=True)(lambda count: _dot_steps(count)), 20_000_000, 0.0
    spin(1)
    with ThreadPoolExecutor(usable_cores()) as threads:
        for _ in range(10):
            began = time.perf_counter()
            list(threads.map(spin, [steps] * usable_cores()))
            best = max(best, usable_cores() * steps * _CHAINS * PATH.lanes * 4 / (time.perf_counter() - began))
    return best


def compare(corpus: Corpus, count: int, lengths: list[int]) -> None:
    flat = scorers.Flat.of(corpus.pages(), 10_000 * Synthetic.ROWS)
    with Servers() as servers, Client(servers.gateway([]).ready().address) as lens:
        load(lens, flat.pages)
        lens.put_vectors("0", flat.pages[:1], collection="one")
        lens.optimize()
        peers = {
            "NumPy": scorers.numpy_settings(flat),
            "maxsim-cpu": scorers.maxsim_cpu_settings(flat),
            "NumKong": scorers.numkong_settings(flat),
        }
        blas, limit = {one.get("architecture") for one in threadpool_info()} - {None}, peak()
        print(f"{machine()}; {lens.status().kernel}; BLAS {blas}; int8 peak {limit / 1e9:,.0f} G multiply-adds/s")
        print(f"{corpus.name}, {len(flat.vectors):,} vectors")
        row("tokens", "engine", "p50 ms", "recall@10", "pagelens is", "")
        for tokens in lengths:
            queries = corpus.queries(count if tokens == 32 else count // 4, tokens)
            true = scorers.true_hits(flat, queries)
            times, hits = timed(lambda query: numbers(lens.search(vectors=query, exact=True)), queries)
            ours = median(times)
            share = flat.vectors.size * tokens / ours * 1000 / limit
            row(tokens, "pagelens", ours, f"{recall(hits, true):.3f}", "", f"{share:.0%} of peak")
            for name, settings in peers.items():
                if name == "maxsim-cpu" and tokens > 32:  # it takes seconds, and its scores are wrong
                    continue
                best = min(settings, key=lambda setting: min(timed(settings[setting], queries[:1])[0]))
                times, hits = timed(settings[best], queries[: max(3, len(queries) // 6)])
                row(tokens, name, median(times), f"{recall(hits, true):.3f}", f"{median(times) / ours:.1f}x", best)
        one = [np.ascontiguousarray(flat.vectors[:32])] * 2000
        print(f"one page: {median(timed(lambda query: lens.search(vectors=query, collection='one'), one)[0]):.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--queries", type=int, default=60)
    parser.add_argument("--tokens", type=int, nargs="+", default=[32, 8, 25, 100])
    arguments = parser.parse_args()
    if arguments.avx2:
        if not AVX2.items() <= os.environ.items():  # the libraries read these as they load
            os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)
        import numkong

        for capability, present in numkong.get_capabilities().items():
            if present and capability not in ("serial", "haswell"):
                numkong.disable_capability(capability)
    compare(Real(arguments.data) if arguments.data else Synthetic(10_000, seed=2), arguments.queries, arguments.tokens)
