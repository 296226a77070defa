"""What every store must do. QDRANT_URL, and QDRANT_API_KEY if it needs one, add a real server to those tried."""

import os
import secrets
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagelens_gateway.index import drafts
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.store import EVERYTHING, Binding, Scope, Search
from pagelens_gateway.index.words import query_words
from pagelens_gateway.where import parse_where
from pagelens_proto.errors import Conflict, Forbidden, InvalidInput, NotFound
from pagelens_proto.v1.common_pb2 import Grid
from pagelens_proto.vectors import Embedding
from tests.support.processes import wait_until
from tests.support.samples import maxsim, unit_vectors
from tests.support.stores import ALL, draft, find, page, put, target

A, B, C = (unit_vectors(seed, 20) for seed in range(3))
MODEL, NEXT_MODEL = Binding(128, "model", "f"), Binding(128, "next", "g")


@pytest.fixture(params=["folder", "local mode", "edge", *["server"] * ("QDRANT_URL" in os.environ)])
def open_store(request, new_place, tmp_path):
    """Opens the test's store, closing it first if it is open: a restart."""
    place, opened = request.param != "folder" and new_place(request.param), []

    def reopen():
        while opened:
            opened.pop().close()
        opened.append(place.open(tmp_path / secrets.token_hex(4)) if place else LocalStore(tmp_path, 2, 20_000))
        return opened[0]

    yield reopen
    while opened:
        opened.pop().close()


def names(store, among=ALL, prefix=""):
    return sorted(one.document for one in store.documents(among, "", 1000, prefix))


@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.sampled_from(["put", "put", "put", "delete", "optimize", "restart"]), st.integers(0, 4)),
        max_size=15,
    ),
    st.integers(0, 1000),
)
def test_any_history_agrees_with_brute_force(open_store, steps, seed):
    rng, expected = np.random.default_rng(seed), {}
    store = open_store()
    for name in names(store) if store.binding("c") else ():  # of the example before
        store.delete("c", name, EVERYTHING)
    for version, (action, number) in enumerate([("put", 0), *steps]):
        name = f"doc-{number}"
        if action == "put":
            pages = [unit_vectors(rng.integers(2**32), rng.integers(1, 60)) for _ in range(rng.integers(1, 5))]
            put(store, name, pages, metadata={"step": version})
            expected[name] = (pages, version)
        elif action == "delete":
            assert store.delete("c", name, EVERYTHING) == (expected.pop(name, None) is not None)
        elif action == "optimize":
            store.optimize("c")
        else:
            store = open_store()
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
    try:
        for version in range(15):
            put(store, "doc", [A] * (count := 1 + version % 7), metadata={"pages": count})
            wait_until(lambda version=version: len(seen) > version)
            if version % 5 == 0:
                store.optimize("c")
    finally:
        stop.set()
    for thread in threads:
        thread.join()
    assert all(pages and pages == [len(pages)] * len(pages) for pages in seen)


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
    for one in (first, second):
        one.add([page(1, A)])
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


def test_a_delete_during_an_upload_neither_widens_nor_half_commits(store, monkeypatch):
    put(store, "doc", [A], readers="legal")
    with draft(store, "doc") as short:
        store.delete("c", "doc", EVERYTHING)
        short.add([page(1, B)])
        assert short.commit().readers == ["legal"]
    assert find(store, B, scope=Scope(frozenset())) == []
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    with draft(store, "doc") as long:
        long.add([page(1, B)])
        store.delete("c", "doc", EVERYTHING)
        with pytest.raises(Conflict, match="deleted during"):
            long.commit()


