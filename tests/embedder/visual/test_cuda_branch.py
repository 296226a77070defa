"""The code that only CUDA runs, as far as it can be checked without a GPU."""

from itertools import pairwise

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.functional import scaled_dot_product_attention

from benchmarks import gpu_counts, random_checkpoint
from pagelens_embedder.visual import attention, graphs, trials
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.model import VisualModel
from pagelens_embedder.visual.packed import PackedModel
from pagelens_embedder.visual.tuned import TunedPath
from pagelens_embedder.visual.weights import Weights
from tests.embedder.visual.reference import INPUTS, assert_same, embed

CPU = torch.device("cpu")
needs_cuda_build = pytest.mark.skipif(not torch.version.cuda, reason="fake CUDA tensors need a CUDA build of torch")


def flash_on_cpu(query, key, value, bounds_q, bounds_k, longest_q, longest_k, dropout_p=0.0, causal=False):
    """The flash kernel's contract: it checks what the kernel requires, and leaves NaN in rows that it skips."""
    assert bounds_q.dtype == torch.int32 and bounds_q.is_contiguous() and torch.equal(bounds_q, bounds_k)
    assert 0 <= bounds_q.diff().min() <= bounds_q.diff().max() <= longest_q == longest_k and dropout_p == 0
    for tensor in (query, key, value):
        assert tensor.stride(2) == 1 and not any(n % 8 for n in (tensor.storage_offset(), *tensor.stride()[:2]))
    output = torch.full_like(query, torch.nan)
    for rows in (slice(start, end) for start, end in pairwise(bounds_q.tolist()) if end > start):
        q, k, v = (tensor[rows].transpose(0, 1) for tensor in (query, key, value))
        output[rows] = scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True).transpose(0, 1)
    return output


@pytest.fixture(params=["torch's flash attention", "flash-attn"])
def kernel(request, monkeypatch):
    monkeypatch.setattr(attention, "has_flash", lambda device, dtype: True)
    monkeypatch.setattr(attention, "flash_attn_kernel", lambda: flash_on_cpu if request.param == "flash-attn" else None)
    with torch.library._scoped_library("aten", "IMPL") as aten:
        aten.impl("_flash_attention_forward", lambda *args: (flash_on_cpu(*args[:9]), *torch.empty(4, 0)), "CPU")
        yield request.param


@pytest.fixture
def parts(adapter):
    checkpoint = Checkpoint(str(adapter))
    module = Weights(checkpoint).load(CPU, torch.float32, "sdpa")
    return checkpoint, module, PackedModel(module, checkpoint.processor.image_processor)


def test_flash_attention_and_fixed_shapes_match_the_library(parts, kernel, library, expected, monkeypatch):
    checkpoint, _, packed = parts
    replayed = []

    def capture(forward, stream):
        forward()
        return lambda: (replayed.append(len(output := forward())), output)[1]

    monkeypatch.setattr(graphs, "capture", capture)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: None)
    monkeypatch.setattr(packed, "compile", lambda: None)
    path = TunedPath(checkpoint, packed)
    path.accelerate(trials.full_page(10_000))
    model = VisualModel(checkpoint, path, CPU)
    assert kernel in model.info.runtime

    for name, embedding in zip(INPUTS, embed(model, *INPUTS.values()), strict=True):
        assert_same(embedding, expected[name])
    for texts, graph in [
        (["7" * 32], [32]),
        (["7" * 33], [64]),
        (["why", "7" * 20, "x", "margin"], [32]),
        (["x"] * 5, [64]),
        (["7" * 300, "8" * 212], [512]),
        (["7" * 513], []),
        (["x"] * 65, []),
    ]:
        replayed.clear()
        for text, embedding in zip(texts, embed(model, *((text, False) for text in texts)), strict=True):
            assert_same(embedding, library.embed(text, False))
        assert replayed == graph


def test_each_half_of_a_block_compiles_once_for_each_tower(parts, expected):
    checkpoint, _, packed = parts
    torch.compiler.reset()
    packed.compile(backend := CompileCounterWithBackend("aot_eager"))
    model = VisualModel(checkpoint, TunedPath(checkpoint, packed), CPU)
    for name in ("portrait", "tiny", "short query", "wide", "long query"):
        assert_same(*embed(model, INPUTS[name]), expected[name])
    assert backend.frame_count == 4


def test_fused_weights_are_aligned_and_not_held_twice(parts):
    _, module, packed = parts
    mlp, block = module.visual.blocks[0].mlp, packed._vision._blocks[0]
    assert (mlp.down_proj.weight.shape[1], block.down.weight.shape[1], len(block.gate_up.weight)) == (44, 64, 128)
    for layer, fused in ((mlp.gate_proj, block.gate_up), (mlp.up_proj, block.gate_up), (mlp.down_proj, block.down)):
        assert layer.weight.untyped_storage().data_ptr() == fused.weight.data_ptr()


@needs_cuda_build
def test_the_cuda_branch_traces_without_reading_the_device(parts):
    checkpoint, _, packed = parts
    model = VisualModel(checkpoint, TunedPath(checkpoint, packed), CPU)
    pieces = [piece for one in INPUTS.values() for piece in model.prepare(*one).pieces]
    query = model.prepare("why?", True).pieces
    with gpu_counts.on_fake_cuda(checkpoint) as traced:
        for batch, forward in ((pieces, traced), (query, graphs.TextGraph(traced, 32, lambda forward: forward))):
            vectors = forward(batch)
            assert (vectors.is_cuda, vectors.dtype) == (True, torch.float32)
            assert vectors.shape == (sum(len(piece.ids) for piece in batch), 128)
        with pytest.raises(RuntimeError):  # So a read in the forward pass would have shown.
            vectors[0, 0].item()


@needs_cuda_build
def test_a_batch_takes_one_attention_call_a_block_and_no_host_sync(tmp_path):
    folder = random_checkpoint.colqwen2_5(tmp_path, random_checkpoint.SIZES["narrow"])
    stock, on_cpu, on_cuda = gpu_counts.measure(folder, pages=1).values()
    assert stock["attention calls"] > 1000 and stock["host syncs"] > 50
    assert (on_cuda["attention calls"], on_cuda["host syncs"], on_cpu["host syncs"]) == (32 + 36, 0, 0)
