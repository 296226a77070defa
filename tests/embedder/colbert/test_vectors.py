"""ColBERTv2 with its real weights."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pagelens_embedder import colbert
from pagelens_embedder.colbert import DEFAULT_MODEL
from pagelens_embedder.colbert.gpu import TorchEncoder
from pagelens_embedder.colbert.text_model import TextModel
from pagelens_proto.errors import InvalidInput

PASSAGES = [
    "Saturn's rings are made of ice, and orbit the planet at different speeds (Müller, 1998).",
    "Knead the dough for 10 minutes; let it rest, then bake it at 220 °C until the crust is brown.",
    "Q3 Q4 FY22 | 1,204 998 (37) | 12.5% 9.1%",
    "?!",
]
QUERIES = [
    "what are planetary rings made of?",
    "how hot should the oven be for bread",
    "In which quarter of the last financial year, if any, did the share of sales that came from spare parts and "
    "repairs first rise above the share that came from new machines, and by how many points?",
]
INPUTS = [(text, False) for text in PASSAGES] + [(text, True) for text in QUERIES]


def embed(model, inputs):
    return [one.vectors for one in model.embed([model.prepare(text, query) for text, query in inputs])]


def cosines(ours, theirs):
    assert [one.shape for one in ours] == [one.shape for one in theirs]
    return (np.concatenate(ours) * np.concatenate(theirs)).sum(axis=1)


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def reference():
    from sentence_transformers import MultiVectorEncoder

    peer = MultiVectorEncoder(DEFAULT_MODEL, device="cpu")
    # Its default cuts a query at 32 tokens. This pads a shorter one in the same way and leaves a longer one whole.
    peer[0].query_expansion = {"strategy": "min", "attend": False, "length": 32}
    queries = [peer.encode_query([query])[0] for query in QUERIES]
    return [np.asarray(vectors) for vectors in [*peer.encode_document(PASSAGES), *queries]]


def test_float32_matches_sentence_transformers(reference):
    assert len(reference[-1]) > 32
    for ours, theirs in zip(embed(colbert.load(DEFAULT_MODEL, "cpu", 2, "float32"), INPUTS), reference, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_gpu_encoder_matches_sentence_transformers_when_run_on_the_cpu(checkpoint, reference):
    encoder = TorchEncoder(checkpoint, "cpu", 2)
    encoder.batch_tokens = 100  # Several passes, each with padding.
    for ours, theirs in zip(embed(TextModel(checkpoint, encoder, "cpu"), INPUTS), reference, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_int8_is_the_default_and_stays_close_to_sentence_transformers(tuned, reference):
    assert (tuned.info.runtime, tuned.info.fallback, tuned.info.width) == ("onnxruntime int8", "", 128)
    found = cosines(embed(tuned, INPUTS), reference)
    assert found.mean() > 0.999
    assert found.min() > 0.98


def test_int8_is_as_close_on_a_cpu_without_vnni(tuned, reference, tmp_path):
    script = f"""
import sys
import numpy as np
from benchmarks import text_avx2
try:
    text_avx2.hide_newer_instructions()
except OSError as error:
    print(error)
    sys.exit(77)
from pagelens_embedder import colbert
model = colbert.load({DEFAULT_MODEL!r}, "cpu", 2)
np.savez(sys.argv[1], *(one.vectors for one in model.embed([model.prepare(*one) for one in {INPUTS!r}])))
print(model.info.runtime)"""
    assert run_python(script, tmp_path / "vectors.npz").strip() == "onnxruntime int8"
    with np.load(tmp_path / "vectors.npz") as vectors:
        assert cosines(list(vectors.values()), reference).mean() > 0.999


def test_vectors_do_not_depend_on_batch_mates(tuned):
    # Enough to be spread over the workers, with an odd window left over for all threads.
    inputs = [*INPUTS, (" ".join(PASSAGES) * 5, False)]
    for together, one in zip(embed(tuned, inputs), inputs, strict=True):
        np.testing.assert_allclose(together, embed(tuned, [one])[0], atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)


def test_the_end_of_a_long_page_is_found_and_located(tuned):
    page = "The committee met again and approved the minutes. " * 70 + PASSAGES[0]
    embedding, query = tuned.embed([tuned.prepare(page, False), tuned.prepare("saturn", True)])
    start, end = embedding.origins[np.argmax(embedding.vectors @ query.vectors[2])]
    assert page[start:end] == "Saturn"


def test_an_image_is_refused_with_the_name_of_a_visual_model(tuned):
    with pytest.raises(InvalidInput, match=r"vidore/colqwen2\.5") as refusal:
        tuned.prepare(Image.new("RGB", (8, 8)), False)
    assert refusal.value.reason == "UNSUPPORTED"


def test_a_warm_start_imports_nothing_heavy_and_opens_no_socket(tuned):
    script = f"""
import sys
def forbid(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(forbid)
from pagelens_embedder import colbert
model = colbert.load({DEFAULT_MODEL!r}, "cpu", 2)
model.embed([model.prepare("a query", True)])
print(*sys.modules)"""
    modules = set(run_python(script).split())
    assert "onnxruntime" in modules
    assert not modules & {"torch", "transformers", "onnx", "safetensors", "huggingface_hub.hf_api"}
