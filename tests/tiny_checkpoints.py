"""A tiny random checkpoint of each family's real architecture. Each function returns the adapter's folder."""

from pathlib import Path
from typing import Any

import transformers
from colpali_engine import models

from benchmarks import random_checkpoint
from benchmarks.random_checkpoint import PROJECTIONS, QWEN_LAYOUT, QWEN_TARGETS, SIZES, tokenizer, write

_LAYERS = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}


def colqwen2_5(folder: Path) -> Path:
    return random_checkpoint.colqwen2_5(folder, SIZES["tiny"])


def colqwen2(folder: Path) -> Path:
    return _qwen2(folder, models.ColQwen2, models.ColQwen2Processor)


def biqwen2(folder: Path) -> Path:
    return _qwen2(folder, models.BiQwen2, models.BiQwen2Processor)


def _qwen2(folder: Path, model_class: Any, processor_class: Any) -> Path:
    size = SIZES["tiny"]
    processor, settings = random_checkpoint.qwen_parts(processor_class, size)
    vision = {"depth": 2, "embed_dim": 32, "num_heads": 2, "mlp_ratio": 2, "hidden_size": size.text_width}
    config = transformers.Qwen2VLConfig(vision_config=vision, **settings)
    return write(folder, model_class, config, processor, QWEN_LAYOUT, QWEN_TARGETS, rank=4)


def colpali(folder: Path) -> Path:
    words = tokenizer(["<pad>", "<eos>", "<bos>", "<image>"], pad_token="<pad>", eos_token="<eos>", bos_token="<bos>")
    images = transformers.SiglipImageProcessor(size={"height": 112, "width": 112}, image_seq_length=64)
    processor = models.ColPaliProcessor(images, words)
    config = transformers.PaliGemmaConfig(
        vision_config={**_LAYERS, "image_size": 112, "patch_size": 14, "vision_use_head": False},
        text_config={**_LAYERS, "num_key_value_heads": 1, "head_dim": 16, "vocab_size": len(words)},
        image_token_index=processor.image_token_id,
        projection_dim=32,
        hidden_size=32,
    )
    layout = {
        r"^model\.model\.language_model": "model.language_model.model",
        r"^model\.model\.vision_tower(\.vision_model)?": "model.vision_tower.vision_model",
        r"^model\.model\.": "model.",
    }
    targets = rf"(.*(language_model).*({PROJECTIONS}).*$|.*(custom_text_proj).*$)"
    return write(folder, models.ColPali, config, processor, layout, targets, rank=4)


def colsmol(folder: Path) -> Path:
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    specials = ["<|im_start|>", "<|im_end|>", "<image>", "<fake_token_around_image>", "<global-img>", *tiles]
    words = tokenizer([*specials, "<end_of_utterance>"], pad_token="<|im_end|>")
    images = transformers.Idefics3ImageProcessor(size={"longest_edge": 256}, max_image_size={"longest_edge": 64})
    processor = models.ColIdefics3Processor(images, words, image_seq_len=4)
    config = transformers.Idefics3Config(
        vision_config={**_LAYERS, "image_size": 64, "patch_size": 16},
        text_config={**_LAYERS, "num_key_value_heads": 1, "vocab_size": len(words), "pad_token_id": None},
        image_token_id=processor.image_token_id,
        pad_token_id=words.pad_token_id,
        scale_factor=2,
    )
    return write(folder, models.ColIdefics3, config, processor, {}, rf".*(model.text_model).*({PROJECTIONS}).*$", 4)
