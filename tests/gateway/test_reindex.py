import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pagelens
from pagelens import Client
from tests.support.processes import pagelens_json
from tests.support.samples import pdf


def models(lens, collection):
    found = {one.name.removeprefix(collection): one for one in lens.collections() if one.name.startswith(collection)}
    return {name: (one.model, one.documents) for name, one in found.items()}


def test_build_try_switch_and_roll_back(lens, gateway, collection):
    standby, where = f"{collection}~standby", ("--gateway", gateway.address, "--collection", collection)
    lens.upload("report", pdf("apples", "pears"), readers="legal", metadata={"year": 2026})
    for name in ("kept", "changed", "deleted"):
        lens.upload(name, name.encode())
    assert pagelens_json("reindex", "--model", "visual", *where)["standby"] == standby
    assert models(lens, collection) == {"": ("text", 4), "~standby": ("visual", 4)}
    assert lens.documents(collection=standby) == lens.documents()
    assert lens.page("report", 2, collection=standby).embedding.grid
    with pytest.raises(pagelens.InvalidInput, match="standby cannot be written"):
        lens.upload("doc", b"text", collection=standby)

    lens.upload("changed", b"anew")
    lens.delete("deleted")
    lens.update("kept", readers="legal")
    assert [one.document for one in lens.documents(collection=standby)] == ["kept", "report"]
    assert lens.search("kept", groups=[], collection=standby) == []

    before = lens.documents()
    for _ in range(2):  # naming the model makes it safe to repeat
        assert lens.reindex("visual", switch=True) == "visual"
    assert models(lens, collection) == {"": ("visual", 3), "~standby": ("text", 3)}
    assert lens.documents() == before
    assert (lens.search("anew")[0].document, lens.search("anew").mode) == ("changed", "maxsim")

    assert lens.upload("later", b"later").version > max(one.version for one in before)
    assert pagelens_json("reindex", "--rollback", *where)["model"] == "text"
    assert models(lens, collection) == {"": ("text", 4), "~standby": ("visual", 4)}
    assert lens.search("later")[0].document == "later"
    with pytest.raises(pagelens.Conflict, match="delete collection"):
        lens.reindex(storage="bits")
    assert lens.delete_collection(standby)
    lens.reindex(storage="bits", pool=2, switch=True)
    assert [(one.storage, one.pool) for one in lens.collections() if one.name == collection] == [("bits", 2)]
    assert lens.upload("last", b"one two three four").pages == 1
    assert lens.page("last", 1).embedding.vectors.shape == (2, 128)
    assert lens.check().damage == []


def test_switching_fails_no_search_and_loses_no_write(lens):
    for number in range(20):
        lens.upload(f"doc{number}", f"word{number}".encode())
    stop, latest = threading.Event(), {}

    def search():
        while not stop.is_set():
            assert lens.search("word3", k=1)[0].document == "doc3"

    def write(name):
        for version in range(10**6):
            lens.upload(name, (text := f"{name}x{version}").encode())
            latest[name] = text
            if stop.is_set():
                return

    with ThreadPoolExecutor(5) as threads:
        running = [
            threads.submit(search),
            threads.submit(search),
            threads.submit(write, "a"),
            threads.submit(write, "b"),
        ]
        try:
            switched = [lens.reindex(model, switch=True) for model in ("visual", "", "", "")]
        finally:
            stop.set()
        for one in running:
            one.result()
    assert switched == ["visual", "text"] * 2
    assert {name: lens.page(name, 1).text for name in "ab"} == latest


def test_an_interrupted_run_resumes(servers):
    old, new = servers.pod("--name=old"), servers.pod("--name=new", "--page-ms=15")
    with Client(servers.gateway([old.ready(), new.ready()]).ready().address, model="old") as lens:
        for number in range(6):
            lens.upload(f"doc{number}", "\f".join(f"d{number}p{page}" for page in range(20)).encode())

        def interrupt(done, pages):
            if done >= 60:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            lens.reindex("new", progress=interrupt)
        lens.reindex("new", switch=True)
        assert lens.search("d5p19", k=1)[0].page == 20
        (inputs,) = (one.inputs for one in lens.status().endpoints if one.model == "new")
        assert inputs < 160


def test_what_cannot_be_reindexed_is_named(lens, collection):
    lens.put_vectors("doc", [[[1.0]]])
    with pytest.raises(pagelens.InvalidInput, match="no files to embed"):
        lens.reindex("visual")
    lens.upload("doc", b"text", collection=f"{collection}-text")
    with pytest.raises(pagelens.InvalidInput, match="no standby"):
        lens.reindex(switch=True, collection=f"{collection}-text")
