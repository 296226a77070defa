"""A checkpoint that would give wrong vectors is refused, by the names of its tensors."""

import dataclasses
import re

import numpy as np
import pytest
import torch
from colpali_engine.models import ColQwen2_5
from safetensors.torch import load_file

from benchmarks import random_checkpoint
from pagelens_embedder import visual
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.weights import Weights
from pagelens_proto.errors import SetupError
from tests.embedder.visual.reference import INPUTS, Library, assert_same, edit_json, edit_tensors, embed

BASE, LORA = "../base/model.safetensors", "adapter_model.safetensors"
Q = "base_model.model.model.layers.1.self_attn.q_proj"
CPU = torch.device("cpu")


def drop(pattern):
    return lambda tensors: [tensors.pop(key) for key in list(tensors) if re.search(pattern, key)]


def rename(old, new):
    return lambda tensors: tensors.update({new: tensors.pop(old)})


def poison(key, value=torch.nan):
    return lambda tensors: tensors[key].view(-1)[3].fill_(value)


@pytest.mark.parametrize("path", ["stock", "tuned"])
@pytest.mark.parametrize(
    ("file", "sabotage", "message"),
    [
        (BASE, drop("custom_text_proj"), r"missing \(custom_text_proj.weight, custom_text_proj.bias\)"),
        (BASE, drop(r"embed_tokens|^model\.norm"), r"missing \(language_model.embed_tokens.weight, .*\.norm.weight\)"),
        (LORA, drop("layers"), r"missing \(language_model.layers.0.self_attn.q_proj.lora_A.weight, .* and 24 more\)"),
        (LORA, drop(f"{Q}.lora_B"), r"missing \(language_model.layers.1.self_attn.q_proj.lora_B.weight\)"),
        (LORA, rename(f"{Q}.lora_A.weight", f"{Q}x.lora_A.weight"), rf"nowhere in the model \({Q}x.lora_A.weight\)"),
        (BASE, poison("visual.blocks.1.mlp.up_proj.weight"), r"NaN or infinity \(visual.blocks.1.mlp.up_proj.weight\)"),
        (BASE, poison("model.norm.weight", torch.inf), r"NaN or infinity \(language_model.norm.weight\)"),
        (LORA, poison(f"{Q}.lora_B.weight"), r"NaN or infinity \(language_model.layers.1.self_attn.q_proj.weight\)"),
    ],
    ids=["no head", "no embeddings", "no decoder adapter", "half a pair", "renamed", "NaN", "infinity", "adapter NaN"],
)
def test_a_sabotaged_checkpoint_is_refused(own_adapter, file, sabotage, message, path):
    edit_tensors(own_adapter / file, sabotage)
    with pytest.raises(SetupError, match=message):
        visual.load(str(own_adapter), "cpu", 1, path=path)


def test_a_base_of_another_shape_is_refused(own_adapter, tmp_path):
    random_checkpoint.colqwen2_5(tmp_path / "other", dataclasses.replace(random_checkpoint.SIZES["tiny"], text_mlp=80))
    edit_json(own_adapter / "adapter_config.json", base_model_name_or_path="../other/base")
    with pytest.raises(SetupError, match=r"wrong shape .*mlp.down_proj.lora_A.weight is \(4, 96\), not \(4, 80\)"):
        visual.load(str(own_adapter), "cpu", 1)


def test_a_truncated_file_is_refused(own_adapter):
    (own_adapter / BASE).write_bytes((own_adapter / BASE).read_bytes()[:-100])
    with pytest.raises(SetupError, match=r"model.safetensors is damaged"):
        visual.load(str(own_adapter), "cpu", 1)


def test_the_comparison_sees_what_a_loading_report_does_not(adapter):
    """The base alone is what is left when a loader drops the adapter, and the library finds no fault in it."""
    module, report = ColQwen2_5.from_pretrained(adapter.parent / "base", dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    with pytest.raises(SetupError, match=r"differ from the files \(language_model.layers.0.self_attn.q_proj.weight"):
        Weights(Checkpoint(str(adapter))).verify(module)


def test_the_comparison_covers_every_tensor(adapter):
    weights = Weights(Checkpoint(str(adapter)))
    module = weights.load(CPU, torch.float32, "sdpa")
    parameters = dict(module.named_parameters())
    assert len(parameters) == len(load_file(adapter / BASE))
    for name, parameter in parameters.items():
        original = parameter.clone()
        parameter.view(-1)[-1] += 0.01
        with pytest.raises(SetupError, match=rf"differ from the files \({name}\)"):
            weights.verify(module)
        parameter.copy_(original)


def test_the_adapter_is_merged_in_float32_and_rounded_once(adapter):
    module = Weights(Checkpoint(str(adapter))).load(CPU, torch.bfloat16, "sdpa")
    merged = module.language_model.layers[1].self_attn.q_proj.weight
    base, lora = load_file(adapter / BASE)["model.layers.1.self_attn.q_proj.weight"], load_file(adapter / LORA)
    down, up = lora[f"{Q}.lora_A.weight"], lora[f"{Q}.lora_B.weight"]
    exact = (base.double() + 2 * up.double() @ down.double()).bfloat16()
    assert (merged != exact).float().mean() < 0.002 < 0.05 < (base + 2 * up @ down != exact).float().mean()


def test_a_rank_stabilised_adapter_has_its_own_scale(own_adapter, expected):
    edit_json(own_adapter / "adapter_config.json", use_rslora=True)
    (embedding,) = embed(visual.load(str(own_adapter), "cpu", 1), INPUTS["passage"])
    assert_same(embedding, Library(own_adapter).embed(*INPUTS["passage"]))
    assert not np.allclose(embedding.vectors, expected["passage"], atol=0.01)


def test_a_checkpoint_saved_in_float16_does_not_run_in_it(own_adapter):
    edit_json(own_adapter / "../base/config.json", dtype="float16")
    edit_tensors(own_adapter / BASE, lambda tensors: tensors.update({key: one.half() for key, one in tensors.items()}))
    # An activation beyond float16's range, as the real vision tower has.
    edit_tensors(own_adapter / BASE, lambda tensors: tensors["visual.blocks.0.mlp.up_proj.bias"].fill_(60_000))
    model = visual.load(str(own_adapter), "cpu", 1)
    assert_same(*embed(model, INPUTS["tiny"]), Library(own_adapter).embed(*INPUTS["tiny"]))


def test_finite_weights_that_give_no_finite_vector_fail_the_batch(own_adapter):
    edit_tensors(own_adapter / BASE, lambda tensors: tensors["visual.merger.mlp.0.weight"].fill_(3e38))
    model = visual.load(str(own_adapter), "cpu", 1)
    with pytest.raises(FloatingPointError):
        embed(model, INPUTS["tiny"])
    assert np.isfinite(embed(model, INPUTS["passage"])[0].vectors).all()
