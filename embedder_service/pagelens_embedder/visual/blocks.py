"""Qwen2.5-VL's transformer block on packed tokens. The vision tower and the decoder have the same one.

A block is two compiled functions with the attention call between them. That keeps sequence lengths out of the
compiler, so each function compiles once for each tower and serves every batch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, rms_norm, silu

from pagelens_embedder.visual.attention import Attention

# cuBLAS has its fastest kernels only for rows that start on 16 bytes, which the vision MLP's 3,420 do not.
_ALIGNMENT = 64


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor | None


class Block(NamedTuple):
    attention_norm: Tensor
    qkv: Affine
    output: Affine
    mlp_norm: Tensor
    gate_up: Affine
    down: Affine
    epsilon: float

    @classmethod
    def fuse(cls, norms: tuple[Any, Any], qkv: Sequence[nn.Linear], output: nn.Linear, mlp: Any) -> "Block":
        """The library's layers are left as views of the fused weights: they still run, and cost no memory."""
        spare = -mlp.down_proj.in_features % _ALIGNMENT  # Exact: a zero gate gives zero, and meets a zero column.
        down = pad(mlp.down_proj.weight.data, (0, spare))
        mlp.down_proj.weight.data = down[:, : mlp.down_proj.in_features]
        return cls(
            attention_norm=norms[0].weight.data,
            qkv=_stack(qkv),
            output=_stack([output]),
            mlp_norm=norms[1].weight.data,
            gate_up=_stack([mlp.gate_proj, mlp.up_proj], spare),
            down=Affine(down, mlp.down_proj.bias),
            epsilon=norms[0].variance_epsilon,
        )


def _stack(layers: Sequence[nn.Linear], spare: int = 0) -> Affine:
    """One layer that gives the outputs of all, each followed by `spare` zeros."""

    def join(parameters: list[Tensor]) -> Tensor:
        joined = torch.cat([part for one in parameters for part in (one.data, one.new_zeros(spare, *one.shape[1:]))])
        shares = torch.split(joined, [len(one) + spare for one in parameters])
        for parameter, rows in zip(parameters, shares, strict=True):
            parameter.data = rows[: len(parameter)]
        return joined

    bias = None if layers[0].bias is None else join([layer.bias for layer in layers])
    return Affine(join([layer.weight for layer in layers]), bias)


def _before_attention(x: Tensor, cos: Tensor, sin: Tensor, block: Block) -> tuple[Tensor, Tensor, Tensor]:
    """x (tokens, width), cos and sin (tokens, 1, head width / 2) -> query, key, value (tokens, heads, head width)."""
    head_width = 2 * cos.shape[-1]
    heads = linear(rms_norm(x, x.shape[1:], block.attention_norm, block.epsilon), *block.qkv)
    heads = torch.unflatten(heads, 1, (-1, head_width))
    queries = x.shape[1] // head_width
    keys = (heads.shape[1] - queries) // 2
    real, imaginary = heads[:, : queries + keys].float().chunk(2, dim=-1)
    turned = torch.cat([real * cos - imaginary * sin, imaginary * cos + real * sin], dim=-1).to(x.dtype)
    return turned[:, :queries], turned[:, queries:], heads[:, queries + keys :]


def _after_attention(x: Tensor, attended: Tensor, block: Block) -> Tensor:
    x = x + linear(attended, *block.output)
    gate, up = linear(rms_norm(x, x.shape[1:], block.mlp_norm, block.epsilon), *block.gate_up).chunk(2, dim=-1)
    return x + linear(silu(gate) * up, *block.down)


class Tower:
    """Blocks that share rotary positions. Frequency i turns with column `axes[i]` of a token's position."""

    def __init__(self, blocks: list[Block], frequencies: Tensor, axes: list[int]) -> None:
        self._blocks, self._frequencies = blocks, frequencies.float()
        self._axes = torch.tensor(axes).to(frequencies.device)
        self._before, self._after = _before_attention, _after_attention

    def compile(self, backend: Any = "inductor") -> None:
        # Weights are arguments, so all blocks share the code. Only the dimensions marked below may vary.
        self._before = torch.compile(_before_attention, backend=backend, fullgraph=True, dynamic=False)
        self._after = torch.compile(_after_attention, backend=backend, fullgraph=True, dynamic=False)

    def __call__(self, x: Tensor, positions: Tensor, attentions: Sequence[Attention]) -> Tensor:
        """x (tokens, width), positions (tokens, axes), and each block's attention."""
        angles = (positions.index_select(1, self._axes) * self._frequencies).unsqueeze(1)
        cos, sin = _any_length(angles.cos()), _any_length(angles.sin())
        for block, attend in zip(self._blocks, attentions, strict=True):
            attended = attend(*self._before(_any_length(x), cos, sin, block))
            x = self._after(x, _any_length(attended.flatten(1)), block)
        return x


def _any_length(tensor: Tensor) -> Tensor:
    torch._dynamo.maybe_mark_dynamic(tensor, 0)
    return tensor
