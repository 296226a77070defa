"""Vector engines with MaxSim search. Each function builds an index, and returns a search for each setting to sweep."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scorers import Flat, Search
from pagelens_proto.cores import usable_cores
from pagelens_proto.vectors import Floats


def lancedb_index(flat: Flat, folder: Path) -> dict[str, Search]:
    import lancedb
    import pyarrow as pa

    schema = pa.schema({"id": pa.int64(), "vector": pa.list_(pa.list_(pa.float32(), 128))})

    def batches() -> Iterator[Any]:
        for first in range(0, len(flat.starts) - 1, 500):
            starts = flat.starts[first : first + 501]
            vectors = pa.FixedSizeListArray.from_arrays(flat.vectors[starts[0] : starts[-1]].reshape(-1), 128)
            pages = pa.ListArray.from_arrays((starts - starts[0]).astype(np.int32), vectors)
            yield pa.record_batch([first + np.arange(len(pages)), pages], schema=schema)

    table = lancedb.connect(folder).create_table("pages", batches(), schema=schema)
    partitions = 2 ** round(np.log2(len(flat.vectors) ** 0.5 / 4))
    table.create_index("vector", config=lancedb.index.IvfSq("cosine", partitions))

    def search(probes: int, refine: int, query: Floats) -> list[int]:
        request = table.search(query).distance_type("cosine").nprobes(probes).limit(10).select(["id", "_distance"])
        return list((request.refine_factor(refine) if refine else request).to_arrow()["id"].to_pylist())

    sweep = [(1, 0), (4, 2), (4, 5), (16, 5), (32, 5), (64, 5), (8, 10), (16, 10), (32, 10), (64, 10), (128, 10)]
    sweep += [(16, 20), (32, 20), (8, 50)]
    return {f"IVF_SQ, {probes} probes, refine {refine}": partial(search, probes, refine) for probes, refine in sweep}


def qdrant_index(flat: Flat, folder: Path) -> dict[str, Search]:
    """Binary quantisation with a rescore, and the mean-vector prefetch that Qdrant advises for pages."""
    import qdrant_edge as q

    no_graph = q.HnswIndexConfig(m=0, ef_construct=100, full_scan_threshold=10_000)
    vectors = {
        "all": q.EdgeVectorParams(
            128,
            q.Distance.Dot,
            on_disk=True,
            multivector_config=q.MultiVectorConfig(q.MultiVectorComparator.MaxSim),
            quantization_config=q.BinaryQuantizationConfig(always_ram=True),
            hnsw_config=no_graph,
        ),
        "mean": q.EdgeVectorParams(128, q.Distance.Cosine, hnsw_config=no_graph),
    }
    # Segments are searched in parallel, so there is at least one for each core.
    kilobytes = flat.vectors.nbytes // 1024 // usable_cores()
    optimizers = q.EdgeOptimizersConfig(
        default_segment_number=usable_cores(), max_segment_size=kilobytes, indexing_threshold=1
    )
    shard, pages = (
        q.EdgeShard.create(str(folder), q.EdgeConfig(vectors, optimizers=optimizers, wal_enabled=False)),
        flat.pages,
    )
    for start, end in pairwise([*range(0, len(pages), 50), len(pages)]):
        points = [
            q.Point(n, {"all": pages[n].tolist(), "mean": pages[n].mean(axis=0).tolist()}) for n in range(start, end)
        ]
        shard.update(q.UpdateOperation.upsert_points(points))
    shard.optimize()

    def search(depth: int, oversampling: float, query: Floats) -> list[int]:
        prefetches = [q.Prefetch(depth, q.Query.Nearest(query.mean(axis=0).tolist(), "mean"))] if depth else None
        quantisation = q.QuantizationSearchParams(
            ignore=not oversampling, rescore=True, oversampling=oversampling or None
        )
        request = q.QueryRequest(
            10,
            query=q.Query.Nearest(query.tolist(), "all"),
            prefetches=prefetches,
            params=q.SearchParams(quantization=quantisation),
        )
        return [int(point.id) for point in shard.query(request)]

    return {
        **{f"mean prefetch {depth}": partial(search, depth, 0) for depth in (100, 400, 1600, 2400, 3200)},
        **{f"binary, oversampling {factor}": partial(search, 0, factor) for factor in (2, 5)},
    }


def fast_plaid_index(flat: Flat, folder: Path, bits: int = 4) -> dict[str, Search]:
    """`bits` are for each dimension of a residual. Its default, 4, caps its recall."""
    import torch
    from fast_plaid.search import FastPlaid

    index = FastPlaid(str(folder), device="cpu")
    index.create([torch.from_numpy(page) for page in flat.pages], nbits=bits)

    def search(probes: int, full: int, query: Floats) -> list[int]:
        (hits,) = index.search(
            torch.from_numpy(query)[None], 10, n_full_scores=full, n_ivf_probe=probes, show_progress=False
        )
        return [page for page, _ in hits]

    sweep = [(1, 64), (2, 128), (4, 256), (8, 1024), (8, 4096)]
    return {f"{probes} probes, {full} full scores": partial(search, probes, full) for probes, full in sweep}
