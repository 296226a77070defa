"""ColBERT, the text model."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pagelens_embedder.model import Model


def load(name: str, device: str, threads: int) -> "Model[Any]":
    """The checkpoint `name` on cpu, cuda or mps. Raises SetupError."""
    from pagelens_embedder.colbert.checkpoint import Checkpoint
    from pagelens_embedder.colbert.gpu import TorchEncoder
    from pagelens_embedder.colbert.text_model import TextModel

    checkpoint = Checkpoint(name)
    return TextModel(checkpoint, TorchEncoder(checkpoint, device), device)
