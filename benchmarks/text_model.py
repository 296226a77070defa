"""The text model on a CPU, against sentence-transformers and against its own float32.

python -m benchmarks.text_model speed DATA [--avx2]   tokens a second, and one query's latency
python -m benchmarks.text_model cold                  from process start to the first query's vectors
python -m benchmarks.text_model quality DATA          nDCG in int8 and float32; slow once, and resumes if stopped

DATA holds scifact/ (BEIR's layout, with corpus.jsonl.gz) and reports/ (docs/*.pdf and queries.jsonl).
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import ir_measures
import numpy as np

from benchmarks import text_avx2, text_data
from benchmarks.measuring import keep_bytecode
from pagelens_embedder import colbert
from pagelens_embedder.colbert import DEFAULT_MODEL, cpu
from pagelens_embedder.colbert.checkpoint import Checkpoint
from pagelens_embedder.colbert.text_model import TextModel
from pagelens_embedder.colbert.windows import Text
from pagelens_embedder.model import Model
from pagelens_proto.cores import usable_cores
from pagelens_proto.vectors import Floats

PRECISIONS = ("int8", "float32")
QUERY = "why did gross margin fall?"
COLD_SCRIPTS = {
    "pagelens": f"""
from pagelens_embedder import colbert
model = colbert.load({DEFAULT_MODEL!r}, "cpu", {usable_cores()})
model.embed([model.prepare({QUERY!r}, True)])""",
    "sentence-transformers": f"""
