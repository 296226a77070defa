import pytest

from pagelens_gateway.index import drafts
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.store import EVERYTHING, Binding
from pagelens_proto.errors import StorageError
from tests.support.samples import unit_vectors
from tests.support.stores import draft, find, page, put

A, B, C = (unit_vectors(seed, 60) for seed in range(3))
MODEL = Binding(128, "model", "f")


def damage(store):
    return [(one.file.partition("/")[0], one.document) for one in store.check().damage]


def on_disk(folder, word):
    return [path.name for path in folder.rglob("*") if path.is_file() and word in path.read_bytes()]


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 4
    path.write_bytes(data)


def test_check_names_a_flipped_bit_and_writing_again_repairs_it(open_store, tmp_path):
    store = open_store()
    for name, vectors in (("a", A), ("b", B)):
        put(store, name, [vectors], name.encode(), MODEL)
    assert (damage(store), store.check().pages) == ([], 2)
    flip(min((tmp_path / "segments").iterdir()), 9000)
    flip(store.get("c", "a", EVERYTHING)[1].copy, 0)
    assert damage(store) == [("segments", "b"), ("originals", "a")]
    with pytest.raises(StorageError, match="damaged"):
        store.page("c", "b", 1, EVERYTHING)
    with draft(store, "b", MODEL) as again:
        assert len(again.reuse([page(1, B)])) == 1
    for name, vectors in (("a", A), ("b", B)):
        put(store, name, [vectors], name.encode(), MODEL)
    assert damage(store) == []


@pytest.mark.parametrize("size", [9000, None])
def test_a_lost_segment_fails_searches_until_its_documents_are_replaced(open_store, tmp_path, size):
    put(store := open_store(), "a", [A])
    put(store, "b", [B])
    (segment,) = (tmp_path / "segments").iterdir()
    segment.write_bytes(segment.read_bytes()[:size]) if size else segment.unlink()
    store = open_store()
    assert damage(store) == [("segments", "a"), ("segments", "b")]
    put(store, "a", [A[:3]])
    store.optimize("c")
    with pytest.raises(StorageError, match="pagelens check"):
        find(store, B)
    put(store, "b", [B])
    assert (find(store, B), damage(store)) == ([("b", 1), ("a", 1)], [])


def test_check_names_a_damaged_catalog(open_store, tmp_path):
    put(store := open_store(), "a", [A], texts=["word " * 20_000], binding=MODEL)
    store.close()
    with (tmp_path / "catalog.sqlite").open("r+b") as file:
        file.seek(-3 * 4096, 2)
        file.write(b"\xff" * 4096)
    assert {one.file for one in open_store().check().damage} == {"catalog.sqlite"}


def test_a_backup_is_of_one_moment_whatever_happens_during_it(store, tmp_path_factory):
    for number in range(6):
        put(store, f"doc-{number}", [unit_vectors(number, 60)], f"file {number}".encode(), MODEL)
    folder = tmp_path_factory.mktemp("copy")
    for index, chunk in enumerate(store.backup()):
        if index == 0:
            put(store, "later", [A], b"later", MODEL)
            for number in range(6):
                store.delete("c", f"doc-{number}", EVERYTHING)
            store.optimize("c")
        (folder / chunk.file).parent.mkdir(exist_ok=True)
        with (folder / chunk.file).open("ab") as file:
            file.write(chunk.chunk)
    restored = LocalStore(folder, 1)
    assert (damage(restored), restored.check().documents) == ([], 6)
    assert find(restored, unit_vectors(4, 60), 1) == [("doc-4", 1)]
    restored.close()
    assert len(list((store.spool.parent / "originals").iterdir())) == 1


@pytest.mark.parametrize("how", ["delete", "replace", "delete the collection"])
def test_text_that_is_deleted_leaves_the_disk(store, tmp_path, how):
    put(store, "other", [B], b"other", MODEL)
    put(store, "secret", [A], b"xylophonist", MODEL, ["the xylophonist " * 2000], metadata={"who": "xylophonist"})
    with draft(store, "secret", MODEL) as abandoned:
        abandoned.add([page(1, C, "a xylophonist draft")])
    for number in range(20):
        put(store, f"later-{number}", [B], None, MODEL)
    assert on_disk(tmp_path, b"ylophonist")
    if how == "replace":
        put(store, "secret", [A], b"new", MODEL, metadata={})
    else:
        store.delete("c", "secret", EVERYTHING) if how == "delete" else store.delete_collection("c")
    store.optimize("c")
    assert on_disk(tmp_path, b"ylophonist") == []


def test_an_abandoned_draft_is_reused_and_then_expires(open_store, tmp_path, monkeypatch):
    with draft(open_store(), "doc", MODEL) as first:
        first.add([page(1, A, "zeppelin")])
    store = open_store()
    with draft(store, "another", MODEL) as other, draft(store, "doc", MODEL) as second:
        assert len(other.reuse([page(1, A)])) == 1
        assert [one.number for one in second.reuse([page(1, B), page(2, A)])] == [1]
    monkeypatch.setattr(drafts, "DRAFT_SECONDS", -1)
    store.optimize("c")
    assert on_disk(tmp_path, b"zeppelin") == list((tmp_path / "segments").iterdir()) == []


def test_failing_again_and_again_keeps_one_draft(store, tmp_path):
    for attempt, pages in enumerate((1, 3, 2, 1)):
        with draft(store, "doc", MODEL) as failed:
            failed.add([page(number, A, f"attempt{attempt}") for number in range(1, pages + 1)])
    store.optimize("c")
    assert [bool(on_disk(tmp_path, f"attempt{attempt}".encode())) for attempt in range(4)] == [
        False,
        True,
        False,
        False,
    ]
