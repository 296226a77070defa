"""Writers that stop, stall and race, with a second gateway watching."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from pagelens_gateway.index import drafts
from pagelens_gateway.index.remote import layout
from pagelens_gateway.index.store import EVERYTHING, Binding, Scope, Search, Selection
from pagelens_gateway.where import parse_where
from pagelens_proto.errors import Busy, Conflict, NotFound, Unavailable
from tests.support.samples import unit_vectors
from tests.support.stores import ALL, draft, find, page, put, target

A, B = (unit_vectors(seed, 4) for seed in range(2))
MODEL = Binding(128, "model", "f")


def intercept(store, around):
    """`around(call)` now makes each of the store's requests, to either server."""
    qdrant, bucket = store._unchecked.qdrant, store._unchecked.bucket
    for owner, name in ((qdrant, "_call"), (bucket, "put"), (bucket, "delete")):
        real = getattr(owner, name)
        setattr(owner, name, lambda *arguments, real=real: around(lambda: real(*arguments)))


def stop_at(store, step):
    """That request is made, and its answer lost; no later one is made. Returns whether that has happened."""
    made = []

    def around(call):
        if len(made) <= step:
            made.append(result := call())
        if len(made) > step:
            raise Unavailable("stopped", "NO_STORE")
        return result

    intercept(store, around)
    return lambda: len(made) > step


def state(store):
    """All that a reader can learn of the document, which must agree with itself."""
    try:
        document, original = store.get("c", "doc", EVERYTHING)
    except NotFound:
        with suppress(NotFound):
            assert find(store, A) == find(store, None, words=["page"]) == store.documents(ALL, "", 9) == []
        return None
    label, (group,) = document.metadata.fields["v"].text, document.readers
    pages = [("doc", number) for number in range(1, document.pages + 1)]
    for among in (ALL, Selection("c", Scope(frozenset({group})), parse_where(f"v = {label}"))):
        assert sorted((one.document, one.page) for one in store.search(Search(among, 99, A))) == pages
    assert find(store, A, scope=Scope(frozenset({"old", "new"} - {group}))) == []
    assert sorted(find(store, None, words=["page"])) == pages
    assert [(one.documents, one.pages) for one in store.collections()] == [(1, document.pages)]
    with store.holding(original):
        return original.copy.read_bytes(), document.pages, label, group


def write(store, version, pages):
    put(store, "doc", [A] * pages, version.encode(), MODEL, metadata={"v": version}, readers=version)


def leftovers(place, qdrant):
    """Points and copies, beyond the catalog."""
    shards = [shard for name, shard in qdrant.engine.shards.items() if not name.endswith("catalog")]
    return sum(shard.info().points_count for shard in shards), len(place.copies())


OLD = (b"old", 3, "old", "old")
WRITES = {
    "first": (lambda store: write(store, "new", 2), (b"new", 2, "new", "new")),
    "replace": (lambda store: write(store, "new", 2), (b"new", 2, "new", "new")),
    "relabel": (
        lambda store: store.update(target("doc", metadata={"v": "new"}, readers="new"), EVERYTHING),
        (b"old", 3, "new", "new"),
    ),
    "delete": (lambda store: (store.delete("c", "doc", EVERYTHING), store.optimize("c")), None),
    "drop": (lambda store: store.delete_collection("c"), None),
}


