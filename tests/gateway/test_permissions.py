"""Roles, groups and delegates, on every path."""

import json
import secrets
from contextlib import ExitStack
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pagelens
from pagelens import EVERYONE, Client
from pagelens_gateway.keys import Keyring
from tests.support.pod import text_embedding
from tests.support.processes import Servers
from tests.support.samples import maxsim

KEYS = {
    "admin": {"role": "admin"},
    "nobody": {"role": "read"},
    "red": {"role": "read", "groups": ["red"]},
    "purple": {"role": "write", "groups": ["red", "blue"]},
    "green": {"role": "write", "groups": ["green"]},
    "service": {"role": "write", "delegate": True},
    "red-service": {"role": "read", "delegate": True, "groups": ["red"]},
    "team-admin": {"role": "admin", "collections": ["team"]},
}


def keys_file(keys):
    entries = ({"key": name, **fields} for name, fields in keys.items())
    tables = (
        "[[keys]]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in one.items()) for one in entries
    )
    return 'require_readers = ["hr"]\n' + "".join(tables)


@pytest.fixture(scope="module")
def world(tmp_path_factory, store_flags):
    (path := tmp_path_factory.mktemp("keys") / "keys.toml").write_text(keys_file(KEYS))
    with Servers() as servers, ExitStack() as clients:
        gateway = servers.gateway([servers.pod("--text-only").ready()], "--keys", path, *store_flags()).ready()
        made = {name: clients.enter_context(Client(gateway.address, api_key=name, retry=False)) for name in KEYS}
        yield made | {"path": path, "gateway": gateway}


GROUPS = st.lists(st.sampled_from(["red", "blue", "green"]), unique=True)
WORDS = st.lists(st.sampled_from(["ant", "bee", "cow", "dog", "eel", "fox"]), min_size=1, max_size=4).map(" ".join)
CONDITIONS = st.tuples(st.sampled_from(["<", ">=", "==", "!="]), st.integers(0, 3)).map(lambda c: f"n {c[0]} {c[1]}")
FILTERS = st.recursive(
    CONDITIONS,
    lambda inner: (
        inner.map("not ({})".format)
        | st.tuples(inner, st.sampled_from(["and", "or"]), inner).map(lambda parts: "({}) {} ({})".format(*parts))
    ),
    max_leaves=4,
)
DOCUMENT = st.tuples(st.lists(WORDS, min_size=1, max_size=3), GROUPS, st.integers(0, 3))
READ = st.tuples(st.sampled_from(list(KEYS)[:-1]), st.none() | GROUPS, st.none() | FILTERS, WORDS)


@settings(max_examples=15)
@given(st.lists(DOCUMENT, min_size=1, max_size=6), st.lists(st.tuples(READ, GROUPS), min_size=3, max_size=6))
def test_every_read_agrees_with_brute_force(world, documents, reads):
    admin, here = world["admin"], {"collection": secrets.token_hex(6)}
    stored = {f"doc{number}": list(one) for number, one in enumerate(documents)}
    for name, (pages, readers, n) in stored.items():
        admin.upload(name, "\f".join(pages).encode(), readers=readers or EVERYONE, metadata={"n": n}, **here)
    for (key, groups, where, query), new_readers in reads:
        stored["doc0"][1] = admin.update("doc0", readers=new_readers or EVERYONE, **here).readers
        lens, grant = world[key], KEYS[key]
        if grant.get("delegate") and groups is None:
            with pytest.raises(pagelens.Forbidden, match="delegate"):
                lens.search(query, **here)
            continue
        own = grant.get("groups", None if key in ("admin", "service") else [])
        bounds = [set(some) for some in (own, groups) if some is not None]
        visible = [
            name for name, (_, readers, _) in stored.items() if not readers or set(readers).intersection(*bounds)
        ]
        selected = [name for name in visible if where is None or eval(where, {"n": stored[name][2]})]
        pages = {(name, number): text for name in selected for number, text in enumerate(stored[name][0], 1)}
        asked = {"groups": groups, **here}

        assert [one.document for one in lens.documents(where=where, **asked)] == selected
        (counts,) = (one for one in lens.collections(groups=groups) if one.name == here["collection"])
        assert (counts.documents, counts.pages) == (len(visible), sum(len(stored[name][0]) for name in visible))
        true = {
            place: maxsim(text_embedding(query).vectors, text_embedding(text).vectors) for place, text in pages.items()
        }
        for mode in ("maxsim", "hybrid"):
            hits = lens.search(query, k=99, mode=mode, where=where, neighbours=10, **asked)
            assert {(hit.document, hit.page): hit.maxsim for hit in hits} == pytest.approx(true, abs=0.02)
            assert all(list(hit.neighbours.values()) == stored[hit.document][0] for hit in hits)
            assert len(lens.search(query, k=1, mode=mode, where=where, **asked)) == bool(pages)
        found = {(hit.document, hit.page) for hit in lens.search(query, k=99, mode="keyword", where=where, **asked)}
        assert found == {place for place, text in pages.items() if set(text.split()) & set(query.split())}
        for name in set(stored) - set(visible):
            assert lens.search(query, documents=[name], **asked) == []
            for read in (lens.get, partial(lens.page, page=99)):
                with pytest.raises(pagelens.NotFound) as hidden:
                    read(name, **asked)
                with pytest.raises(pagelens.NotFound) as absent:
                    read("docX", **asked)
                assert str(hidden.value).replace(name, "docX") == str(absent.value)
    admin.delete_collection(here["collection"])


