"""CUDA graphs for small batches of text. A query's kernels take less time to run than to launch one by one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pagelens_embedder.visual import attention
from pagelens_embedder.visual.packed import PackedModel
from pagelens_embedder.visual.packing import PackedText, pack_text
from pagelens_embedder.visual.pieces import Piece

# Tokens in a whole batch. Up to about 256, the time goes to reading the weights, so padding costs little.
GRAPH_TOKENS = (32, 64, 128, 256, 512)
_TOKENS_PER_SEQUENCE = 8  # No query is shorter. A batch of many shorter passages takes a larger graph, or none.

Forward = Callable[[], Tensor]


def capture(forward: Forward, stream: torch.cuda.Stream) -> Forward:
    """A function that replays `forward`. Each replay overwrites the last one's output."""
    graph = torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    # The outer context also restores the thread's stream if the capture fails, which the inner one does not.
    with torch.cuda.stream(stream):
        for _ in range(2):  # Compiling, autotuning and cuBLAS's set-up for this stream cannot be captured.
            forward()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            output = forward()
    torch.cuda.current_stream().wait_stream(stream)

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


class TextGraph:
    """The decoder at one fixed shape. Where sequences end is data, so one graph serves any mix of lengths."""

    def __init__(self, model: PackedModel, tokens: int, record: Callable[[Forward], Forward]) -> None:
        self._tokens, self._sequences = tokens, tokens // _TOKENS_PER_SEQUENCE + 1
        # The graph reads these addresses, so they live as long as it does.
        self._inputs = ids, positions, bounds = [
            torch.zeros(shape, dtype=torch.int32, device=model.device)
            for shape in ((tokens,), (tokens, 3), (self._sequences + 1,))
        ]
        bounds[1:] = tokens
        attend = attention.flash(bounds, tokens, causal=True)
        self._replay = record(lambda: model.decode(ids, positions, attend))

    def takes(self, pieces: Sequence[Piece]) -> bool:
        fits = len(pieces) < self._sequences and sum(len(piece.ids) for piece in pieces) <= self._tokens
        return fits and not any(piece.image for piece in pieces)

    def __call__(self, pieces: Sequence[Piece]) -> Tensor:
        text = pack_text(pieces)
        self._fill(text.padded(self._tokens, self._sequences))
        return self._replay()[: len(text.ids)]

    def _fill(self, text: PackedText) -> None:
        for tensor, array in zip(
            self._inputs, (text.ids, text.positions, attention.bounds_of(text.lengths)), strict=True
        ):
            tensor.copy_(torch.from_numpy(array), non_blocking=True)
