"""The server's view of ColBERT: texts in, unit vectors out, on any encoder."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from PIL import Image

from pagelens_embedder.colbert.checkpoint import Checkpoint
from pagelens_embedder.colbert.windows import Text, Window
from pagelens_embedder.model import normalised
from pagelens_proto.errors import InvalidInput
from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding, Floats


class Encoder(Protocol):
    """BERT and the head on one device. The attributes are those of the Model message."""

    width: int
    runtime: str
    fallback: str
    batch_tokens: int

    def encode(self, windows: Sequence[Window]) -> list[Floats]:
        """For each window, the head's output: (tokens, width), not normalised."""

    def device_load(self) -> tuple[int, float] | None: ...


class TextModel:
    def __init__(self, checkpoint: Checkpoint, encoder: Encoder, device: str) -> None:
        self._splitter, self._encoder = checkpoint.splitter, encoder
        self.info = common_pb2.Model(
            name=checkpoint.name,
            fingerprint=checkpoint.fingerprint,
            width=encoder.width,
            device=device,
            runtime=encoder.runtime,
            fallback=encoder.fallback,
            batch_tokens=encoder.batch_tokens,
        )

    def prepare(self, content: str | Image.Image, query: bool) -> Text:
        if not isinstance(content, str):
            raise InvalidInput(
                f"{self.info.name} reads only text; for images, use a visual model: --model vidore/colqwen2.5-v0.2",
                "UNSUPPORTED",
            )
        return self._splitter.split(content, query)

    def embed(self, batch: Sequence[Text]) -> list[Embedding]:
        outputs = iter(self._encoder.encode([window for text in batch for window in text.windows]))
        embeddings = []
        for text in batch:
            vectors = np.concatenate([next(outputs)[window.kept] for window in text.windows])
            embeddings.append(Embedding(normalised(vectors), text.origins, unknown=text.unknown))
        return embeddings

    def device_load(self) -> tuple[int, float] | None:
        return self._encoder.device_load()
