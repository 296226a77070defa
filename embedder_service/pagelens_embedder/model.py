"""What the server needs from a model."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

import numpy as np
from PIL import Image

from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding, Floats

CodePath = Literal["auto", "stock", "tuned"]


class Prepared(Protocol):
    """One input, ready for the device."""

    @property
    def tokens(self) -> int:
        """What it takes of a batch's budget."""


P = TypeVar("P", bound=Prepared)


class Model(Protocol[P]):
    @property
    def info(self) -> common_pb2.Model: ...

    def prepare(self, content: str | Image.Image, query: bool) -> P:
        """Check one input and do its CPU work. Text is not blank; an image is upright RGB of any size.

        Called from several threads at once, while `embed` runs. Raises InvalidInput, which fails this input alone.
        """

    def embed(self, batch: Sequence[P]) -> list[Embedding]:
        """Float32 unit vectors for each input, in order, whatever its batch-mates.

        Always called from the thread that loaded the model. A batch mixes images and texts, and is within
        `info.batch_tokens` unless it is one input. If this raises, MemoryError included, the server halves the batch.
        """

    def device_load(self) -> tuple[int, float] | None:
        """Bytes of GPU memory in use and the GPU's use from 0 to 1, or None without a GPU. Any thread may ask."""


def normalised(vectors: Floats) -> Floats:
    """Scales each row to unit length, in place."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise FloatingPointError("the model gave a vector that is zero, NaN or infinite")
    vectors /= lengths
    return vectors
