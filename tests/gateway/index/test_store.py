import tracemalloc
from contextlib import closing

import apsw
import pytest

from pagelens_gateway.index import drafts
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.store import EVERYTHING, Binding
from pagelens_proto.errors import SetupError, StorageError
from tests.support.samples import unit_vectors
from tests.support.stores import find, page, put, target

A, B, C = (unit_vectors(seed, 20) for seed in range(3))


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
