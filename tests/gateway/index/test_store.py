import tempfile
import threading
import tracemalloc
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import apsw
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagelens_gateway.index import drafts
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.pages import Page
from pagelens_gateway.index.store import EVERYTHING, Binding, Search
from pagelens_proto.errors import Conflict, InvalidInput, NotFound, SetupError, StorageError
from pagelens_proto.v1.common_pb2 import Grid
from pagelens_proto.vectors import Embedding
from tests.support.samples import maxsim, unit_vectors
from tests.support.stores import ALL, find, page, put, target

A, B, C = (unit_vectors(seed, 20) for seed in range(3))


def names(store):
    return [one.document for one in store.documents(ALL, "", 1000)]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["put", "put", "put", "delete", "optimize", "restart"]), st.integers(0, 4)),
        max_size=25,
    ),
    st.integers(0, 1000),
)
def test_any_history_agrees_with_brute_force(steps, seed):
    rng, expected = np.random.default_rng(seed), {}
    with tempfile.TemporaryDirectory() as folder:
        store = LocalStore(Path(folder), 2, segment_bytes=20_000)
        for version, (action, number) in enumerate([("put", 0), *steps]):
            name = f"doc-{number}"
            if action == "put":
                pages = [unit_vectors(rng.integers(2**32), rng.integers(1, 200)) for _ in range(rng.integers(1, 5))]
                put(store, name, pages, metadata={"step": version})
                expected[name] = (pages, version)
            elif action == "delete":
                assert store.delete("c", name, EVERYTHING) == (expected.pop(name, None) is not None)
            elif action == "optimize":
                store.optimize("c")
            else:
                store.close()
                store = LocalStore(Path(folder), 2, segment_bytes=20_000)
            query, only = unit_vectors(version, 6), [name, "doc-1"] * (version % 2)
            matches = store.search(Search(replace(ALL, documents=tuple(only)), 100, query))
            assert {(one.document, one.page): one.score for one in matches} == pytest.approx(
                {
                    (name, number): maxsim(query, vectors)
                    for name, (pages, _) in expected.items()
                    for number, vectors in enumerate(pages, 1)
                    if not only or name in only
                },
                abs=0.02,
            )
            assert all(one.metadata == {"step": expected[one.document][1]} for one in matches)
            assert all(one.text == f"{one.document} page {one.page}" for one in matches)
            assert names(store) == sorted(expected)
            (counts,) = store.collections()
            assert (counts.documents, counts.pages) == (len(expected), sum(len(p) for p, _ in expected.values()))
        store.close()


