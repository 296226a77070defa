"""The choice of path, the batch budget, and running out of memory."""

import math
import weakref

import pynvml
import pytest
import torch

from pagelens_embedder import devices, visual
from pagelens_embedder.visual import trials
from pagelens_embedder.visual.packed import PackedModel
from pagelens_embedder.visual.stock import StockPath
from pagelens_embedder.visual.weights import Weights
from pagelens_proto.errors import SetupError
from tests.embedder.visual.reference import INPUTS, assert_same, embed

GIB = 2**30


@pytest.fixture
def tuned_by_default(monkeypatch):
    monkeypatch.setattr(devices, "prefers_tuned", lambda device: True)


def raising(error):
    def fail(*_):
        raise error

    return fail


def wrong_on_text(self, pieces, right=PackedModel.__call__):
    return right(self, pieces) if pieces[0].image else right(self, pieces).flip(0)


def test_the_tuned_path_serves_when_it_agrees(adapter, tuned_by_default):
    info = visual.load(str(adapter), "cpu", 1).info
    assert (info.runtime, info.fallback) == ("packed, sdpa, float32", "")
    assert "asked for" in visual.load(str(adapter), "cpu", 1, path="stock").info.fallback


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (raising(RuntimeError("no C\ncompiler")), "failed .RuntimeError: no C compiler"),
        (wrong_on_text, "mean cosine to the stock path is .*, under 0.99"),
        (lambda self, pieces, right=PackedModel.__call__: right(self, pieces) * torch.nan, "FloatingPointError"),
    ],
    ids=["fails", "wrong", "NaN"],
)
def test_a_bad_tuned_path_gives_way_to_stock(adapter, expected, tuned_by_default, monkeypatch, forward, reason):
    monkeypatch.setattr(PackedModel, "__call__", forward)
    with pytest.raises(SetupError, match=reason) as refusal:
        visual.load(str(adapter), "cpu", 1, path="tuned")
    model = visual.load(str(adapter), "cpu", 1)
    assert model.info.runtime.startswith("colpali-engine")
    assert model.info.fallback and str(refusal.value).startswith(model.info.fallback)
    # The library's module is now running on views of the fused weights.
    assert_same(*embed(model, INPUTS["landscape, resized"]), expected["landscape, resized"])


@pytest.mark.parametrize(
    ("seconds", "free", "pages"),
    [(0.016, 70 * GIB, 12), (0.016, 2 * GIB, 4), (0.001, 70 * GIB, 16), (0.5, 70 * GIB, 1), (0.016, 0, 1)],
    ids=["by a query's wait", "by memory", "capped", "slow card", "full card"],
)
def test_the_budget(seconds, free, pages):
    assert trials.pages_in_a_batch(seconds, GIB / 4, free) == pages


def test_the_budget_is_taken_from_the_card(model, monkeypatch):
    readings = {"mem_get_info": (GIB, 8 * GIB), "memory_allocated": 6 * GIB, "max_memory_allocated": 6.5 * GIB}
    for name, value in (readings | {"reset_peak_memory_stats": None}).items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(trials, "_BATCH_SECONDS", 1e6)
    page = model.prepare(trials.full_page(model.info.max_pixels), False)
    assert page.grid.rows * page.grid.columns == 768
    assert trials.cuda_budget(model) == 2 * page.tokens
    monkeypatch.setattr(model, "run", raising(MemoryError()))
    assert trials.cuda_budget(model) == page.tokens


def test_running_out_of_memory_frees_the_batch_before_the_cache(adapter, expected, monkeypatch):
    model, held, released = visual.load(str(adapter), "cpu", 1), [], []

    def exhaust(self, pieces):
        activations = torch.ones(8)
        held.append(weakref.ref(activations))
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(StockPath, "run", exhaust)
        patch.setattr(devices, "release_cache", lambda device: released.append(held[0]() is None))
        with pytest.raises(MemoryError):
            embed(model, INPUTS["tiny"])
        assert released == [True]
        patch.setattr(StockPath, "run", raising(RuntimeError("illegal instruction")))
        with pytest.raises(RuntimeError, match="illegal instruction"):
            embed(model, INPUTS["tiny"])
    assert_same(*embed(model, INPUTS["tiny"]), expected["tiny"])


def test_a_model_that_does_not_fit_says_so(adapter, monkeypatch):
    monkeypatch.setattr(Weights, "load", raising(torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(SetupError, match="does not fit in cpu memory"):
        visual.load(str(adapter), "cpu", 1)


def test_a_card_that_does_not_tell_its_use_still_tells_its_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (GIB, 8 * GIB))
    monkeypatch.setattr(torch.cuda, "utilization", lambda device: 75)
    assert devices.load_on(torch.device("cuda", 0)) == (7 * GIB, 0.75)
    monkeypatch.setattr(torch.cuda, "utilization", raising(pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)))
    used, busy = devices.load_on(torch.device("cuda", 0))
    assert used == 7 * GIB and math.isnan(busy)
