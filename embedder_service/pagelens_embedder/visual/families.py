"""The one table of model families, keyed by the architecture that a checkpoint's config.json names."""

from dataclasses import dataclass
from typing import Any

from colpali_engine import models

from pagelens_embedder.visual.pages import PageLayout, PaliLayout, QwenLayout, TiledLayout
from pagelens_proto.errors import SetupError


@dataclass(frozen=True)
class Family:
    name: str
    model: Any
    processor: Any
    layout: type[PageLayout]
    # The text formats are those that the published checkpoints were trained with. colpali-engine's have since
    # changed, so they are stated here. A query is: opening, query_prefix, the text, query_suffix.
    query_suffix: str
    query_prefix: str = "Query: "
    opening: str = ""
    single_vector: bool = False
    # Every token sees every other. transformers does that, and masks the padding, only given `token_type_ids`.
    bidirectional: bool = False


_QWEN_END = "<|endoftext|>"
COLQWEN2_5 = Family("ColQwen2.5", models.ColQwen2_5, models.ColQwen2_5_Processor, QwenLayout, _QWEN_END * 10)
FAMILIES = {
    family.model.__name__: family
    for family in (
        COLQWEN2_5,
        Family("ColQwen2", models.ColQwen2, models.ColQwen2Processor, QwenLayout, _QWEN_END * 10),
        Family("BiQwen2", models.BiQwen2, models.BiQwen2Processor, QwenLayout, _QWEN_END, single_vector=True),
        Family(
            "ColPali",
            models.ColPali,
            models.ColPaliProcessor,
            PaliLayout,
            "<pad>" * 10 + "\n",
            opening="<bos>",
            bidirectional=True,
        ),
        Family(
            "ColSmol", models.ColIdefics3, models.ColIdefics3Processor, TiledLayout, "<end_of_utterance>" * 10 + "\n"
        ),
    )
}


def family_of(name: str, architectures: list[str]) -> Family:
    for architecture in architectures:
        if architecture in FAMILIES:
            return FAMILIES[architecture]
    known = ", ".join(family.name for family in FAMILIES.values())
    raise SetupError(
        f"{name} is of an unknown family ({', '.join(architectures) or 'its config.json names none'}); "
        f"choose a colpali-engine checkpoint of {known}"
    )
