import shutil
import threading
from itertools import islice

import numpy as np
import pytest

from benchmarks.corpora import Synthetic, unit
from pagelens_gateway.index import estimating, scoring
from pagelens_gateway.index.local import audit, searching, shortlist_files, training
from pagelens_gateway.index.local.audit import Record
from pagelens_gateway.index.local.shortlist_files import Shortlist
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.pooling import pool
from pagelens_gateway.index.store import EVERYTHING, Binding, Search
from tests.support.processes import wait_until
from tests.support.samples import maxsim, unit_vectors
from tests.support.stores import ALL, find, put

CORPUS = Synthetic(1500, seed=5)
QUERIES = CORPUS.queries(30)


def fill(store, pages, prefix="doc", **options):
    pages, number = iter(pages), 0
    while some := [page[:250] for page in islice(pages, 50)]:
        put(store, f"{prefix}-{number}", some, **options)
        number += 1


@pytest.fixture(scope="module", autouse=True)
def small_collections_count():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "LEAST_VECTORS", 50_000)
        patch.setattr(searching, "LEAST_VECTORS", 50_000)
        patch.setattr(shortlist_files, "SPAN", 200)
        patch.setattr(estimating, "LEAST_PAGES", 500)
        patch.setattr(audit, "IDLE_WAIT_SECONDS", 3600)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory, small_collections_count):
    store = LocalStore(folder := tmp_path_factory.mktemp("trained"), 2)
    fill(store, CORPUS.pages())
    store.optimize("c")
    store.close()
    return folder


@pytest.fixture
def store(trained, tmp_path, open_store):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return open_store(segment_bytes=2**28)


@pytest.fixture
def depths(monkeypatch):
    """How many pages each search on this thread scanned."""
    found, settle, thread = [], scoring.settle, threading.current_thread()

    def spy(threads, pages, query, k, scanned, rough):
        found.extend([len(scanned)] * (threading.current_thread() is thread))
        return settle(threads, pages, query, k, scanned, rough)

    monkeypatch.setattr(scoring, "settle", spy)
    return found


def recall(store, queries, **options):
    exact = [find(store, query, exact=True, **options) for query in queries]
    found = [find(store, query, **options) for query in queries]
    return np.mean([len({*ours} & {*true}) / len(true) for ours, true in zip(found, exact, strict=True)])


def generation(folder):
    (path,) = (folder / "shortlists").glob("*.records")
    return path


def test_it_finds_the_exact_hits_with_their_true_scores_in_a_share_of_the_pages(store, depths):
    assert recall(store, QUERIES) >= 0.99
    assert set(depths[:30]) == {1500}
    assert np.median(depths[30:]) < 600
    for match in store.search(Search(ALL, 10, QUERIES[0])):
        stored = store.page("c", match.document, match.page, EVERYTHING).embedding.vectors
        assert match.score == pytest.approx(maxsim(QUERIES[0], stored), abs=1e-4)


def test_lists_spare_most_estimates_and_follow_new_pages_across_a_restart(store, open_store, monkeypatch):
    estimated, take, thread = [], estimating.Estimates.take, threading.current_thread()

    def spy(order, count):
        estimated.extend([order.counts.sum()] * (threading.current_thread() is thread and count == 64))
        return take(order, count)

    fill(store, map(CORPUS.page, range(1500, 1800)), "more")
    store.optimize("c")
    monkeypatch.setattr(estimating.Estimates, "take", spy)
    for reopened in (False, True):
        store = open_store(segment_bytes=2**28) if reopened else store
        for number in (0, 199, 200, 1499, 1500, 1799):
            name = f"doc-{number // 50}" if number < 1500 else f"more-{number // 50 - 30}"
            assert find(store, CORPUS.page(number)[:32], 1) == [(name, number % 50 + 1)]
    assert max(estimated) < 400


@pytest.mark.parametrize("tokens", [1, 8, 100])
def test_any_query_length_and_k(store, tokens):
    assert recall(store, CORPUS.queries(10, tokens)) >= 0.97
    assert recall(store, CORPUS.queries(2, tokens), k=1000) == 1


@pytest.mark.parametrize("documents", [1, 5, 20, 30])
def test_a_filter_is_complete_at_every_selectivity(store, documents):
    names = [f"doc-{number}" for number in range(documents)]
    assert recall(store, QUERIES[:15], documents=names) >= 0.98
    assert all(len(hits := find(store, query, documents=names)) == 10 and hits[0][0] in names for query in QUERIES[:5])


def test_a_page_is_found_at_once_and_a_deleted_one_never(store):
    new = unit_vectors(0, 20)
    put(store, "new", [new])
    assert find(store, new, 1) == [("new", 1)]
    store.optimize("c")
    assert find(store, new, 1) == [("new", 1)]
    (best, _), *_ = find(store, QUERIES[0])
    store.delete("c", best, EVERYTHING)
    assert best not in [name for name, _ in find(store, QUERIES[0])]