def test_a_hidden_document_cannot_be_replaced_changed_deleted_or_confirmed(world, collection):
    here, green = {"collection": collection}, world["green"]
    stored = world["purple"].upload("doc", b"secret", readers="red", **here)
    for content in (b"secret", b"a guess"):
        with pytest.raises(pagelens.Forbidden, match="may not write to the id"):
            green.upload("doc", content, readers="green", if_version=5, **here)
    with pytest.raises(pagelens.NotFound):
        green.update("doc", readers=EVERYONE, **here)
    assert green.delete("doc", if_version=99, **here) is False
    assert world["admin"].get("doc", **here).version == stored.version


def test_indexing_again_never_widens_and_the_same_bytes_can_narrow(world, collection, tmp_path):
    admin, here = world["admin"], {"collection": collection}
    for text, options, readers in [
        ("one", {"readers": ["red", "blue"]}, ["blue", "red"]),
        ("one", {}, ["blue", "red"]),
        ("two", {"metadata": {"a": 1}}, ["blue", "red"]),
        ("two", {"readers": "blue"}, ["blue"]),
        ("two", {"force": True}, ["blue"]),
        ("two", {"readers": EVERYONE}, []),
    ]:
        (tmp_path / "a.txt").write_text(text)
        assert admin.index(tmp_path, **options, **here).documents[0].readers == readers
        assert bool(world["red"].search(text, **here)) == ("red" in readers or not readers)
    with pytest.raises(pagelens.InputsFailed, match="an empty list is neither"):
        admin.index(tmp_path, readers=[], **here)


@pytest.mark.parametrize(
    ("key", "call"),
    [
        ("red", lambda lens: lens.upload("doc", b"text")),
        ("red", lambda lens: lens.put_vectors("doc", [[[1.0]]])),
        ("red", lambda lens: lens.update("doc", metadata={})),
        ("red", lambda lens: lens.delete("doc")),
        ("red", lambda lens: lens.optimize()),
        ("purple", lambda lens: lens.delete_collection("default")),
        ("purple", lambda lens: lens.reindex("other")),
        ("purple", lambda lens: lens.check()),
        ("team-admin", lambda lens: lens.check()),
        ("team-admin", lambda lens: lens.search("x")),
        ("team-admin", lambda lens: lens.search("x", collection="default~standby")),
        ("team-admin", lambda lens: lens.embed(["x"], collection="default")),
        ("service", lambda lens: lens.status()),
        ("service", lambda lens: lens.documents()),
        ("service", lambda lens: lens.get("doc")),
    ],
)
def test_a_key_does_only_what_its_role_allows(world, key, call):
    with pytest.raises(pagelens.Forbidden):
        call(world[key])


