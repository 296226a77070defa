"""The arithmetic that lets BERT run in int8 with almost no loss.

ONNX Runtime gives each matrix product's input one scale, and a few of BERT's channels are thirty times the rest.
Left as they are, those take all 8 bits.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pagelens_proto.vectors import Floats

# How much of a channel's excess range moves into the weights: 0 is none, 1 is all (the alpha of SmoothQuant).
_MOVED = 0.7


@dataclass(frozen=True)
class Channels:
    """What one matrix product's input held, by channel, over a sample of text."""

    low: Floats
    high: Floats
    mean: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Channels":
        return cls(rows.min(axis=0), rows.max(axis=0), rows.mean(axis=0))

    def evened(self) -> tuple[Floats, Floats]:
        """A centre and a scale, such that the channels of (input - centre) / scale have similar ranges."""
        reach = self.high - self.low
        typical = max(float(np.median(reach)), 1e-6)
        return (self.high + self.low) / 2, (np.maximum(reach / typical, 1) ** _MOVED).astype(np.float32)


def to_int8(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Integers (outputs, inputs) and a scale for each output, which give the same sums on every CPU.

    Without VNNI, x86 multiplies two neighbouring inputs of up to 255 by their weights and adds them in 16 bits,
    saturating. So no two neighbouring weights may add up to more than 128. That costs less than half a bit, where
    the usual remedy, 7-bit weights, costs a whole one.
    """
    pairs = np.add.reduceat(weight, np.arange(0, weight.shape[1], 2), axis=1)
    # 127 leaves room for both weights of a pair to round outwards.
    scales = np.maximum(np.abs(weight).max(axis=1), np.abs(pairs).max(axis=1)) / 127
    scales[scales == 0] = 1
    return np.rint(weight / scales[:, None]).astype(np.int8), scales
