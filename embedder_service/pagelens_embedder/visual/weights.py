"""From safetensors files to a module, with every tensor accounted for.

The libraries' loaders log a tensor that they cannot place and carry on with a random one, and their reports miss
some cases. Here the files and the module must match one to one.
"""

import re
from typing import Any

import torch
from accelerate import init_empty_weights
from peft.tuners.tuners_utils import check_target_module_exists
from safetensors import SafetensorError, safe_open

from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_proto.errors import SetupError

# Versions of transformers and peft differ in how they nest these wrappers, and in nothing else in a tensor's name.
_WRAPPERS = re.compile(r"(?<![^.])(base_model|language_model|vision_model|model)\.")
# The head that predicts words, and tables that older releases saved and that now come from the config.
_UNUSED = ("lm_head.weight", "inv_freq", "position_ids")
_NAMED = 4


def _plain(key: str) -> str:
    return _WRAPPERS.sub("", key)


class Weights:
    """A checkpoint's tensors, by the names that a module has for them."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._stored: dict[str, tuple[Any, str]] = {}  # plain name -> open file, key
        for path in checkpoint.weight_files:  # The adapter's is last, so a whole tensor in it replaces the base's.
            try:
                file: Any = safe_open(path, "pt")
            except (SafetensorError, OSError) as error:
                raise SetupError(f"{path} is damaged ({error}); download it again") from error
            keys = file.keys()
            self._stored |= {_plain(key): (file, key) for key in keys if not key.endswith(_UNUSED)}

    def load(self, device: torch.device, dtype: torch.dtype, attention: str) -> Any:
        """The family's module, with the adapter merged."""
        with init_empty_weights(include_buffers=False):
            module = self._checkpoint.family.model._from_config(
                self._checkpoint.config, dtype=dtype, attn_implementation=attention
            )
        for part in module.modules():
            if hasattr(part, "lm_head"):  # ColPali computes logits over the vocabulary, and throws them away.
                part.lm_head = torch.nn.Identity()
        self._match(module)
        state = {name: self._value(name, device, dtype) for name, _ in module.named_parameters()}
        module.load_state_dict(state, assign=True)
        return module.to(device).eval().requires_grad_(False)

    def verify(self, module: Any) -> None:
        """Compare what is on the device now with the files."""
        broken, changed = [], []
        for name, tensor in module.named_parameters():
            if not torch.stack(tensor.aminmax()).isfinite().all():  # Both extremes are NaN if any value is.
                broken.append(name)
            elif not torch.equal(tensor, self._value(name, tensor.device, tensor.dtype)):
                changed.append(name)
        self._refuse({"hold NaN or infinity": broken, "differ from the files": changed})

    def _value(self, name: str, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
        def read(plain: str) -> torch.Tensor:
            file, key = self._stored[plain]
            tensor: torch.Tensor = file.get_tensor(key)
            return tensor.to(device)

        value, (down, up) = read(_plain(name)), _lora_names(name)
        if down in self._stored:
            # In float32, rounded once. In bfloat16 much of the update is below a weight's last bit.
            value = torch.addmm(value.float(), read(up).float(), read(down).float(), alpha=self._checkpoint.lora_scale)
        # A copy, since a tensor that still maps its file would change with it.
        return value.to(dtype, copy=True)

    def _match(self, module: Any) -> None:
        adapter = self._checkpoint.adapter
        wanted = {_plain(name): (name, tuple(tensor.shape)) for name, tensor in module.named_parameters()}
        for name, layer in module.named_modules():
            if not (adapter and isinstance(layer, torch.nn.Linear)):
                continue
            down, up = _lora_names(f"{name}.weight")
            if check_target_module_exists(adapter, name) or down in self._stored or up in self._stored:
                wanted[down] = f"{name}.lora_A.weight", (adapter.r, layer.in_features)
                wanted[up] = f"{name}.lora_B.weight", (layer.out_features, adapter.r)
        misshapen = []
        for plain, (file, key) in self._stored.items():
            if plain in wanted and (shape := tuple(file.get_slice(key).get_shape())) != wanted[plain][1]:
                misshapen.append(f"{key} is {shape}, not {wanted[plain][1]}")
        faults = {
            "are missing": [name for plain, (name, _) in wanted.items() if plain not in self._stored],
            "fit nowhere in the model": [key for plain, (_, key) in self._stored.items() if plain not in wanted],
            "have the wrong shape": misshapen,
        }
        self._refuse(faults)

    def _refuse(self, faults: dict[str, list[str]]) -> None:
        found = [
            f"tensors {fault} ({', '.join(names[:_NAMED])}{f' and {len(names) - _NAMED} more' * (len(names) > _NAMED)})"
            for fault, names in faults.items()
            if names
        ]
        if found:
            raise SetupError(
                f"{self._checkpoint.name} would give wrong vectors: {'; '.join(found)}; "
                "download it again, and check that an adapter names the base that it was trained on"
            )


def _lora_names(name: str) -> tuple[str, str]:
    stem, _, leaf = _plain(name).rpartition(".")
    return f"{stem}.lora_A.{leaf}", f"{stem}.lora_B.{leaf}"
