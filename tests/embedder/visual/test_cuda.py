"""Parity on a real GPU. The model is shallow, with the real head widths, so that the real kernels run."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from benchmarks import random_checkpoint
from pagelens_embedder import canary, visual
from pagelens_embedder.visual.graphs import GRAPH_TOKENS
from tests.embedder.visual.reference import INPUTS, Library, embed, picture

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # The real widths too, so that the full-size benchmark finds its kernels in the compiler's cache.
    size = dataclasses.replace(random_checkpoint.SIZES["full"], vision_depth=2, text_depth=2, vocabulary=512)
    return random_checkpoint.colqwen2_5(tmp_path_factory.mktemp("shallow"), size, "cuda")


@pytest.fixture(scope="module")
def on_cpu(folder):
    return Library(folder)


@pytest.fixture(scope="module")
def in_float32(on_cpu):
    return {name: on_cpu.embed(*one) for name, one in INPUTS.items()}


@pytest.fixture(scope="module", params=["auto", "stock"])
def on_gpu(request, folder):
    torch.compiler.reset()
    model = visual.load(str(folder), "cuda", 4, path=request.param)
    assert (model.info.fallback == "") == (request.param == "auto"), model.info.fallback
    return model


def assert_close(embedding, vectors):
    """To bfloat16's rounding, vector by vector."""
    assert embedding.vectors.shape == vectors.shape
    assert (embedding.vectors * vectors).sum(axis=1).min() > 0.995


def test_inputs_alone_and_mixed_match_float32_and_compile_nothing_more(on_gpu, in_float32):
    with torch.compiler.set_stance("fail_on_recompile"):
        for name, mixed in zip(INPUTS, embed(on_gpu, *INPUTS.values()), strict=True):
            assert_close(mixed, in_float32[name])
            assert_close(*embed(on_gpu, INPUTS[name]), in_float32[name])
    canary.prove(on_gpu)


@pytest.mark.parametrize("tokens", GRAPH_TOKENS)
def test_a_graph_forgets_its_last_batch(on_gpu, on_cpu, tokens):
    for texts in (["7" * tokens], ["8" * (tokens // 2), "why", "fall"], ["9" * (tokens - 1)]):
        for text, embedding in zip(texts, embed(on_gpu, *((text, False) for text in texts)), strict=True):
            assert_close(embedding, on_cpu.embed(text, False))


def test_pages_uploaded_while_batches_run_arrive_whole(on_gpu, in_float32):
    names = ["portrait", "landscape, resized", "tall"] * 20
    with ThreadPoolExecutor(4) as pool:
        for name, item in zip(names, pool.map(lambda name: on_gpu.prepare(*INPUTS[name]), names), strict=True):
            assert_close(*on_gpu.embed([item]), in_float32[name])


def test_the_card_recovers_from_running_out_of_memory(on_gpu, in_float32):
    page = on_gpu.prepare(picture(672, 896), False)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**29) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(MemoryError):
            on_gpu.run(page.pieces * 64)
        assert_close(*embed(on_gpu, INPUTS["tiny"]), in_float32["tiny"])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_the_card_reports_its_load_and_a_budget(on_gpu):
    used, busy = on_gpu.device_load()
    assert used >= torch.cuda.memory_allocated() and not busy > 1
    assert on_gpu.info.batch_tokens > 768
