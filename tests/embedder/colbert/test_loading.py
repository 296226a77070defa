"""Checkpoints that must be refused, and what must and must not change a fingerprint."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from pagelens_embedder import colbert
from pagelens_embedder.colbert import graph
from pagelens_embedder.colbert.checkpoint import Checkpoint
from pagelens_proto.errors import SetupError

BIAS = "bert.encoder.layer.1.output.dense.bias"


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        (lambda tensors: tensors.pop("linear.weight"), r"lacks linear\.weight"),
        (lambda tensors: tensors.pop(BIAS), r"lacks encoder\.layer\.1\.output\.dense\.bias"),
        (lambda tensors: tensors[BIAS].put(3, np.nan), r"NaN or infinity in encoder\.layer\.1\.output\.dense\.bias"),
        (lambda tensors: tensors["linear.weight"].put(0, np.inf), r"NaN or infinity in linear\.weight"),
        (lambda tensors: tensors.update({BIAS: np.ones(5)}), r"config\.json in encoder\.layer\.1\.output\.dense"),
        (lambda tensors: tensors.update({"linear.bias": np.ones(16)}), r"linear\.bias"),
    ],
)
def test_a_sabotaged_checkpoint_is_refused_even_where_a_sound_one_was_converted(tiny, sabotage, message):
    colbert.load(tiny(), "cpu", 1, "float32")
    with pytest.raises(SetupError, match=message):
        colbert.load(tiny(sabotage), "cpu", 1, "float32")


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_named_in_one_line(tiny, file):
    path = Path(tiny()) / file
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(SetupError, match=f"^.*unusable {file}.*$"):
        colbert.load(str(path.parent), "cpu", 1)
    path.unlink()
    with pytest.raises(SetupError, match=f"has no {file}"):
        colbert.load(str(path.parent), "cpu", 1)


def test_the_fingerprint_ignores_place_precision_and_how_the_config_is_written(tiny):
    first, second = tiny(), Path(tiny(name="copy"))
    config = json.loads((second / "config.json").read_text()) | {"transformers_version": "9"}
    (second / "config.json").write_text(json.dumps(config, indent=4))
    (second / "artifact.metadata").write_text('{"query_maxlen": 32, "doc_maxlen": 180}')
    models = colbert.load(first, "cpu", 1), colbert.load(str(second), "cpu", 2, "float32")
    assert models[0].info.runtime != models[1].info.runtime
    assert models[0].info.fingerprint == models[1].info.fingerprint


def test_the_fingerprint_follows_the_weights_and_the_query_format(tiny):
    folders = [tiny(), tiny(lambda tensors: tensors[BIAS].put(0, 0.5), "weight"), tiny(name="format")]
    (Path(folders[2]) / "artifact.metadata").write_text('{"query_maxlen": 48}')
    assert len({Checkpoint(folder).fingerprint for folder in folders}) == 3


def test_a_folder_copy_of_the_hub_model_has_its_fingerprint(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (copy := tmp_path / "copy").mkdir()
    for file in checkpoint.folder.iterdir():
        try:
            (copy / file.name).hardlink_to(file.resolve())
        except OSError:
            shutil.copy(file, copy)
    assert Checkpoint(str(copy)).fingerprint == checkpoint.fingerprint


def test_another_checkpoint_s_own_format_is_followed(tiny):
    from sentence_transformers import MultiVectorEncoder

    metadata = {"query_maxlen": 20, "attend_to_mask_tokens": True, "mask_punctuation": False}
    (Path(folder := tiny()) / "artifact.metadata").write_text(json.dumps(metadata))
    model, peer = colbert.load(folder, "cpu", 1, "float32"), MultiVectorEncoder(folder, device="cpu")
    query, passage = model.embed([model.prepare("well, why?", query) for query in (True, False)])
    np.testing.assert_allclose(query.vectors, peer.encode_query(["well, why?"])[0], atol=1e-5)
    np.testing.assert_allclose(passage.vectors, peer.encode_document(["well, why?"])[0], atol=1e-5)


def test_int8_that_is_wrong_gives_way_to_float32_and_says_so(tiny, monkeypatch):
    to_int8 = graph.to_int8
    monkeypatch.setattr(graph, "to_int8", lambda weight: to_int8(weight[::-1]))
    info = colbert.load(tiny(), "cpu", 1).info
    assert info.runtime == "onnxruntime float32"
    assert "int8 has a mean cosine of only" in info.fallback


def test_a_damaged_conversion_names_the_folder_to_delete(tiny, tmp_path):
    colbert.load(folder := tiny(), "cpu", 1)
    [weights] = (tmp_path / "cache").rglob("model.weights")
    weights.write_bytes(b"")
    with pytest.raises(SetupError, match=f"delete {weights.parent}"):
        colbert.load(folder, "cpu", 1)
    shutil.rmtree(weights.parent)
    assert colbert.load(folder, "cpu", 1).info.runtime == "onnxruntime int8"


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_gpu_is_used_or_refused_and_never_replaced(tiny, device):
    if not torch.get_device_module(device).is_available():
        with pytest.raises(SetupError, match=f"no {device} device"):
            colbert.load(tiny(), device, 2)
        return
    models = colbert.load(tiny(), device, 2), colbert.load(tiny(), "cpu", 2, "float32")
    ours, exact = (model.embed([model.prepare("a query", True)])[0].vectors for model in models)
    np.testing.assert_allclose(ours, exact, atol=1e-3)


def test_a_gpu_without_torch_names_the_extra(tiny, monkeypatch):
    monkeypatch.delitem(sys.modules, "pagelens_embedder.colbert.gpu", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SetupError, match=r"needs torch.*\[colqwen\]"):
        colbert.load(tiny(), "cuda", 1)