from sentence_transformers import MultiVectorEncoder
MultiVectorEncoder({DEFAULT_MODEL!r}, device="cpu").encode_query([{QUERY!r}])""",
}


def speed(data: Path, pages: int, rounds: int) -> None:
    """Both sides go from strings to vectors, over the same windows of the same pages."""
    import torch
    from sentence_transformers import MultiVectorEncoder

    torch.set_num_threads(usable_cores())
    corpus = list(text_data.scifact(data).pages.values())
    texts = corpus[:: len(corpus) // pages][:pages]
    models = {precision: colbert.load(DEFAULT_MODEL, "cpu", usable_cores(), precision) for precision in PRECISIONS}
    prepared = [models["int8"].prepare(text, False) for text in texts]
    windows = [window for text, one in zip(texts, prepared, strict=True) for window in _window_texts(text, one)]
    tokens = sum(one.tokens for one in prepared)

    page_runs: dict[str, Callable[[], object]] = {}
    query_runs: dict[str, Callable[[], object]] = {}
    for precision, model in models.items():
        page_runs[f"pagelens {precision}"] = partial(_embed_as_served, model, texts)
        query_runs[f"pagelens {precision}"] = partial(text_data.embed, model, [QUERY], True)
    # The peer's default is float32. It also gets bfloat16 where the CPU has that.
    for dtype in ["float32", "bfloat16"] if torch.cpu.get_capabilities().get("avx512_bf16") else ["float32"]:
        peer = MultiVectorEncoder(DEFAULT_MODEL, device="cpu", model_kwargs={"dtype": dtype})
        peer.encode_document(windows[:2])
        query_runs[f"sentence-transformers {dtype}"] = partial(peer.encode_query, [QUERY])
        for size in (1, 4, 8, 32):
            run = partial(peer.encode_document, windows, batch_size=size)
            page_runs[f"sentence-transformers {dtype}, batch {size}"] = run
    for model in models.values():
        _embed_as_served(model, texts[:4])

    print(
        f"{usable_cores()} cores, {torch.backends.cpu.get_cpu_capability()}; {tokens:,} tokens, {len(windows)} windows"
    )
    for name, seconds in _take_turns(page_runs, rounds).items():
        print(f"{name:42} {tokens / min(seconds):7,.0f} tokens/s, best of {rounds}")
    for name, run in query_runs.items():
        print(f"{name:42} {1000 * statistics.median(_seconds(run) for _ in range(30)):7.1f} ms a query, median of 30")


def cold(rounds: int) -> None:
    """Both sides have their files downloaded and in the page cache, and neither may wait for the hub."""
    keep_bytecode()
    runs: dict[str, Callable[[], object]] = {}
    for name, script in COLD_SCRIPTS.items():
        run = partial(subprocess.run, [sys.executable, "-c", script], check=True, capture_output=True)
        run()
        runs[name] = partial(run, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    for name, seconds in _take_turns(runs, rounds).items():
        print(f"{name:22} {statistics.median(seconds):5.2f} s, median of {rounds}")


def quality(data: Path) -> None:
    checkpoint = Checkpoint(DEFAULT_MODEL)
    encoders = {precision: cpu.OnnxEncoder(checkpoint, usable_cores(), precision) for precision in PRECISIONS}
    models = {precision: TextModel(checkpoint, encoder, "cpu") for precision, encoder in encoders.items()}
    for labelled in (text_data.reports(data), text_data.scifact(data)):
        pages = {p: list(text_data.page_vectors(models[p], encoders[p].folder.name, labelled)) for p in PRECISIONS}
        texts = [question.text for question in labelled.questions]
        queries = {p: text_data.embed(models[p], texts, query=True) for p in PRECISIONS}
        print(f"{labelled.name}: {len(labelled.pages):,} pages, {len(texts)} queries")
        for kind, vectors in (("page", pages), ("query", queries)):
            cosines = np.concatenate(
                [(ours * exact).sum(axis=1) for ours, exact in zip(*vectors.values(), strict=True)]
            )
            print(f"  mean cosine of int8 to float32 {kind} vectors: {cosines.mean():.4f}")
        for ask, stored in (("float32", "float32"), ("int8", "int8"), ("int8", "float32")):
            score = _ndcg(labelled, queries[ask], pages[stored])
            print(f"  nDCG@{labelled.cutoff} with {ask:7} queries on {stored:7} pages: {score:.4f}", flush=True)


def _ndcg(labelled: text_data.Labelled, queries: list[Floats], pages: list[Floats]) -> float:
    stacked, starts = np.concatenate(queries).T.copy(), np.cumsum([0, *map(len, queries[:-1])])
    scores = np.stack([np.add.reduceat((page @ stacked).max(axis=0), starts) for page in pages], axis=1)
    judged, ranked = {}, {}
    for number, (question, row) in enumerate(zip(labelled.questions, scores.tolist(), strict=True)):
        judged[str(number)] = dict.fromkeys(question.relevant, 1)
        hits = zip(labelled.pages, row, strict=True)
        ranked[str(number)] = {page: score for page, score in hits if page.startswith(question.within)}
    measure = ir_measures.nDCG @ labelled.cutoff
    # A question whose document has no text has no hits, and counts as 0.
    return sum(metric.value for metric in ir_measures.iter_calc([measure], judged, ranked)) / len(judged)


def _embed_as_served(model: Model[Any], texts: list[str]) -> None:
    batch: list[Text] = []
    for text in texts:
        prepared = model.prepare(text, False)
        if batch and sum(one.tokens for one in batch) + prepared.tokens > model.info.batch_tokens:
            model.embed(batch)
            batch = []
        batch.append(prepared)
    model.embed(batch)


def _window_texts(text: str, prepared: Text) -> Iterator[str]:
    firsts = np.cumsum([0, *(window.kept.sum() for window in prepared.windows[:-1])]) + 2
    cuts = [0, *prepared.origins[firsts[1:], 0].tolist(), len(text)]
    return (text[start:end] for start, end in pairwise(cuts))


def _take_turns(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Round by round, so that a slow spell of the machine falls on every side."""
    timings = [[_seconds(run) for run in runs.values()] for _ in range(rounds)]
    return {name: [one[index] for one in timings] for index, name in enumerate(runs)}


def _seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "cold", "quality"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--avx2", action="store_true", help="speed: hide newer instructions from both sides")
    parser.add_argument("--pages", type=int, default=20, help="speed: how many abstracts")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    if options.measure != "cold" and not (options.data and options.data.is_dir()):
        parser.error(f"{options.measure} needs the data folder")
    if options.avx2 and options.measure != "speed":
        parser.error("--avx2 applies only to speed")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if options.avx2:
        text_avx2.hide_newer_instructions()
    if options.measure == "speed":
        speed(options.data, options.pages, options.rounds)
    elif options.measure == "cold":
        cold(options.rounds)
    else:
        quality(options.data)


if __name__ == "__main__":
    main()
