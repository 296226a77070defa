"""Attention over sequences that lie end to end in one tensor, with no padding and no mask."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

# query (tokens, heads, head width), key and value (tokens, shared heads, head width) -> as the query
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


@cache
def flash_attn_kernel() -> Any:
    """flash-attn's variable-length kernel, or None if it is absent or was built for another torch."""
    try:
        from flash_attn import flash_attn_varlen_func
    except ImportError:
        return None
    return flash_attn_varlen_func


def has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    """Both flash kernels need Ampere or later, which is also where bfloat16 is chosen."""
    return device.type == "cuda" and dtype == torch.bfloat16


def upload(array: NDArray[np.int32], device: torch.device) -> Tensor:
    # CUDA has copied pageable memory aside by the time this returns. MPS may read it later, so it must block.
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def bounds_of(lengths: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.concatenate([[0], lengths]).cumsum(dtype=np.int32)


def over(lengths: NDArray[np.int32], causal: bool, device: torch.device, dtype: torch.dtype) -> Attention:
    """The attention for one batch, with its indices already on the device."""
    if has_flash(device, dtype):
        return flash(upload(bounds_of(lengths), device), int(lengths.max()), causal)
    return _grouped(lengths, causal, device)


def flash(bounds: Tensor, longest: int, causal: bool) -> Attention:
    """One call. Sequence i is rows bounds[i] to bounds[i + 1], and may be empty. `longest` may be too high."""
    if kernel := flash_attn_kernel():
        return lambda q, k, v: kernel(q, k, v, bounds, bounds, longest, longest, causal=causal)
    # The operator behind torch.nn.attention.varlen.varlen_attn. That wrapper's signature changes from release to
    # release, and it launches a second kernel. The last three arguments: dropout, causal, return a debug mask.
    operator = torch.ops.aten._flash_attention_forward
    return lambda q, k, v: operator(q, k, v, bounds, bounds, longest, longest, 0.0, causal, False)[0]


def _grouped(lengths: NDArray[np.int32], causal: bool, device: torch.device) -> Attention:
    """On any device: one call for each distinct length. A page has windows of at most four."""
    starts = bounds_of(lengths)[:-1]
    groups = [  # each (sequences, length)
        upload(starts[lengths == length, None] + np.arange(length, dtype=np.int32), device)
        for length in np.unique(lengths[lengths > 0])
    ]

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        output = torch.empty_like(query)
        for rows in groups:
            q, k, v = (tensor[rows].transpose(1, 2) for tensor in (query, key, value))
            output[rows] = scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True).transpose(1, 2)
        return output

    return attend
