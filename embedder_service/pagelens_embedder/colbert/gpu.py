"""The encoder in torch, for CUDA and MPS."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import BertConfig, BertModel
from transformers.initialization import no_init_weights

from pagelens_embedder import devices
from pagelens_embedder.colbert.checkpoint import HEAD, Checkpoint
from pagelens_embedder.colbert.windows import Window
from pagelens_proto.vectors import Floats


class TorchEncoder:
    runtime = "torch float32"
    fallback = ""
    batch_tokens = 16_384

    def __init__(self, checkpoint: Checkpoint, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self._device, _ = devices.open_device(device)
        weights = {name: torch.from_numpy(tensor) for name, tensor in checkpoint.weights().items()}
        self._head = weights.pop(HEAD).to(self._device)
        self.width = len(self._head)
        config = BertConfig.from_json_file(checkpoint.folder / "config.json")
        with no_init_weights():
            self._bert: torch.nn.Module = BertModel(config, add_pooling_layer=False)
        self._bert.load_state_dict(weights)
        self._bert.to(self._device, torch.float32).eval()

    def encode(self, windows: Sequence[Window]) -> list[Floats]:
        # Longest first, so that little is padding, and one long text takes no more memory than a batch.
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index].ids))
        vectors: dict[int, Floats] = {}
        while order:
            count = max(1, self.batch_tokens // len(windows[order[0]].ids))
            group, order = order[:count], order[count:]
            vectors.update(zip(group, self._encode([windows[index] for index in group]), strict=True))
        return [vectors[index] for index in range(len(windows))]

    def _encode(self, windows: list[Window]) -> list[Floats]:
        ids, mask = np.zeros((2, len(windows), len(windows[0].ids)), np.int64)
        for row, window in enumerate(windows):
            ids[row, : len(window.ids)] = window.ids
            mask[row, : window.attended] = 1
        with torch.inference_mode():
            inputs = torch.from_numpy(np.stack([ids, mask])).to(self._device)
            hidden = self._bert(input_ids=inputs[0], attention_mask=inputs[1]).last_hidden_state
            vectors = (hidden @ self._head.T).cpu().numpy()
        return [rows[: len(window.ids)] for rows, window in zip(vectors, windows, strict=True)]

    def device_load(self) -> tuple[int, float] | None:
        return devices.load_on(self._device)
