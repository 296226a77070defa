"""A checkpoint to the folder that the CPU encoder runs. This happens once, and the folder is cached."""

from pathlib import Path

import numpy as np

from pagelens_embedder.colbert import graph
from pagelens_embedder.colbert.checkpoint import Checkpoint
from pagelens_embedder.colbert.quantize import Channels
from pagelens_embedder.colbert.session import GRAPH, PROOF, PROOF_QUERY, Session


def convert(checkpoint: Checkpoint, folder: Path, int8: bool, threads: int) -> None:
    weights, split = checkpoint.weights(), checkpoint.splitter.split
    graph.write(folder / GRAPH, checkpoint.architecture, weights, tapped=int8)
    exact = Session(folder, threads)
    np.save(folder / PROOF, exact.run(split(PROOF_QUERY, query=True).windows[0])[0])
    if not int8:
        return

    # The sample only shows which channels run large. Scales are found anew for each window, so nothing is clipped.
    passages, queries = Path(__file__).with_name("sample.txt").read_text(encoding="utf-8").split("\n\n")
    texts = [split(line, query=False) for line in passages.splitlines()]
    texts += [split(line, query=True) for line in queries.splitlines()]
    runs = [exact.run(window) for text in texts for window in text.windows]
    sample = {name: Channels.of(np.concatenate(rows)) for name, *rows in zip(exact.outputs, *runs, strict=True)}
    del exact, runs  # The session maps the files that are about to be overwritten.
    graph.write(folder / GRAPH, checkpoint.architecture, weights, sample)