def test_a_draft_is_unseen_until_its_commit_and_gone_after_a_restart(open_store, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    store = open_store()
    put(store, "doc", [A])
    draft = store.put(target("doc"), Binding(128), EVERYTHING)
    draft.add([page(2, C), page(1, B)])
    assert find(store, B) == [("doc", 1)]
    assert store.get("c", "doc", EVERYTHING)[0].pages == 1
    store = open_store()
    store.optimize("c")
    assert find(store, B) == [("doc", 1)]
    assert store.collections()[0].vector_bytes < 2 * A.size


def test_a_staged_draft_survives_compaction_and_being_overtaken(store, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    put(store, "gone", [C, C])
    with closing(store.put(target("slow"), Binding(128), EVERYTHING)) as draft:
        draft.add([page(1, A)])
        put(store, "quick", [B])
        assert find(store, B, 1) == [("quick", 1)]
        store.delete("c", "gone", EVERYTHING)
        store.optimize("c")
        draft.commit()
    assert find(store, A) == [("slow", 1), ("quick", 1)]
    assert find(store, A, documents=["quick"]) == [("quick", 1)]


def test_a_failed_first_write_leaves_no_collection(store, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    with pytest.raises(InvalidInput, match="page 2 has width 64"):
        put(store, "doc", [A, A[:, :64]])
    assert store.collections() == []


def test_searches_see_one_whole_version_while_it_is_replaced_and_compacted(store):
    put(store, "doc", [A] * 3, metadata={"pages": 3})
    stop, seen = threading.Event(), []

    def search():
        while not stop.is_set():
            seen.append([one.metadata["pages"] for one in store.search(Search(ALL, 100, A))])

    threads = [threading.Thread(target=search) for _ in range(2)]
    for thread in threads:
        thread.start()
    for version in range(60):
        put(store, "doc", [A] * (count := 1 + version % 7), metadata={"pages": count})
    stop.set()
    for thread in threads:
        thread.join()
    assert len(seen) > 10
    assert all(pages and pages == [len(pages)] * len(pages) for pages in seen)


def test_deleting_gives_the_space_back(store, tmp_path):
    for number in range(20):
        put(store, f"doc-{number}", [A, B])
    for number in range(1, 20):
        store.delete("c", f"doc-{number}", EVERYTHING)
    store.optimize("c")
    assert sum(path.stat().st_size for path in (tmp_path / "segments").iterdir()) < 4 * A.size
    assert store.delete_collection("c")
    assert not list((tmp_path / "segments").iterdir())


def test_a_copy_stays_until_its_last_document_goes(store, tmp_path):
    put(store, "one", [A], b"same")
    put(store, "two", [A], b"same", collection="other")
    put(store, "one", [A], b"new")
    assert sorted(path.read_bytes() for path in (tmp_path / "originals").iterdir()) == [b"new", b"same"]
    store.delete("other", "two", EVERYTHING)
    assert [path.read_bytes() for path in (tmp_path / "originals").iterdir()] == [b"new"]


def test_a_page_comes_back_with_its_origins(store):
    origins, grid = np.array([[-1, -1], [0, 7], [70_000, 3]], np.int32), Grid(rows=3, columns=8, extent_x=1, extent_y=2)
    with closing(store.put(target("doc"), Binding(128), EVERYTHING)) as draft:
        draft.add([Page(1, None), Page(2, Embedding(A[:3], origins, grid), "words", b"boxes")])
        assert draft.commit().empty_pages == [1]
    stored = store.page("c", "doc", 2, EVERYTHING)
    assert (stored.text, stored.boxes, stored.embedding.grid) == ("words", b"boxes", grid)
    np.testing.assert_array_equal(stored.embedding.origins, origins)
    np.testing.assert_allclose(stored.embedding.vectors, A[:3], atol=0.002)
    assert find(store, A) == [("doc", 2)]
    with pytest.raises(NotFound, match="pages 1 to 2"):
        store.page("c", "doc", 3, EVERYTHING)


def test_a_collection_takes_only_its_own_model(store):
    first, second = (store.put(target(name), Binding(128, name, name), EVERYTHING) for name in ("first", "second"))
    for draft in (first, second):
        draft.add([page(1, A)])
    first.commit()
    with pytest.raises(Conflict, match="holds first"):
        second.commit()
    with pytest.raises(Conflict):
        put(store, "own", [A])
    with pytest.raises(Conflict):
        find(store, A, fingerprint="second")
    assert find(store, A, fingerprint="first") == [("first", 1)]


def test_a_version_is_never_used_twice(store):
    first = put(store, "doc", [A], if_version=0).version
    store.delete("c", "doc", EVERYTHING, first)
    with pytest.raises(Conflict, match="does not exist"):
        put(store, "doc", [A], if_version=first)
    assert put(store, "doc", [B]).version > first
    with pytest.raises(Conflict):
        store.delete("c", "doc", EVERYTHING, first)


def test_a_short_segment_is_an_error_and_not_a_crash(open_store, tmp_path):
    put(open_store(), "doc", [A, B])
    (segment,) = (tmp_path / "segments").iterdir()
    segment.write_bytes(segment.read_bytes()[:100])
    with pytest.raises(StorageError, match=segment.name):
        find(open_store(), A)


def test_a_folder_of_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "originals").mkdir()
    (tmp_path / "originals" / "thesis.pdf").write_text("mine")
    with pytest.raises(SetupError, match="not new"):
        LocalStore(tmp_path, 1)
    assert (tmp_path / "originals" / "thesis.pdf").exists()


def test_a_newer_format_is_refused(tmp_path):
    LocalStore(tmp_path, 1).close()
    with closing(apsw.Connection(str(tmp_path / "catalog.sqlite"))) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SetupError, match=r"format 99.*upgrade"):
        LocalStore(tmp_path, 1)


def test_memory_does_not_follow_the_size_of_the_index(open_store, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 2**20)
    store, pages = open_store(segment_bytes=2**24), [unit_vectors(9, 755)] * 600 + [A]
    put(store, "first", [B, C])
    find(store, B, 1)  # loads the kernels
    tracemalloc.start()
    try:
        put(store, "large", pages)
        assert find(open_store(segment_bytes=2**24), A, 1) == [("large", 601)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 600 * 755 * 128 / 8