@pytest.mark.parametrize("kind", WRITES)
def test_a_writer_stopped_at_any_step_leaves_the_old_or_the_new(kind, open_store, place, qdrant, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    monkeypatch.setattr(drafts, "DRAFT_SECONDS", -5)
    monkeypatch.setattr(layout, "INDEXES", {name: layout.INDEXES[name] for name in ("revision", "words")})
    (change, new), old, seen = WRITES[kind], None if kind == "first" else OLD, []
    reader, writer = open_store(), open_store()
    writer.probe()
    for step in itertools.count():
        write(reader, "old", 3) if old else reader.delete_collection("c")
        stopped, acknowledged = stop_at(writer, step), False
        with suppress(Unavailable):
            change(writer)
            acknowledged = True
        seen.append(found := state(reader))
        assert found in ((new,) if acknowledged else (old, new))
        reader.optimize("c")
        assert state(reader) == found
        assert leftovers(place, qdrant) == ((found[1] + 1, 1) if found else (0, 0))
        assert not reader.check().damage
        if not stopped():
            break
        for owner in (writer._unchecked.qdrant, writer._unchecked.bucket):  # it comes back to life
            for name in ("_call", "put", "delete"):
                vars(owner).pop(name, None)
    assert seen == [old] * seen.index(new) + [new] * (len(seen) - seen.index(new))
    assert seen[0] == old


def at_step(store, step, action):
    """Runs `action` before that request. Returns whether it has."""
    steps = itertools.count()
    ran = []
    intercept(store, lambda call: (ran.append(action()) if next(steps) == step else None, call())[1])
    return lambda: bool(ran)


def test_two_writers_meeting_at_any_step_leave_one_whole_version(open_store, place, qdrant):
    other = open_store()
    write(other, "old", 1)
    for step in itertools.count():
        (writer := open_store()).probe()
        met = at_step(writer, step, lambda: write(other, "old", 3))
        write(writer, "new", 2)
        other.optimize("c")
        assert (found := state(other)) in (OLD, (b"new", 2, "new", "new"))
        assert leftovers(place, qdrant) == (found[1] + 1, 1)
        if not met():
            break


@pytest.mark.parametrize("kind", ["replace", "relabel"])
def test_a_search_overtaken_at_any_step_sees_one_whole_version(kind, open_store):
    writer, reader = open_store(), open_store()
    reader.probe()
    for step in itertools.count():
        write(writer, "old", 3)
        met = at_step(reader, step, lambda: (WRITES[kind][0](writer), writer.optimize("c")))
        found = [one.metadata["v"] for one in reader.search(Search(ALL, 9, A, ["page"]))]
        assert found in (["old"] * 3, ["new"] * WRITES[kind][1][1])
        if not met():
            break


def test_a_search_never_shows_labels_that_were_set_as_its_reader_was_shut_out(open_store):
    writer, reader = open_store(), open_store()
    reader.probe()
    for step in itertools.count():
        write(writer, "old", 3)
        met = at_step(reader, step, lambda: WRITES["relabel"][0](writer))
        found = reader.search(Search(Selection("c", Scope(frozenset({"old"}))), 9, A))
        assert [one.metadata["v"] for one in found] in (["old"] * 3, [])
        if not met():
            break


def test_a_delete_overtaken_at_any_step_still_finds_its_document(open_store):
    other, deleter = open_store(), open_store()
    deleter.probe()
    for step in itertools.count():
        write(other, "old", 1)
        met = at_step(deleter, step, lambda: (write(other, "new", 1), other.optimize("c")))
        assert deleter.delete("c", "doc", EVERYTHING)
        if not met():
            break


def test_only_one_of_many_gateways_wins_a_version(open_store):
    stores = [open_store() for _ in range(4)]

    def count_up(store):
        for _ in range(5):
            while True:
                with suppress(Conflict, Busy):
                    old, _ = store.get("c", "n", EVERYTHING)
                    put(store, "n", [A], metadata={"n": old.metadata.fields["n"].integer + 1}, if_version=old.version)
                    break

    with ThreadPoolExecutor(4) as threads:  # they also race to make the catalog and the collection
        list(threads.map(lambda store: put(store, "n", [A], metadata={"n": 0}), stores))
        list(threads.map(count_up, stores))
    assert [one.metadata for one in stores[0].search(Search(ALL, 9, A))] == [{"n": 20}]


def test_a_writer_that_was_only_slow_cannot_commit_what_expired(open_store, place, qdrant, monkeypatch):
    monkeypatch.setattr(drafts, "STAGE_BYTES", 1)
    slow, other = open_store(), open_store()
    write(other, "old", 3)
    with draft(slow, "doc", MODEL) as stalled:
        stalled.add([page(1, B)])
        other.optimize("c")
        assert leftovers(place, qdrant) == (6, 1)
        monkeypatch.setattr(drafts, "DRAFT_SECONDS", -5)
        other.optimize("c")
        stalled.add([page(2, B)])
        with pytest.raises(Conflict, match="deleted during"):
            stalled.commit()
    other.optimize("c")
    assert (state(other), leftovers(place, qdrant)) == (OLD, (4, 1))


def test_upkeep_waits_a_round_and_keeps_the_longest_abandoned_draft(open_store, place, qdrant):
    store = open_store()
    write(store, "old", 3)
    write(store, "new", 2)
    for pages in (1, 4, 2):
        with draft(store, "doc", MODEL) as failed:
            failed.add([page(number, B) for number in range(1, pages + 1)])
    store._upkeep.round(1)
    assert leftovers(place, qdrant) == (17, 2)
    for number in (2, 3):
        store._upkeep.round(number)
    assert leftovers(place, qdrant) == (3 + 5, 1)
    assert list(store._unchecked.ledger.records("due")) == []