@pytest.mark.parametrize(
    "binding", [MODEL, replace(MODEL, bits=True, pool=2), Binding(5), Binding(5, bits=True)], ids=str
)
def test_stored_pages_come_back_to_the_bit(store, binding):
    vectors = A if binding.fingerprint else A[:, :5] * np.logspace(-30, 14, len(A), dtype=np.float32)[:, None]
    pages = [page(1, vectors, "naïve 文字\0"), Page(2, None, note="blank"), page(3, 0 * vectors[:1])]
    with draft(store, "doc", binding) as written:
        written.add(pages)
        document = written.commit()
    assert (document.empty_pages, [(note.page, note.text) for note in document.notes]) == ([2], [(2, "blank")])
    found, stored = store.stored("c", "doc", range(1, 4), EVERYTHING)
    assert found == binding
    assert [one.to_message() for one in stored] == [
        Stored.of(one, binding.bits, binding.pool).to_message() for one in pages
    ]


def test_scores_keep_their_sign_their_size_and_their_order(store):
    for name in ("b", "a"):
        put(store, name, [-A[:1], -A[:1]], binding=MODEL)
    matches = store.search(Search(ALL, 3, 1e6 * A[:1]))
    assert [(one.document, one.page) for one in matches] == [("b", 1), ("b", 2), ("a", 1)]
    assert [one.score for one in matches] == pytest.approx([-1e6] * 3, rel=0.005)
    with pytest.raises(InvalidInput, match="width 64"):
        find(store, A[:, :64])


def test_a_page_of_16_384_vectors(store):
    long = np.vstack([np.tile(B[:4], (4095, 1)), A[:4]])
    put(store, "doc", [C, long], binding=MODEL, readers="red")
    matches = store.search(Search(ALL, 5, A[:4]))
    assert [(one.page, one.score) for one in matches] == [
        (number, pytest.approx(maxsim(A[:4], vectors), abs=0.02)) for number, vectors in ((2, long), (1, C))
    ]
    assert (find(store, A, scope=Scope(frozenset())), list(store.check().damage)) == ([], [])
    np.testing.assert_allclose(store.page("c", "doc", 2, EVERYTHING).embedding.vectors, long, atol=0.002)


def test_keywords_and_fusion(store):
    texts = ["Falling margins in Zürich", "贵州茅台 600519.SH", "हिन्दी भाषा", "margin margin margin", "other words"]
    put(store, "doc", [A, B, C, B, C], binding=MODEL, texts=texts)
    put(store, "hidden", [A], binding=MODEL, texts=["margin zurich"], readers="red")

    def pages(query, vectors=None):
        return [number for _, number in find(store, vectors, scope=Scope(frozenset()), words=query_words(query))]

    assert pages("margin") == [4, 1]
    assert [pages(query) for query in ("ZURICH falls", "茅台", "600519sh", "भाषा", "भ", "?")] == [
        [1],
        [2],
        [2],
        [3],
        [],
        [],
    ]
    assert pages("600519.SH", B)[:2] == [2, 4]
    assert pages("margin", B)[:2] == [4, 2]
    (match,) = store.search(Search(ALL, 1, words=["other"], neighbours=1))
    assert (match.maxsim, list(match.neighbours)) == (None, [(4, texts[3]), (5, texts[4])])


def test_labels_change_alone_and_hold_at_once(open_store):
    store, red, nobody = open_store(), Scope(frozenset({"red"})), Scope(frozenset({"", "*"}), public=False)
    put(store, "open", [A])
    first = put(store, "doc", [A, B], readers=["red", "blue"], metadata={"n": 1})
    assert [len(find(store, A, scope=scope)) for scope in (red, Scope(frozenset()), nobody)] == [3, 1, 0]
    assert store.update(target("doc", metadata={"n": 1}), red).version == first.version
    second = store.update(target("doc", readers="blue", metadata={"n": True}), red)
    assert second.version > first.version
    store = open_store()
    assert store.get("c", "doc", EVERYTHING)[0] == second
    assert find(store, A, scope=red) == [("open", 1)]
    assert [len(find(store, A, where=parse_where(where))) for where in ("n = 1", "n = true", "n != 1")] == [0, 2, 3]
    assert [(one.documents, one.pages) for one in store.collections({"c": red})] == [(1, 1)]
    with pytest.raises(Forbidden):
        put(store, "doc", [A], scope=red)
    with pytest.raises(NotFound):
        store.update(target("doc", readers="red"), red)
    assert not store.delete("c", "doc", red)
    assert put(store, "doc", [B]).readers == ["blue"]