def test_equal_pages_tie_as_they_do_in_an_exact_search(store):
    fill(store, [CORPUS.page(7)] * 200, "copy")
    store.optimize("c")
    assert find(store, CORPUS.page(7)[:32]) == [("doc-0", 8), *(("copy-0", page) for page in range(1, 10))]


def test_replacements_cost_no_training_and_searches_go_on(store, tmp_path):
    before = generation(tmp_path)
    for version in range(300):
        put(store, f"small-{version % 5}", [page := CORPUS.page(2000 + version)[:250]])
        if version % 10 == 0:
            assert find(store, page[:32], 1) == [(f"small-{version % 5}", 1)]
    store.optimize("c")
    assert generation(tmp_path) == before
    assert recall(store, QUERIES[:10]) >= 0.98


def test_a_new_topic_is_found_before_and_after_it_is_trained_for(store, tmp_path, depths):
    before, other = generation(tmp_path), Synthetic(300, seed=6)
    fill(store, other.pages(), "other")
    assert recall(store, other.queries(10)) >= 0.98
    store.optimize("c")
    assert generation(tmp_path) != before
    assert recall(store, other.queries(20)) >= 0.98
    assert np.median(depths[-20:]) < 900


def test_the_audit_sees_what_the_shortlist_cannot_and_restores_recall(store, open_store, monkeypatch):
    words = unit_vectors(1, 4)
    hosts = [np.vstack([CORPUS.page(3000 + n)[:246], unit(words + 0.4 * unit_vectors(n, 4))]) for n in range(10)]
    put(store, "hosts", hosts)
    put(store, "decoys", [unit(CORPUS.page(7)[:250] + 0.1 * unit_vectors(n, 250)) for n in range(300)])
    store.optimize("c")
    query = np.vstack([words.repeat(5, axis=0), CORPUS.page(7)[:12]])  # the decoys match the rest
    with monkeypatch.context() as unaudited:
        unaudited.setattr(audit.Audit, "offer", lambda *_: None)
        assert recall(store, [query]) < 0.7
    find(store, query)
    wait_until(lambda: store.collections()[0].caution and recall(store, [query]) == 1)
    assert store.collections()[0].recall < 0.99
    assert recall(open_store(segment_bytes=2**28), [query]) == 1


def test_caution_ignores_the_allowed_misses_and_relaxes_after_a_clean_run():
    record, caution = Record(), 0
    for number in range(2000):
        caution = record.add(0.9 if number % 30 == 0 else 1, caution)
    assert (caution, round(record.recall, 2)) == (0, 1)
    assert record.add(0.5, 0) == 1
    assert [record.add(1, 1) for _ in range(500)] == [1] * 499 + [0]


@pytest.mark.parametrize("pattern", ["*.records", "*.npz"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted"])
def test_a_damaged_shortlist_is_made_again(trained, tmp_path, open_store, depths, pattern, damage):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    (path,) = (tmp_path / "shortlists").glob(pattern)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink() if damage == "deleted" else path.write_bytes(data if damage == "flipped" else data[:1000])
    store = open_store(segment_bytes=2**28)
    assert recall(store, QUERIES[:3]) >= 0.96
    store.optimize("c")
    assert recall(store, QUERIES[:15]) >= 0.98
    assert np.median(depths[-15:]) < 600


def test_training_that_dies_harms_nothing(store, open_store, tmp_path, monkeypatch):
    before = generation(tmp_path)
    with monkeypatch.context() as dying:
        dying.setattr(Shortlist, "save", lambda *_: 1 / 0)
        fill(store, Synthetic(300, seed=6).pages(), "other")
        with pytest.raises(ZeroDivisionError):
            store.optimize("c")
        assert recall(store, QUERIES[:10]) >= 0.98
    open_store(segment_bytes=2**28).optimize("c")
    assert generation(tmp_path) != before


def test_sign_bits_are_32_times_smaller_and_still_find_the_page(open_store):
    store = open_store(segment_bytes=2**28)
    fill(store, islice(CORPUS.pages(), 400), binding=Binding(128, bits=True))
    store.optimize("c")
    assert store.collections()[0].vector_bytes == pytest.approx(400 * 250 * 128 * 4 / 32, rel=0.01)
    stored = store.page("c", "doc-1", 3, EVERYTHING).embedding.vectors
    np.testing.assert_allclose(stored, np.sign(CORPUS.page(52)[:250]) / 128**0.5, rtol=1e-5)
    assert find(store, CORPUS.page(52)[:32], 1) == [("doc-1", 3)]
    assert recall(store, QUERIES[:10]) >= 0.98


@pytest.mark.parametrize("rows", [1, 2, 9, 2400])
def test_pooling_merges_the_alike_and_keeps_their_length(rows):
    centres = unit_vectors(0, -(-rows // 3))
    vectors = 2 * unit(centres.repeat(3, axis=0) + 0.05 * unit_vectors(1, 3 * len(centres)))[:rows]
    pooled = pool(vectors, 3)
    assert len(centres) <= len(pooled) <= len(centres) + 2
    np.testing.assert_allclose(np.linalg.norm(pooled, axis=1), 2, rtol=1e-4)
    assert (pooled @ centres.T).max(axis=0).min() > 1.99
