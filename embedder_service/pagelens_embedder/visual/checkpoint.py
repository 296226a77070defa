"""Finds a checkpoint's files, base and adapter, and reads everything in them but the weights."""

import hashlib
import json
import math
from functools import cached_property
from pathlib import Path
from typing import Any

from peft import LoraConfig
from transformers import AutoConfig

from pagelens_embedder import checkpoints
from pagelens_embedder.visual.families import family_of
from pagelens_proto.errors import SetupError

_PATTERNS = ["*.json", "model*.safetensors", "adapter_model.safetensors", "merges.txt", "tokenizer.model"]
_HEAD_WIDTH = 128  # Fixed in the code of each of these families.
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# With any of these, the update is no longer scale x B x A added to the published base.
_LORA_VARIANTS = ("use_dora", "rank_pattern", "alpha_pattern", "fan_in_fan_out", "layer_replication")


class Checkpoint:
    """`name` is a folder, a hub name or name@revision, of a whole model or of a LoRA adapter."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, checkpoints.fetch(name, _PATTERNS)
        try:
            self._read(self.folder)
        except SetupError:
            raise
        except Exception as error:  # The libraries that parse these files raise every kind, even the bare one.
            cause = " ".join(str(error).split())
            raise SetupError(f"{name} cannot be read ({cause}); check that it is a whole checkpoint") from error

    def _read(self, folder: Path) -> None:
        base = folder
        self.adapter: Any = None
        self.lora_scale = 0.0
        if (folder / "adapter_config.json").exists():
            base = self._read_adapter(folder)
        self.family = family_of(self.name, _json(base / "config.json").get("architectures") or [])
        self.config = AutoConfig.from_pretrained(base)
        self.width: int = self.config.get_text_config().hidden_size if self.family.single_vector else _HEAD_WIDTH
        self.weight_files = sorted(base.glob("model*.safetensors"))
        if not self.weight_files:
            raise SetupError(f"{base} has no model*.safetensors file; download the weights in that format")
        if self.adapter:
            self.weight_files.append(folder / "adapter_model.safetensors")

        home = folder if any((folder / name).exists() for name in _PROCESSOR_FILES) else base
        settings: dict[str, Any] = {}
        for file in (home / name for name in _PROCESSOR_FILES if (home / name).exists()):
            content = _json(file)
            settings |= content | content.get("image_processor", {})
        self.processor = self.family.processor.from_pretrained(home)
        if self.processor.tokenizer.get_vocab().get(self.processor.image_token) != self.config.image_token_id:
            raise SetupError(f"the tokenizer in {home} is missing or is another model's; download {self.name} again")
        self.layout = self.family.layout(self.processor, settings)
        self.query_prefix: str = settings.get("query_prefix", self.family.query_prefix)
        # adapter_config.json is left out, for it may hold a path on this machine. Its scale stands for it.
        described = [base / "config.json", *(home / name for name in ("tokenizer.json", *_PROCESSOR_FILES))]
        self._content = self.weight_files + [file for file in described if file.exists()]

    def _read_adapter(self, folder: Path) -> Path:
        """Returns the base's folder."""
        settings = _json(folder / "adapter_config.json")
        variants = [name for name in _LORA_VARIANTS if settings.get(name)]
        if variants or settings["peft_type"] != "LORA":
            kind = ", ".join(variants) or settings["peft_type"]
            raise SetupError(f"{self.name} is not a plain LoRA adapter ({kind}); merge it with peft first")
        adapter = self.adapter = LoraConfig.from_pretrained(str(folder))
        self.lora_scale = adapter.lora_alpha / (math.sqrt(adapter.r) if adapter.use_rslora else adapter.r)
        base = settings["base_model_name_or_path"]
        if any(folder.glob("model*.safetensors")):
            return folder
        if (folder / base).is_dir():
            return Path(folder / base)
        try:
            return checkpoints.fetch(f"{base}@{adapter.revision}" if adapter.revision else base, _PATTERNS)
        except SetupError as error:
            raise SetupError(f"{self.name} needs the base that its adapter_config.json names: {error}") from error

    @cached_property
    def fingerprint(self) -> str:
        query_format = [self.family.opening, self.query_prefix, self.family.query_suffix]
        facts = [checkpoints.digest(self._content), self.lora_scale, query_format, self.layout.max_tokens, self.width]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))