def test_an_upload_takes_the_readers_of_its_commit(store, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    put(store, "doc", [A])
    with draft(store, "doc") as slow:
        slow.add([page(1, B)])
        store.update(target("doc", readers="legal"), EVERYTHING)
        assert slow.commit().readers == ["legal"]
    assert find(store, B, scope=Scope(frozenset())) == []


def test_a_list_pages_through_every_id_once(store):
    ids = [f"{folder}/{number}" for folder in ("a", "é", "a" * 4000) for number in range(4)]
    for name in ids:
        put(store, name, [A[:1]])
    listed = []
    while found := store.documents(ALL, listed[-1] if listed else "", 5):
        listed += [one.document for one in found]
        store.delete("c", listed[-1], EVERYTHING)  # the token need not exist any more
    assert sorted(listed) == sorted(ids)
    assert names(store, prefix="é/") == [name for name in names(store) if name.startswith("é/")] != []


def test_a_retry_reuses_what_an_abandoned_draft_staged(open_store):
    with draft(open_store(), "doc", MODEL) as first:
        first.add([page(1, A), page(2, B)])
    store = open_store()
    assert store.collections() == []
    with draft(store, "another", MODEL) as other, draft(store, "doc", MODEL) as second:
        assert len(other.reuse([page(1, A)])) == 1
        assert [one.number for one in second.reuse([page(1, C), page(2, A, "new text")])] == [1]
        second.add([page(1, C)])
        second.commit()
    assert (find(store, A, 1), store.page("c", "doc", 2, EVERYTHING).text) == ([("doc", 2)], "new text")


def test_a_copy_is_held_and_goes_with_its_document(store):
    put(store, "doc", [A], b"old", MODEL)
    _, old = store.get("c", "doc", EVERYTHING)
    with store.holding(old):
        assert old.copy.read_bytes() == b"old"
    put(store, "doc", [A], b"new", MODEL)
    store.optimize("c")
    with store.holding(old), store.holding(new := store.get("c", "doc", EVERYTHING)[1]):
        assert (old.copy.exists(), new.copy.read_bytes(), new.size, new.format) == (False, b"new", 3, "text")
    assert (list(store.check().damage), store.check().pages) == ([], 1)


def test_a_standby_follows_its_collection_and_changes_places_with_it(store):
    def mirror(name):
        version = store.get("c", name, EVERYTHING)[0].version
        put(store, name, [B], binding=NEXT_MODEL, collection="c~standby", if_version=version)

    for name in ("kept", "changed", "deleted"):
        put(store, name, [A], binding=MODEL, metadata={"n": 1})
        assert (store.lacking_in_standby("c", "", 10), store.switch("c")) == ([name], False)
        mirror(name)
    put(store, "changed", [A], binding=MODEL)
    store.delete("c", "deleted", EVERYTHING)
    store.update(target("kept", readers="red"), EVERYTHING)
    assert store.lacking_in_standby("c", "", 10) == ["changed"]
    with pytest.raises(Conflict):
        put(store, "changed", [B], binding=NEXT_MODEL, collection="c~standby", if_version=1)
    mirror("changed")
    before = store.documents(ALL, "", 10)
    assert store.switch("c")
    assert (store.binding("c"), store.binding("c~standby"), store.documents(ALL, "", 10)) == (NEXT_MODEL, MODEL, before)
    assert find(store, B, scope=Scope(frozenset())) == [("changed", 1)]
    assert store.delete_collection("c")
    assert (store.collections(), store.binding("c~standby"), store.delete_collection("c")) == ([], None, False)
    with pytest.raises(NotFound, match="no collection"):
        find(store, A)
