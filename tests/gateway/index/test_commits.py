"""Writes that share a commit."""

import errno
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pagelens_gateway.index.store import EVERYTHING, Binding, Scope
from pagelens_proto import disk
from pagelens_proto.errors import Conflict, Forbidden, StorageError
from tests.support.processes import wait_until
from tests.support.samples import unit_vectors
from tests.support.stores import ALL, draft, find, page, put

MODEL = Binding(128, "model", "f")


def together(store, *writes):
    """Each one's result or error, having made them one group, in this order."""
    files, futures = store._files, []
    with ThreadPoolExecutor(len(writes)) as threads, files.catalog.write_lock:
        for write in writes:
            futures.append(threads.submit(write))
            wait_until(lambda: len(files.commits._waiting) == len(futures))
    return [future.exception() or future.result() for future in futures]


def writing(store, number, name=None, **fields):
    return partial(put, store, name or f"doc{number}", [unit_vectors(number, 9)], b"%d" % number, MODEL, **fields)


def names(store):
    return [one.document for one in store.documents(ALL, "", 100)]


def test_a_group_syncs_each_file_once_and_is_seen_in_its_order(store, monkeypatch):
    writing(store, 0)()
    find(store, unit_vectors(0, 9))
    monkeypatch.setattr(disk, "sync", lambda path, sync=disk.sync: synced.append(path.name) or sync(path))
    synced = []
    writes = [writing(store, 1), writing(store, 2), writing(store, 3, "doc1"), writing(store, 4)]
    together(store, *writes, partial(store.delete, "c", "doc2", EVERYTHING))
    assert sorted(synced) == ["00000001.vectors", "originals"]
    assert sorted(find(store, unit_vectors(3, 9))) == [("doc0", 1), ("doc1", 1), ("doc4", 1)]
    assert store.get("c", "doc1", EVERYTHING)[1].copy.read_text() == "3"
    assert not store.check().damage


def test_a_refused_write_fails_alone(store):
    claims = [writing(store, number, "same", if_version=0) for number in (1, 2)]
    first, second, third = together(store, *claims, writing(store, 3))
    assert (first.document, type(second), third.document) == ("same", Conflict, "doc3")
    assert (names(store), store.collections()[0].pages) == (["doc3", "same"], 2)
    assert find(store, None, words=["same"]) == [("same", 1)]
    assert not store.check().damage


def test_a_failed_sync_acknowledges_none_and_leaves_no_readers_behind(store, monkeypatch):
    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    writing(store, 0, readers="sales")()
    legal = Scope(frozenset({"legal"}), public=False)
    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync", fail)
        outcomes = together(store, writing(store, 1, readers="legal"), writing(store, 2, readers="legal", scope=legal))
    assert ([type(one) for one in outcomes], names(store)) == ([StorageError] * 2, ["doc0"])
    writing(store, 3, readers="board")()  # which takes the place that "legal" had in the undone transaction
    assert find(store, unit_vectors(3, 9), scope=legal) == []


def test_a_write_obeys_the_readers_set_earlier_in_its_group(store):
    with draft(store, "doc1", MODEL, Scope(frozenset({"sales"}))) as late:
        late.add([page(1, unit_vectors(2, 9))])
        assert type(together(store, writing(store, 1, readers="legal"), late.commit)[1]) is Forbidden
