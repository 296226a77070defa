"""colpali-engine's own processor and forward pass, on padded batches. Every family runs this way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.pieces import Piece, page_piece
from pagelens_proto.vectors import Floats

_IMAGE_FIELDS = ("pixel_values", "pixel_attention_mask", "image_grid_thw")


class StockPath:
    def __init__(self, checkpoint: Checkpoint, module: Any) -> None:
        self._checkpoint, self._module = checkpoint, module
        self._image_token = module.config.image_token_id
        precision = str(module.dtype).removeprefix("torch.")
        self.runtime = f"colpali-engine, {module.config._attn_implementation}, {precision}"
        # The first call sets the tokenizer's padding, which two threads may not do at once.
        self.page(Image.new("RGB", (64, 64)))

    def page(self, image: Image.Image) -> Piece:
        features = self._checkpoint.processor.process_images([image])
        fields = {name: features[name][0] for name in _IMAGE_FIELDS if name in features}
        fields["pixel_values"] = fields["pixel_values"].to(self._module.dtype)
        cells = self._checkpoint.layout.cells(image)
        return page_piece(features["input_ids"][0].numpy(), self._image_token, cells, fields)

    def run(self, pieces: Sequence[Piece]) -> list[Floats]:
        # The library takes pages or texts, not both. Lengths within a factor of two keep padding under half.
        groups = defaultdict(list)
        for index, piece in enumerate(pieces):
            groups[bool(piece.image), len(piece.ids).bit_length()].append(index)
        vectors: dict[int, Floats] = {}
        for group in groups.values():
            vectors.update(zip(group, self._forward([pieces[index] for index in group]), strict=True))
        return [vectors[index] for index in range(len(pieces))]

    def _forward(self, pieces: list[Piece]) -> list[Floats]:
        family, padding = self._checkpoint.family, self._checkpoint.processor.tokenizer.pad_token_id
        rows = [torch.from_numpy(piece.ids) for piece in pieces]
        ids = pad_sequence(rows, batch_first=True, padding_value=padding, padding_side="left")
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True, padding_side="left")
        inputs = {"input_ids": ids, "attention_mask": mask}
        for name in pieces[0].image:
            inputs[name] = pad_sequence([piece.image[name] for piece in pieces], batch_first=True)
        if "image_grid_thw" in inputs:
            # Without this, Qwen numbers an image's tokens as if they were one line of text.
            inputs["mm_token_type_ids"] = (ids == self._image_token).int()
        if family.bidirectional:
            inputs["token_type_ids"] = torch.zeros_like(ids)
        inputs = {name: tensor.to(self._module.device) for name, tensor in inputs.items()}
        output = self._module(**inputs, use_cache=False).float().cpu().numpy()
        if family.single_vector:
            return list(output[:, None])
        # Padding goes by length, never by id: a query's augmentation tokens have the padding's id.
        return [padded[-len(row) :] for padded, row in zip(output, rows, strict=True)]