def test_backups_and_the_fleet_are_for_operators(world, tmp_path):
    world["admin"].upload("doc", b"text", collection="team")
    with pytest.raises(pagelens.Forbidden):
        world["team-admin"].backup(tmp_path / "copy")
    assert not list(tmp_path.iterdir())
    status = world["team-admin"].status()
    assert ([one.name for one in status.collections], status.endpoints) == (["team"], [])
    assert world["admin"].status().endpoints


def test_an_end_user_may_be_in_a_thousand_groups(world, collection):
    groups = [f"CN=team-{number},OU=Groups,DC=example,DC=com" for number in range(1000)]
    world["admin"].upload("doc", b"text", readers=groups[-1:], collection=collection)
    assert len(world["service"].search("text", groups=groups, collection=collection)) == 1


def test_moving_is_for_admins(world, collection):
    world["admin"].upload("doc", b"text", collection=collection)
    for source, target in (("purple", "admin"), ("admin", "purple")):
        with pytest.raises(pagelens.Forbidden, match="admin role"):
            world[source].move(world[target], collection=collection, to_collection="moved")
    with pytest.raises(pagelens.InputsFailed, match="requires readers"):
        world["admin"].move(world["admin"], collection=collection, to_collection="hr")


def test_a_collection_can_require_readers(world):
    here = {"collection": "hr"}
    with pytest.raises(pagelens.InvalidInput, match="requires readers"):
        world["service"].upload("doc", b"one", **here)
    world["service"].upload("doc", b"one", readers="red", **here)
    assert world["service"].upload("doc", b"two", **here).readers == ["red"]
    with pytest.raises(pagelens.InvalidInput, match="requires readers"):
        world["admin"].update("doc", readers=EVERYONE, **here)


def test_keys_reload_and_a_broken_file_serves_nobody(world):
    path, here = world["path"], {"collection": "reloaded"}
    world["admin"].upload("doc", b"text", **here)
    try:
        path.write_text(keys_file({"admin": KEYS["admin"], "red": KEYS["red"]}).replace('"hr"', '"reloaded"'))
        with pytest.raises(pagelens.Unauthenticated):
            world["green"].collections()
        assert world["red"].documents(**here) == []  # it names no readers, and now must
        path.write_text(keys_file(KEYS).replace("collections", "colections"))
        with pytest.raises(pagelens.Unavailable, match="file of keys is broken"):
            world["team-admin"].documents(**here)
    finally:
        path.write_text(keys_file(KEYS))
    assert len(world["green"].documents(**here)) == 1
    assert "key 8 has a setting" in world["gateway"].log


def test_only_an_admin_has_a_local_embedder_load_a_model(servers, tmp_path):
    (path := tmp_path / "keys.toml").write_text(keys_file(KEYS))
    gateway = servers.gateway(
        [], "--local-embedder", "--http=off", f"--model={tmp_path}/default", "--keys", path
    ).ready()
    for key, error in (("purple", pagelens.Forbidden), ("admin", pagelens.SetupError)):
        with Client(gateway.address, api_key=key, model=f"{tmp_path}/other") as lens, pytest.raises(error):
            lens.embed(["text"])


GOOD = '[[keys]]\nkey = "s3cret"\nrole = "read"\n'


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    (path := tmp_path / "keys.toml").write_bytes(f"\ufeff\n{GOOD}".replace("\n", "\r\n").encode())
    assert Keyring(None, path).keys("s3cret").groups == frozenset()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.encode("utf-16"), "not UTF-8"),
        (b"", r"no \[\[keys\]\]"),
        (GOOD.encode() * 2, "same key twice"),
        (f'{GOOD}groups = "red"'.encode(), "groups must be a list"),
        (f'{GOOD}delegate = "false"'.encode(), "true or false"),
        (f'{GOOD}require_readers = ["hr"]'.encode(), "not one of"),
        (GOOD.replace("read", "reader").encode(), "needs a key, and a role"),
        (GOOD.replace('"s3cret"', "s3cret").encode(), "line 2"),
        (GOOD.replace("read", "admin").encode() + b"groups = []", "reads everything"),
    ],
)
def test_a_bad_file_is_named_without_its_keys(tmp_path, content, message):
    (path := tmp_path / "keys.toml").write_bytes(content)
    with pytest.raises(pagelens.SetupError, match=message) as failure:
        Keyring(None, path)
    assert "s3cret" not in str(failure.value)
