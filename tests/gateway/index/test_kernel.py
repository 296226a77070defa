"""The path that this process compiled, against NumPy. `test_kernel_paths` runs this file on each of the others."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagelens_gateway.index import estimating, scoring
from pagelens_gateway.index.codebook import CENTROIDS, train
from pagelens_gateway.index.encoding import Pages, decode, encode
from pagelens_gateway.index.kernels import estimates, lists
from pagelens_gateway.index.kernels.paths import PATH, PATHS
from pagelens_gateway.index.queries import Query
from pagelens_gateway.index.threads import Threads
from tests.support.samples import maxsim, unit_vectors

THREADS = Threads(2)

# The extremes are what overflow a narrow sum: every byte at its limit, and the query in line with the page.
KINDS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "all high": lambda rng, shape: np.ones(shape),
    "all low": lambda rng, shape: -np.ones(shape),
    "signs": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "sparse": lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.05),
    "any length": lambda rng, shape: rng.standard_normal(shape) * 10 ** rng.uniform(-6, 6, (shape[0], 1)),
    "zero": lambda rng, shape: np.zeros(shape),
}


def best_of(pages, query, k):
    return scoring.exact(THREADS, pages, Query(query, pages.code_norm), k)


def stored(pages, bits=False):
    encoded = [encode(page.astype(np.float32), bits) for page in pages]
    buffers = [np.frombuffer(one.data, np.uint8) for one in encoded]
    mapped = Pages(
        np.array([buffer.ctypes.data for buffer in buffers], np.int64),
        np.array([one.rows for one in encoded], np.int64),
        max(one.norm for one in encoded),
        max(one.code_norm for one in encoded),
        bits,
    )
    return mapped, [decode(one.data, one.rows, pages[0].shape[1], bits) for one in encoded], buffers


def test_the_path_is_the_one_asked_for():
    assert PATH.name == os.environ.get("PAGELENS_TEST_PATH", PATH.name)
    assert PATH in PATHS


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    width=st.sampled_from([1, 3, 4, 7, 64, 128, 130, 320, 4096]),
    tokens=st.integers(1, 100),
    rows=st.lists(st.integers(1, 110), min_size=1, max_size=8),
    page_kind=st.sampled_from(list(KINDS)),
    query_kind=st.sampled_from(list(KINDS)),
    k=st.integers(1, 4),
    bits=st.booleans(),
)
def test_scores_match_numpy(seed, width, tokens, rows, page_kind, query_kind, k, bits):
    rng = np.random.default_rng(seed)
    pages, values, _buffers = stored([KINDS[page_kind](rng, (count, width)) for count in rows], bits)
    query = KINDS[query_kind](rng, (tokens, width)).astype(np.float32)
    tolerance = 3e-5 * pages.norm * np.linalg.norm(query, axis=1).sum() + 1e-30

    rounded = query - Query(query, pages.code_norm).rounded[3][:, :width]
    rough = scoring.scan(THREADS, pages, Query(query, pages.code_norm))
    np.testing.assert_allclose(rough, [maxsim(rounded, page) for page in values], rtol=0, atol=tolerance)

    true = np.array([maxsim(query, page) for page in values])
    best, scores = best_of(pages, query, k)
    np.testing.assert_allclose(scores, true[best], rtol=0, atol=tolerance)
    np.testing.assert_allclose(scores, np.sort(true)[::-1][:k], rtol=0, atol=tolerance)


@pytest.mark.parametrize("repeated", [False, True])
def test_near_ties_come_in_true_order_on_all_threads(repeated):
    base = unit_vectors(0, 200)
    pages, values, _buffers = stored([base + 0.02 * unit_vectors(seed, 200) for seed in range(1, 400)])
    query = base[[0] * 32 if repeated else slice(32)] + unit_vectors(999, 1)
    true = np.array([maxsim(query, page) for page in values])
    best, _ = best_of(pages, query, 10)
    assert best.tolist() == np.argsort(-true)[:10].tolist()


def test_a_page_of_only_negative_similarities_scores_below_zero():
    pages, _, _buffers = stored([-np.ones((3, 8)) * scale for scale in (3, 1, 2, 4, 5)])
    best, scores = best_of(pages, np.ones((2, 8), np.float32), 2)
    assert best.tolist() == [1, 2]
    assert scores.tolist() == pytest.approx([-16, -32])


def test_equal_scores_come_by_position():
    pages, _, _buffers = stored([unit_vectors(1, 9)] * 50)
    assert best_of(pages, unit_vectors(2, 5), 7)[0].tolist() == list(range(7))


@pytest.mark.parametrize(("bits", "tokens"), [(False, 7), (True, 45)])
def test_records_and_estimates_match_numpy(bits, tokens, monkeypatch):
    pages, values, _buffers = stored([unit_vectors(seed, 50 + seed, 20) for seed in range(90)], bits)
    training = train(pages, 24)
    with pytest.raises(StopIteration) as finished:
        while True:
            next(training)
    codebook = finished.value.value
    records, begins, fits = codebook.code(pages)
    assert fits.min() > 0.9  # there are more centroids than vectors

    query = Query(unit_vectors(99, tokens, 20), max(pages.code_norm, codebook.code_norm))
    table, step = codebook.table(query)
    used = [records[begin + 1 : begin + 1 + 4 * records[begin]] // estimates.UNIT for begin in begins]
    guesses = np.array([table[:, ids].max(axis=1).sum(dtype=int) for ids in used])
    true = np.array([maxsim(query.vectors[:, :20], page) for page in values])
    assert np.std(guesses * step - true) < 0.5 * np.std(true)

    # Two spans of 40 pages and 10 in none, of which some are left out and two have no record.
    addresses = np.append(0, records.ctypes.data + 2 * begins)
    spans = [np.hstack([part.view("u2") for part in lists.invert(addresses[n : n + 40], CENTROIDS)]) for n in (1, 41)]
    coded = estimating.Coded(codebook, addresses, np.array([span.ctypes.data for span in spans]), 40)
    numbers = np.append([0, -1], np.random.default_rng(0).permutation(90)[:80] + 1)
    for least, hot in ((1000, 1), (1, 1), (1, 100), (1, CENTROIDS)):
        monkeypatch.setattr(estimating, "LEAST_PAGES", least)
        monkeypatch.setattr(estimating, "HOT", hot)
        order = estimating.Estimates(THREADS, pages[numbers - 1], numbers, coded, query)
        left = dict(enumerate(np.where(numbers > 0, guesses[numbers - 1], order.unknown)))
        for count in (3, 1, 20, 100):
            known = sorted(set(left.items()) - {(0, order.unknown), (1, order.unknown)}, key=lambda item: -item[1])
            wanted = {position: left.pop(position) for position in list(left) if left[position] >= known[:count][-1][1]}
            assert dict(zip(*order.take(count), strict=True)) == wanted
