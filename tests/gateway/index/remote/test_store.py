"""What is particular to Qdrant and the bucket: damage, limits, settings and the prefetch."""

from contextlib import closing

import numpy as np
import pytest
import qdrant_edge

from pagelens_gateway.index.remote import copies, layout, pairing, searching, sketches
from pagelens_gateway.index.remote.bucket import Bucket
from pagelens_gateway.index.remote.qdrant import Qdrant
from pagelens_gateway.index.remote.store import RemoteStore
from pagelens_gateway.index.store import EVERYTHING, Binding, Scope
from pagelens_proto.errors import SetupError, StorageError, Unavailable
from tests.support.qdrant import DONE
from tests.support.samples import unit_vectors
from tests.support.stores import draft, find, page, put

A, B = (unit_vectors(seed, 6) for seed in range(2))
MODEL = Binding(128, "model", "f")


def test_check_names_what_is_damaged_and_writing_again_repairs_it(store, place, qdrant):
    names = ["bit", "page", "copy", "no copy", "head", "fine"]
    for name in names:
        put(store, name, [A, B], name.encode(), MODEL)
    keys = {name: store.get("c", name, EVERYTHING)[1].key for name in names}
    shard, update = qdrant.engine.shards[keys["bit"].split("/")[0]], qdrant_edge.UpdateOperation
    first_page = {name: layout.page_id(key.split("/")[1], 1) for name, key in keys.items()}
    shard.update(update.update_vectors([qdrant_edge.PointVectors(first_page["bit"], {"vectors": (A + 0.01).tolist()})]))
    shard.update(update.delete_points([first_page["page"], layout.head_id("head", keys["head"])]))
    place.s3.client.put_object(Bucket="copies", Key=f"{place.name}/{keys['copy']}", Body=b"other")
    place.s3.client.delete_object(Bucket="copies", Key=f"{place.name}/{keys['no copy']}")

    damage = {one.document: (one.file.startswith("s3://copies/"), one.problem) for one in store.check().damage}
    assert {name: in_bucket for name, (in_bucket, _) in damage.items()} == {
        **dict.fromkeys(["bit", "page", ""], False),
        **dict.fromkeys(["copy", "no copy"], True),
    }
    assert damage[""][1] == "documents are missing: 1"
    with pytest.raises(StorageError, match="damaged"):
        store.page("c", "bit", 1, EVERYTHING)
    with pytest.raises(StorageError, match="damaged"), store.holding(store.get("c", "copy", EVERYTHING)[1]):
        pass
    with pytest.raises(StorageError, match="lost part of a document"):
        find(store, A)
    with draft(store, "bit", MODEL) as again:
        assert [one.number for one in again.reuse([page(1, A), page(2, B)])] == [1]
    for name in names[:4]:
        put(store, name, [A, B], name.encode(), MODEL)
    assert [one.document for one in store.check().damage] == [""]


def test_a_write_that_qdrant_only_queued_is_not_acknowledged(store, qdrant, monkeypatch):
    put(store, "first", [A])
    monkeypatch.setattr("tests.support.qdrant.DONE", type(DONE)(result={"status": "WaitTimeout"}))
    with pytest.raises(Unavailable, match="did not complete a write"):
        put(store, "doc", [A])


def test_the_wrong_bucket_or_an_empty_qdrant_is_refused(store, place, tmp_path):
    put(store, "doc", [A], b"copy", MODEL)
    for in_qdrant, in_bucket in ((place.name, "elsewhere"), ("empty", place.name)):
        servers = Qdrant(f"{place.qdrant_url}/{in_qdrant}"), Bucket(f"s3://copies/{in_bucket}", place.s3.url)
        with closing(RemoteStore(*servers, tmp_path)) as wrong, pytest.raises(SetupError, match="does not belong"):
            wrong.collections()


