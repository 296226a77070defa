"""Checkpoints with random weights, laid out as the published ones are: a base, and a LoRA adapter that names it.

They are written with safetensors, in the published key names. `save_pretrained` would use today's module names,
and so hide every fault in the mapping between the two.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from colpali_engine.models import ColQwen2_5, ColQwen2_5_Processor
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen2_5_VLConfig, Qwen2VLImageProcessor, Qwen2VLVideoProcessor

PROJECTIONS = "down_proj|gate_proj|up_proj|k_proj|q_proj|v_proj|o_proj"
QWEN_LAYOUT = {r"^language_model\.": "model."}
QWEN_TARGETS = rf"(.*(model).*({PROJECTIONS}).*$|.*(custom_text_proj).*$)"
_QWEN_SPECIALS = ["endoftext", "im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad"]
_WORDS = "Query Describe user the image why did gross margin fall in second quarter of last year what is page"


@dataclass(frozen=True)
class Size:
    """The dimensions of a ColQwen2.5."""

    vision_depth: int
    vision_width: int
    vision_heads: int
    vision_mlp: int
    text_depth: int
    text_width: int
    text_heads: int
    text_mlp: int
    vocabulary: int
    rank: int


SIZES = {
    "full": Size(32, 1280, 16, 3420, 36, 2048, 16, 11008, 151_936, rank=32),
    "narrow": Size(32, 32, 2, 44, 36, 64, 4, 96, 512, rank=4),  # the real depth, hence the real number of calls
    "tiny": Size(2, 32, 2, 44, 2, 64, 4, 96, 512, rank=4),
}


def tokenizer(specials: list[str], **roles: str) -> Any:
    """Byte-level BPE, so that any text has tokens, with merges for a few words."""
    vocabulary = {symbol: index for index, symbol in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    merges = []
    for word in (spelling for bare in _WORDS.split() for spelling in (f"Ġ{bare}", bare.capitalize())):
        for end in range(2, len(word) + 1):
            if word[:end] not in vocabulary:
                vocabulary[word[:end]] = len(vocabulary)
                merges.append((word[: end - 1], word[end - 1]))
    core = Tokenizer(models.BPE(vocabulary, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(specials)
    return PreTrainedTokenizerFast(tokenizer_object=core, **roles)


def qwen_parts(processor_class: Any, size: Size) -> tuple[Any, dict[str, Any]]:
    """The processor, and the settings that Qwen2-VL and Qwen2.5-VL share."""
    words = tokenizer([f"<|{name}|>" for name in _QWEN_SPECIALS], pad_token="<|endoftext|>", eos_token="<|im_end|>")
    ids = {name: words.convert_tokens_to_ids(f"<|{name}|>") for name in _QWEN_SPECIALS}
    eighth = size.text_width // size.text_heads // 16
    text = {
        "num_hidden_layers": size.text_depth,
        "hidden_size": size.text_width,
        "num_attention_heads": size.text_heads,
        "num_key_value_heads": 2,
        "intermediate_size": size.text_mlp,
        "vocab_size": size.vocabulary,
        "rms_norm_eps": 1e-6,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e6,
            "mrope_section": [2 * eighth, *[3 * eighth] * 2],
        },
        "bos_token_id": ids["endoftext"],
        "eos_token_id": ids["im_end"],
    }
    settings = {
        "text_config": text,
        "image_token_id": ids["image_pad"],
        "video_token_id": ids["video_pad"],
        "vision_start_token_id": ids["vision_start"],
        "vision_end_token_id": ids["vision_end"],
    }
    images = Qwen2VLImageProcessor(size={"shortest_edge": 3136, "longest_edge": 602_112})
    return processor_class(images, words, Qwen2VLVideoProcessor()), settings


def colqwen2_5(folder: Path, size: Size, device: str = "cpu") -> Path:
    processor, settings = qwen_parts(ColQwen2_5_Processor, size)
    vision = {
        "depth": size.vision_depth,
        "hidden_size": size.vision_width,
        "num_heads": size.vision_heads,
        "intermediate_size": size.vision_mlp,
        "out_hidden_size": size.text_width,
        "fullatt_block_indexes": list(range(size.vision_depth - 1, -1, -8)),
    }
    config = Qwen2_5_VLConfig(vision_config=vision, **settings)
    return write(folder, ColQwen2_5, config, processor, QWEN_LAYOUT, QWEN_TARGETS, size.rank, device)


def write(
    folder: Path,
    model_class: Any,
    config: Any,
    processor: Any,
    layout: dict[str, str],
    targets: str,
    rank: int,
    device: str = "cpu",
) -> Path:
    """Write `folder`/base and `folder`/adapter, and return the second. `layout` renames modules to published keys."""
    generator = torch.Generator(device).manual_seed(0)

    def noise(shape: tuple[int, ...], deviation: float, mean: float = 0.0) -> torch.Tensor:
        values = torch.randn(shape, generator=generator, device=device) * deviation + mean
        return values.bfloat16().cpu()

    with torch.device("meta"):
        skeleton = model_class(config)
    base, lora = {}, {}
    for name, parameter in skeleton.named_parameters():
        key, shape = name, tuple(parameter.shape)
        if "lm_head" in name:
            continue
        for pattern, published in layout.items():
            key = re.sub(pattern, published, key)
        if len(shape) == 1:  # Norms that were all ones would look the same loaded or not.
            base[key] = noise(shape, 0.2, mean=float(name.endswith("weight")))
            continue
        base[key] = noise(shape, 1.0 if "embed_tokens" in name else parameter[0].numel() ** -0.5)
        if re.fullmatch(targets, module := key.removesuffix(".weight")):
            lora[f"base_model.model.{module}.lora_A.weight"] = noise((rank, shape[1]), shape[1] ** -0.5)
            lora[f"base_model.model.{module}.lora_B.weight"] = noise((shape[0], rank), 0.15 * rank**-0.5)

    config.architectures = [model_class.__name__]
    config.save_pretrained(folder / "base")
    save_file(base, folder / "base/model.safetensors", {"format": "pt"})
    for part in ("base", "adapter"):
        processor.save_pretrained(folder / part)
    save_file(lora, folder / "adapter/adapter_model.safetensors", {"format": "pt"})
    adapter = {
        "peft_type": "LORA",
        "task_type": "FEATURE_EXTRACTION",
        "base_model_name_or_path": str((folder / "base").resolve()),
        "r": rank,
        "lora_alpha": 2 * rank,
        "target_modules": targets,
    }
    (folder / "adapter/adapter_config.json").write_text(json.dumps(adapter))
    return folder / "adapter"
