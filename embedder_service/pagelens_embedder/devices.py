"""What differs by device: whether it is there, its precision, its load, and how it runs out of memory."""

import math

import torch

from pagelens_proto.errors import SetupError


def open_device(name: str) -> tuple[torch.device, torch.dtype]:
    """The device and its precision. Never float16, which overflows in Qwen's vision tower."""
    if name == "cpu":
        return torch.device("cpu"), torch.float32
    if name == "cuda" and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda", torch.cuda.current_device()), torch.bfloat16 if native else torch.float32
    if name == "mps" and torch.backends.mps.is_available():
        return torch.device("mps"), torch.bfloat16
    if name not in ("cuda", "mps"):
        raise SetupError(f"unknown device {name!r}; choose cuda, mps or cpu")
    raise SetupError(f"torch {torch.__version__} finds no {name} device; check the driver, or pass --device cpu")


def prefers_tuned(device: torch.device) -> bool:
    """Elsewhere the time goes to matrix products, which are the same on both paths."""
    return device.type == "cuda"


def load_on(device: torch.device) -> tuple[int, float] | None:
    """Bytes in use, and the busy share of recent time. That is NaN where it is not told: on MPS and MIG slices."""
    if device.type == "mps":
        return torch.mps.driver_allocated_memory(), math.nan
    if device.type != "cuda":
        return None
    from pynvml import NVMLError

    free, total = torch.cuda.mem_get_info(device)
    try:
        return total - free, torch.cuda.utilization(device) / 100
    except (NVMLError, RuntimeError):
        return total - free, math.nan


def release_cache(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()


def out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has an exception of its own. MPS, cuBLAS and the CPU's allocator say it in words."""
    signs = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
