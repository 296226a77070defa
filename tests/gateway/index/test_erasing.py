"""A delete takes effect at once, and its pages are erased afterwards."""

import pytest

from pagelens_gateway.index.local import erasing
from pagelens_gateway.index.store import EVERYTHING, Binding
from tests.support.samples import unit_vectors
from tests.support.stores import find, put

MODEL = Binding(128, "model", "f")
VECTORS = unit_vectors(0, 2)


def traces(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and b"ylophon" in path.read_bytes()]


def fill(store):
    for name, word, pages in (("before", "violin", 3), ("secret", "xylophone", 48), ("after", "violin", 2)):
        texts = [f"{word} {word}{number}" for number in range(pages)]
        put(store, name, [VECTORS] * pages, name.encode(), MODEL, texts, metadata={"about": word})


@pytest.mark.parametrize("reindexed_pages", [0, 1000])
def test_erasing_goes_on_after_a_restart(open_store, tmp_path, monkeypatch, reindexed_pages):
    monkeypatch.setattr(erasing, "_REINDEX_PAGES", reindexed_pages)
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "erase", lambda catalog: iter(()))
        fill(store := open_store())
        store.delete("c", "secret", EVERYTHING)
        assert find(store, None, words=["xylophone"]) == [] and len(find(store, VECTORS, 99)) == 5
        assert traces(tmp_path) and not store.check().damage
        store = open_store()
    store.optimize("c")
    assert traces(tmp_path) == [] and not store.check().damage
    assert len(find(store, None, words=["violin"])) == 5

    put(store, "short", [VECTORS], None, MODEL, ["xylophone"])
    store.delete("c", "short", EVERYTHING)
    store.optimize("c")
    assert traces(tmp_path) == []


def test_a_backup_lacks_what_is_yet_to_be_erased(open_store, tmp_path):
    fill(store := open_store())
    store._threads.closed.set()  # no more background work
    store.delete("c", "secret", EVERYTHING)
    copied = b"".join(reply.chunk for reply in store.backup())
    assert traces(tmp_path) and b"violin" in copied and b"ylophon" not in copied
    assert list(store.spool.iterdir()) == []
