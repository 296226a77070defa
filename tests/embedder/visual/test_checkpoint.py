"""What a checkpoint's files decide: its family, its cap and its fingerprint."""

import json

import pytest
import torch

from pagelens_embedder import visual
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_proto.errors import SetupError
from tests.embedder.visual.reference import INPUTS, Library, assert_same, edit_json, edit_tensors, embed, picture


def publish_processor(adapter, **settings):
    """In the older layout that the published checkpoints have."""
    (adapter / "processor_config.json").unlink()
    kinds = {"image_processor_type": "Qwen2VLImageProcessor", "processor_class": "ColQwen2_5_Processor"}
    size = {"min_pixels": 3136, "size": {"shortest_edge": 3136, "longest_edge": 12_845_056}}
    (adapter / "preprocessor_config.json").write_text(json.dumps(kinds | size | settings))


@pytest.mark.parametrize("path", ["stock", "tuned"])
@pytest.mark.parametrize(
    ("settings", "cap", "grid"),
    [
        ({"max_pixels": 602_112}, 768, (31, 24)),
        ({"max_pixels": 12_845_056}, 768, (31, 24)),
        ({"max_pixels": 602_112, "max_num_visual_tokens": 64}, 64, (9, 7)),
    ],
)
def test_the_cap_on_visual_tokens_holds(own_adapter, settings, cap, grid, path):
    publish_processor(own_adapter, **settings)
    model = visual.load(str(own_adapter), "cpu", 1, path=path)
    letter, sliver = embed(model, (picture(1275, 1650), False), (picture(5000, 30), False))
    assert model.info.max_pixels == cap * 28 * 28
    assert (letter.grid.rows, letter.grid.columns) == grid
    assert (letter.origins[:, 0] >= 0).sum() == grid[0] * grid[1]
    assert (sliver.origins[:, 0] >= 0).sum() <= cap


def test_the_fingerprint_ignores_the_place_and_the_path(model, own_adapter):
    assert Checkpoint(str(own_adapter)).fingerprint == model.info.fingerprint


@pytest.mark.parametrize(
    "change",
    [
        lambda at: edit_tensors(at / "../base/model.safetensors", lambda all: all["custom_text_proj.bias"].neg_()),
        lambda at: edit_tensors(at / "adapter_model.safetensors", lambda all: next(iter(all.values())).neg_()),
        lambda at: edit_json(at / "adapter_config.json", lora_alpha=3),
        lambda at: edit_json(at / "processor_config.json", query_prefix=""),
        lambda at: edit_json(at / "processor_config.json", max_num_visual_tokens=512),
    ],
    ids=["base", "adapter", "scale", "query format", "cap"],
)
def test_the_fingerprint_follows_whatever_changes_the_vectors(own_adapter, change):
    before = Checkpoint(str(own_adapter)).fingerprint
    change(own_adapter)
    assert Checkpoint(str(own_adapter)).fingerprint != before


def test_a_checkpoint_may_state_its_query_prefix(own_adapter, library):
    edit_json(own_adapter / "processor_config.json", query_prefix="")
    (embedding,) = embed(visual.load(str(own_adapter), "cpu", 1), ("why?", True))
    assert_same(embedding, library.forward(library.processor.process_queries(["why?"])))


def test_a_checkpoint_with_no_adapter_loads(adapter):
    base = adapter.parent / "base"
    assert_same(*embed(visual.load(str(base), "cpu", 1), INPUTS["tiny"]), Library(base).embed(*INPUTS["tiny"]))


# The first is transformers' own class, which gives this backbone's images the positions of a line of text.
@pytest.mark.parametrize("architecture", ["ColQwen2ForRetrieval", "LlamaForCausalLM"])
def test_an_unknown_family_is_told_the_known_ones(own_adapter, architecture):
    edit_json(own_adapter / "../base/config.json", architectures=[architecture])
    with pytest.raises(SetupError, match=rf"{architecture}.* ColQwen2.5, ColQwen2, BiQwen2, ColPali, ColSmol$"):
        visual.load(str(own_adapter), "cpu", 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: edit_json(at / "adapter_config.json", use_dora=True), r"not a plain LoRA adapter \(use_dora\)"),
        (lambda at: edit_json(at / "adapter_config.json", base_model_name_or_path="./gone"), "needs the base"),
        (lambda at: (at / "adapter_config.json").write_text("{"), "cannot be read"),
        (lambda at: (at / "../base/config.json").unlink(), "cannot be read"),
        (lambda at: edit_json(at / "../base/config.json", text_config={"hidden_size": "wide"}), "cannot be read"),
        (lambda at: (at / "tokenizer.json").unlink(), "tokenizer"),
        (lambda at: (at / "../base/model.safetensors").unlink(), "no model.*safetensors"),
        (lambda at: (at / "adapter_model.safetensors").unlink(), "adapter_model.safetensors"),
    ],
)
def test_an_incomplete_checkpoint_gets_one_line(own_adapter, damage, message):
    damage(own_adapter)
    with pytest.raises(SetupError, match=message) as refusal:
        visual.load(str(own_adapter), "cpu", 1)
    assert "\n" not in str(refusal.value)


def test_a_tokenizer_of_another_model_is_refused(own_adapter):
    edit_json(own_adapter / "../base/config.json", image_token_id=7)
    with pytest.raises(SetupError, match="tokenizer"):
        visual.load(str(own_adapter), "cpu", 1)


@pytest.mark.parametrize("device", ["cuda", "mps", "tpu"])
def test_an_absent_device_is_never_replaced_by_the_cpu(adapter, monkeypatch, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(SetupError, match=device):
        visual.load(str(adapter), device, 1)
