"""What a CPU can say about the GPU path: the calls and host syncs of one forward pass, stock against tuned.

    python -m benchmarks.gpu_counts

The model has ColQwen2.5's depth and a Letter page its real size. Widths are small, which changes no count.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import random_checkpoint
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.packed import PackedModel
from pagelens_embedder.visual.tuned import TunedPath
from pagelens_embedder.visual.weights import Weights

LETTER = (672, 868)  # as the gateway renders it for ColQwen2.5
# These hand a value to Python, or make an output whose shape depends on one.
_READS = {"tolist", "item", "__bool__", "__int__", "__index__", "nonzero", "unique_consecutive"}


class _Operators(TorchDispatchMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self._counts = counts

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        launches = func.namespace == "aten" and not func.is_view and "_unsafe_view" not in func.name()
        self._counts["operator calls"] += launches
        self._counts["attention calls"] += "attention" in func.name()
        return func(*args, **kwargs or {})


class _Syncs(TorchFunctionMode):
    """A tensor is taken to be on the device if it was made with a device named, moved, or made from one that is."""

    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self._counts = counts

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(getattr(tensor, "on_device", False) for tensor in tensors)
        masked = name == "__getitem__" and any(index.dtype == torch.bool for index in tensors[1:])
        self._counts["host syncs"] += on_device and (name in _READS or masked)
        result = func(*args, **kwargs)
        if on_device or name == "to" or kwargs.get("device") is not None:
            for leaf in tree_leaves(result):
                if isinstance(leaf, torch.Tensor):
                    leaf.on_device = True
        return result


def count(forward: Callable[[], object]) -> Counter[str]:
    """Views are not counted as operators, for they launch nothing."""
    counts: Counter[str] = Counter()
    with torch.no_grad(), _Syncs(counts), _Operators(counts):
        forward()
    return counts


@contextmanager
def on_fake_cuda(checkpoint: Checkpoint) -> Iterator[PackedModel]:
    """The packed model in bfloat16 on tensors that have a shape and a CUDA device but no values to read."""
    with FakeTensorMode(allow_non_fake_inputs=True):
        with torch.device("cuda"):
            module = checkpoint.family.model._from_config(checkpoint.config, dtype=torch.bfloat16)
        yield PackedModel(module.requires_grad_(False), checkpoint.processor.image_processor)


def measure(folder: Path, pages: int) -> dict[str, Counter[str]]:
    checkpoint = Checkpoint(str(folder))
    images = [Image.new("RGB", LETTER, "white")] * pages
    stock = checkpoint.family.model.from_pretrained(folder, dtype=torch.float32, attn_implementation="sdpa").eval()
    features = checkpoint.processor.process_images(images)
    counts = {"colpali-engine, sdpa": count(lambda: stock(**{name: one.to("cpu") for name, one in features.items()}))}

    module = Weights(checkpoint).load(torch.device("cpu"), torch.float32, "sdpa")
    packed = PackedModel(module, checkpoint.processor.image_processor)
    pieces = list(map(TunedPath(checkpoint, packed).page, images))
    counts["tuned, on the CPU"] = count(lambda: packed(pieces))
    with on_fake_cuda(checkpoint) as traced:
        counts["tuned, CUDA traced, uncompiled"] = count(lambda: traced(pieces))
    return counts


def main() -> None:
    columns = ("attention calls", "operator calls", "host syncs")
    with tempfile.TemporaryDirectory() as scratch:
        folder = random_checkpoint.colqwen2_5(Path(scratch), random_checkpoint.SIZES["narrow"])
        rows = [(pages, *row) for pages in (1, 8) for row in measure(folder, pages).items()]
    print(f"| a page | pages in the batch | {' | '.join(columns)} |\n|---|--:|--:|--:|--:|")
    for pages, name, counts in rows:
        print(f"| {name} | {pages} | {' | '.join(f'{counts[column] / pages:,.1f}' for column in columns)} |")


if __name__ == "__main__":
    main()