def test_each_refusal_names_its_server(open_store, place, qdrant, tmp_path, monkeypatch):
    qdrant.key = "right"
    with pytest.raises(Unavailable, match=f"Qdrant at {qdrant.address} refuses.*STORE_API_KEY"):
        open_store().probe()
    place.key, qdrant.version = "right", "1.16.3"
    with pytest.raises(SetupError, match=r"version 1\.16\.3; upgrade"):
        open_store().probe()
    qdrant.version = "2.0.0"
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match=r"the bucket s3://copies/.* refuses") as no:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        open_store().probe()
    assert no.value.reason == "NO_STORE"
    open_store().probe()
    monkeypatch.setattr(pairing, "FORMAT", 0)
    with pytest.raises(SetupError, match=r"has format 1.*upgrade"):
        open_store().probe()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://127.0.0.1:6333", "127.0.0.1:6334"),
        ("http://127.0.0.1/", "127.0.0.1:6334"),
        ("https://[::1]:7/a", "[::1]:7"),
    ],
)
def test_the_usual_url_leads_to_the_grpc_port(url, shown):
    with closing(Qdrant(url)) as qdrant:  # nothing is dialled until a call
        assert str(qdrant) == f"Qdrant at {shown}"


@pytest.mark.parametrize("url", ["qdrant:6333", "http://me:s3cret@qdrant", "http://qdrant:port", "http://qdrant/a/b"])
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(SetupError, match="write it as") as refusal:
        Qdrant(url)
    assert "s3cret" not in str(refusal.value)


def test_fetched_copies_keep_to_their_room_unless_held(store, monkeypatch):
    monkeypatch.setattr(copies, "KEPT_BYTES", 5)
    originals = []
    for name in ("one", "two", "six", "ten"):
        put(store, name, [A], name.encode(), MODEL)
        originals.append(store.get("c", name, EVERYTHING)[1])
    with store.holding(originals[0]):
        for original in originals[1:]:
            with store.holding(original):
                pass
        assert [one.copy.exists() for one in originals] == [True, False, True, True]


def test_the_prefetch_finds_the_hits_and_obeys_filters(store, qdrant, monkeypatch):
    monkeypatch.setattr(searching, "LEAST_VECTORS", 0)
    monkeypatch.setattr(searching, "FIRST_WAVE", 16)
    rng, words = np.random.default_rng(0), unit_vectors(0, 200)
    pages = [words[rng.integers(200, size=8)] + 0.3 * unit_vectors(seed, 8) for seed in range(1, 401)]
    put(store, "open", pages[:200], binding=MODEL)
    put(store, "red", pages[200:], binding=MODEL, readers="red")
    put(store, "far", [-pages[0]], binding=MODEL)
    scans = []
    qdrant.before = lambda method, request: scans.append(
        method == "Query" and "has_id" not in str(request.filter) and request.using
    )
    queries = [(pages[number][:4], scope) for number in range(0, 400, 40) for scope in (EVERYTHING, Scope(frozenset()))]
    found = [find(store, query, 3, scope=scope) for query, scope in queries]
    assert scans.count(layout.VECTORS) < len(queries) / 4
    true = [find(store, query, 3, scope=scope, exact=True) for query, scope in queries]
    assert sum(len({*ours} & {*theirs}) for ours, theirs in zip(found, true, strict=True)) >= 0.95 * 3 * len(queries)
    assert all(name != "red" for hits in found[1::2] for name, _ in hits)
    assert find(store, pages[0], documents=["far"]) == [("far", 1)]


def test_sketches_and_ids_are_those_of_the_stored_format():
    assert sketches.of_page(np.eye(1, 128, dtype=np.float32) + np.eye(1, 128, 1, np.float32) / 3)["indices"][:4] == [
        454,
        714,
        1170,
        1640,
    ]
    assert layout.head_id("doc", "0" * 27) == "30f050a7-2ccb-7fbc-0000-000000000000"
    assert layout.tokens("falling 茅") == "fall 0xe88c85"
