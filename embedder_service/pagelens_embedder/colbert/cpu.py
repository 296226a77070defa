"""The encoder on a CPU: a converted graph in ONNX Runtime, one window at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from pagelens_embedder import checkpoints
from pagelens_embedder.colbert.checkpoint import Checkpoint
from pagelens_embedder.colbert.session import PROOF, PROOF_QUERY, Session
from pagelens_embedder.colbert.windows import Window
from pagelens_proto.errors import SetupError
from pagelens_proto.vectors import Floats

Precision = Literal["int8", "float32"]

# What decides a converted model, beside the checkpoint. A change to any of them converts it again.
_RECIPE = ("convert.py", "graph.py", "quantize.py", "sample.txt", "session.py")
# What a recent core embeds in about 0.2 s. Queries wait behind a batch.
_BATCH_TOKENS_A_THREAD = {"int8": 700, "float32": 250}
# The mean cosine to float32 that a graph must reach on this CPU.
_LEAST_COSINE = 0.995
# Until it has had this much work, the embedder may be serving one command, which a second session would only slow.
_FEW_TOKENS = 400


def start(checkpoint: Checkpoint, threads: int, precision: Precision) -> "OnnxEncoder":
    """An encoder that has proved itself on this CPU. If int8 cannot, float32 takes its place and says so."""
    encoder = OnnxEncoder(checkpoint, threads, precision)
    cosine = encoder.cosine_to_float32()
    if cosine >= _LEAST_COSINE:
        return encoder
    if precision == "float32":
        raise _damaged(encoder.folder, f"its vectors have a cosine of {cosine:.3f} to those it first gave")
    exact = start(checkpoint, threads, "float32")
    exact.fallback = f"int8 has a mean cosine of only {cosine:.3f} to float32 with this model and CPU"
    return exact


class OnnxEncoder:
    fallback = ""

    def __init__(self, checkpoint: Checkpoint, threads: int, precision: Precision) -> None:
        def build(folder: Path) -> None:
            from pagelens_embedder.colbert.convert import convert

            convert(checkpoint, folder, precision == "int8", threads)

        recipe = checkpoints.digest(Path(__file__).with_name(name) for name in _RECIPE)
        self.folder = checkpoints.cached(f"{checkpoint.fingerprint}-{precision}-{recipe[:8]}", build)
        try:
            self._all_threads = Session(self.folder, threads)
            self._proof: Floats = np.load(self.folder / PROOF)
        except ImportError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise _damaged(self.folder, str(error).partition("\n")[0]) from error
        self._splitter, self._threads, self._tokens = checkpoint.splitter, threads, 0
        self._workers = ThreadPoolExecutor(threads, "colbert")
        self.width = self._proof.shape[1]
        self.runtime = f"onnxruntime {precision}"
        self.batch_tokens = _BATCH_TOKENS_A_THREAD[precision] * threads

    def cosine_to_float32(self) -> float:
        [found] = self.encode(self._splitter.split(PROOF_QUERY, query=True).windows[:1])
        norms = np.linalg.norm(found, axis=1) * np.linalg.norm(self._proof, axis=1)
        return float(np.mean((found * self._proof).sum(axis=1) / np.maximum(norms, 1e-30)))

    def encode(self, windows: Sequence[Window]) -> list[Floats]:
        """Give each core whole windows, so that none waits for another. The few left over get all cores each."""
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index].ids))
        left_over = len(order) % self._threads
        self._tokens += sum(len(window.ids) for window in windows)
        if self._threads == 1 or self._tokens < _FEW_TOKENS:
            left_over = len(order)
        elif 2 * left_over > self._threads:
            left_over = 0
        apart = len(order) - left_over
        outputs = list(self._workers.map(self._one_thread.run, (windows[i] for i in order[:apart]))) if apart else []
        outputs += [self._all_threads.run(windows[index]) for index in order[apart:]]
        return [outputs[place][0] for place in np.argsort(order)]

    def device_load(self) -> None:
        return None

    @cached_property
    def _one_thread(self) -> Session:
        return Session(self.folder, 1)


def _damaged(folder: Path, cause: str) -> SetupError:
    return SetupError(f"the converted model is damaged ({cause}); delete {folder}, and it will be made again")
