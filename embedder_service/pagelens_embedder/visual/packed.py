"""ColQwen2.5's forward pass over a batch laid end to end. It never reads a value back from the device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from pagelens_embedder.visual import attention
from pagelens_embedder.visual.attention import Attention, upload
from pagelens_embedder.visual.blocks import Block, Tower
from pagelens_embedder.visual.packing import Geometry, pack_pages, pack_text
from pagelens_embedder.visual.pieces import Piece


class PackedModel:
    """Takes over the weights of colpali-engine's module, which goes on working. `images` is its image processor."""

    def __init__(self, module: Any, images: Any) -> None:
        self.device: torch.device = module.device
        self.dtype: torch.dtype = module.dtype
        self._visual, self._language, self._head = module.visual, module.language_model, module.custom_text_proj
        self.geometry = Geometry.of(self._visual.config)

        # The Conv3d, whose stride is its kernel, as a Linear over (frame, y, x, colour).
        kernel = self._visual.patch_embed.proj.weight.data
        self._frames, self._patch_weight = kernel.shape[2], kernel.permute(0, 2, 3, 4, 1).flatten(1).contiguous()
        deviation = torch.tensor(images.image_std)
        self._pixel_scale = (images.rescale_factor / deviation).to(self.device)
        self._pixel_shift = (-torch.tensor(images.image_mean) / deviation).to(self.device)

        blocks = [Block.fuse((b.norm1, b.norm2), [b.attn.qkv], b.attn.proj, b.mlp) for b in self._visual.blocks]
        frequencies = _frequencies(self._visual)
        self._vision = Tower(blocks, frequencies.repeat(2), [0] * len(frequencies) + [1] * len(frequencies))

        blocks = []
        for layer in self._language.layers:
            norms, heads = (layer.input_layernorm, layer.post_attention_layernorm), layer.self_attn
            blocks.append(Block.fuse(norms, [heads.q_proj, heads.k_proj, heads.v_proj], heads.o_proj, layer.mlp))
        sections = self._language.config.rope_parameters["mrope_section"]
        axes = [axis for axis, count in enumerate(sections) for _ in range(count)]
        self._decoder = Tower(blocks, _frequencies(self._language), axes)

    def compile(self, backend: Any = "inductor") -> None:
        self._vision.compile(backend)
        self._decoder.compile(backend)

    def __call__(self, pieces: Sequence[Piece]) -> Tensor:
        """(tokens, width) float32, not normalised."""
        text = pack_text(pieces)
        ids, positions = upload(text.ids, self.device), upload(text.positions, self.device)
        attend = attention.over(text.lengths, True, self.device, self.dtype)
        return self.decode(ids, positions, attend, self._see(pieces) if any(p.image for p in pieces) else None)

    def decode(
        self, ids: Tensor, positions: Tensor, attend: Attention, seen: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """Device work only, so that a CUDA graph can hold it. `seen` is rows to replace, and their values."""
        x = self._language.embed_tokens(ids)
        if seen is not None:
            x.index_copy_(0, *seen)
        x = self._decoder(x, positions, [attend] * len(self._language.layers))
        vectors: Tensor = self._head(self._language.norm(x))
        return vectors.float()

    def _see(self, pieces: Sequence[Piece]) -> tuple[Tensor, Tensor]:
        # Every upload comes before the towers: a large copy from pageable memory waits for the stream's earlier work.
        pages = pack_pages(pieces, self.geometry)
        positions, destinations = upload(pages.positions, self.device), upload(pages.destinations, self.device)
        windowed = attention.over(pages.window_lengths, False, self.device, self.dtype)
        whole = attention.over(pages.page_lengths, False, self.device, self.dtype)
        patches = torch.cat([piece.image["patches"].to(self.device) for piece in pieces if piece.image])

        pixels = torch.addcmul(self._pixel_shift, patches.view(-1, 3), self._pixel_scale).to(self.dtype)
        x = linear(pixels.view(patches.shape).repeat(1, self._frames), self._patch_weight)
        full = self._visual.fullatt_block_indexes
        attentions = [whole if index in full else windowed for index in range(len(self._visual.blocks))]
        return destinations.long(), self._visual.merger(self._vision(x, positions, attentions))


def _frequencies(tower: torch.nn.Module) -> Tensor:
    """Found by the buffer's name, since its module's name varies with the release of transformers."""
    return next(buffer for name, buffer in tower.named_buffers() if name.endswith(".inv_freq"))
