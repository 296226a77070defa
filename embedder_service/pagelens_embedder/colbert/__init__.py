"""ColBERT, the text model."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pagelens_embedder.colbert.cpu import Precision
    from pagelens_embedder.model import Model

DEFAULT_MODEL = "colbert-ir/colbertv2.0"


def load(name: str, device: str, threads: int, precision: "Precision" = "int8") -> "Model[Any]":
    """The checkpoint `name` on cpu, cuda or mps. `precision` is the CPU's; a GPU runs float32. Raises SetupError."""
    from pagelens_embedder.colbert import cpu
    from pagelens_embedder.colbert.checkpoint import Checkpoint
    from pagelens_embedder.colbert.text_model import TextModel
    from pagelens_proto.errors import SetupError

    if device == "cpu":
        checkpoint = Checkpoint(name)
        return TextModel(checkpoint, cpu.start(checkpoint, threads, precision), device)
    try:
        from pagelens_embedder.colbert.gpu import TorchEncoder
    except ModuleNotFoundError as error:
        raise SetupError(
            f'--device {device} needs {error.name}: in the checkout, run pip install ".[colqwen]", or use --device cpu'
        ) from error
    checkpoint = Checkpoint(name)
    return TextModel(checkpoint, TorchEncoder(checkpoint, device, threads), device)
