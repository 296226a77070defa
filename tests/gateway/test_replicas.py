"""Gateways in processes of their own, on one shared store; and moving a collection there and back."""

import signal
from contextlib import suppress

import pytest

import pagelens
from pagelens import Client
from tests.support.processes import Servers, pagelens_json, serving, wait_until
from tests.support.qdrant import LocalMode, Server
from tests.support.samples import pdf, unit_vectors
from tests.support.shared_stores import Place


@pytest.fixture(scope="module")
def world(s3, tmp_path_factory):
    qdrant, temporary = Server(LocalMode(), key="key"), tmp_path_factory.mktemp("t")
    place = Place(f"http://{qdrant.address}", s3, "key")
    with Servers() as servers:
        pods = [servers.pod("--name=text", "--text-only"), servers.pod("--name=visual")]
        gateways = [servers.gateway(pods, "--model=text", *place.flags, TMPDIR=str(temporary)) for _ in range(2)]
        for server in (*pods, *gateways):
            server.ready()
        yield qdrant, gateways, temporary
    qdrant.stop()


@pytest.fixture
def lenses(world, collection):
    first, second = (Client(gateway.address, collection=collection) for gateway in world[1])
    with first, second:
        yield first, second


def test_one_indexes_and_the_other_finds_draws_and_reindexes(world, lenses):
    one, other = lenses
    one.upload("a.pdf", pdf("apples grow", "gross margin fell"), metadata={"year": 2026}, readers="legal")
    for mode in ("maxsim", "keyword", "hybrid"):
        (hit,) = other.search("margin", k=1, mode=mode, where="year > 2000", groups=["legal"])
        assert (hit.document, hit.page, hit.metadata) == ("a.pdf", 2, {"year": 2026})
    assert other.search("margin", groups=[]) == []
    assert other.page_image("a.pdf", 2)
    assert other.heat_map("a.pdf", 2, "margin").regions
    assert other.ask("margin").hits[0].page == 2
    assert other.upload("a.pdf", pdf("apples grow", "gross margin rose")).pages_reused == 1
    assert one.reindex("visual", switch=True) == "visual"
    assert other.page("a.pdf", 2).embedding.grid
    assert (other.get("a.pdf").readers, other.check().damage, other.status().kernel) == (["legal"], [], "qdrant")
    with pytest.raises(pagelens.InvalidInput, match="move --to-data"):
        other.backup(world[2] / "backup")
    for lens in lenses:
        lens.optimize()
    assert [path for path in world[2].rglob("*") if path.is_file() and path.parent.name != "run"] == []
    assert [list(gateway.data.iterdir()) for gateway in world[1]] == [[], []]


def test_an_outage_is_named_fails_readiness_and_passes(world, s3, collection):
    qdrant, (gateway, _), _ = world
    outages = {
        f"Qdrant at {qdrant.address} is unavailable": (qdrant.stop, qdrant.start),
        "the bucket s3://copies/": (
            lambda: s3.process.send_signal(signal.SIGSTOP),
            lambda: s3.process.send_signal(signal.SIGCONT),
        ),
    }
    with Client(gateway.address, collection=collection, retry=False) as lens:
        old = lens.upload("doc", b"old")
        for named, (begin, end) in outages.items():
            begin()
            try:
                wait_until(lambda: not serving(gateway.address))
                with pytest.raises(pagelens.Unavailable, match=named) as failure:
                    lens.upload("doc", b"new")
                assert (failure.value.reason, serving(gateway.address, "liveness", 30)) == ("NO_STORE", True)
            finally:
                end()
            wait_until(lambda: serving(gateway.address))
            assert (lens.get("doc").version, lens.page("doc", 1).text) == (old.version, "old")
            assert named in gateway.log


def described(lens, query):
    documents = [{**vars(one), "version": 0} for one in lens.documents()]
    return documents, [(hit.document, hit.page, pytest.approx(hit.score, abs=0.005)) for hit in lens.search(**query)]


@pytest.mark.parametrize("layout", [{}, {"storage": "bits", "pool": 2}])
def test_a_collection_moves_there_and_back(gateway, world, lenses, collection, tmp_path, layout):
    with Client(gateway.address, collection=collection, **layout) as source:
        source.upload("a.pdf", pdf("apples grow", "", "gross margin fell"), metadata={"n": 1.5}, readers="legal")
        source.upload("long", "\f".join(f"margin number{page}" for page in range(40)).encode())
        query = {"vectors": source.embed_query("gross margin"), "k": 1}
        before, picture = described(source, query), source.page_image("a.pdf", 3)
    here, embedded = ("--collection", collection), [one.inputs for one in lenses[0].status().endpoints]
    moved = pagelens_json("move", *here, "--gateway", gateway.address, "--to", world[1][0].address)
    assert moved == {"copied": 2, "unchanged": 0, "deleted": 0, "failed": []}
    assert [one.inputs for one in lenses[0].status().endpoints] == embedded
    assert (described(lenses[1], query), lenses[1].page_image("a.pdf", 3)) == (before, picture)
    if not layout:
        assert pagelens_json("move", *here, "--gateway", world[1][1].address, "--to-data", tmp_path)["copied"] == 2
        with Client(data=tmp_path, collection=collection) as back:
            assert (described(back, query), back.check().damage) == (before, [])
    assert lenses[1].upload("long", b"margin number7").pages_reused == 1


def test_a_move_resumes_and_overwrites_only_when_asked(lens, lenses):
    target = lenses[0]
    for number in range(20):
        lens.put_vectors(f"doc{number}", [unit_vectors(number, 3)])

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lens.move(target, progress=interrupt)
    report = wait_until(lambda: attempt(lens, target))  # an import that was cut off may still land
    assert report.unchanged >= 1 and report.copied + report.unchanged == 20

    lens.put_vectors("doc1", [unit_vectors(99, 3)])
    lens.update("doc2", readers="legal")
    lens.delete("doc3")
    with pytest.raises(pagelens.InputsFailed, match="--overwrite") as failure:
        lens.move(target)
    assert sorted(failure.value.results.failed) == ["doc1", "doc2", "doc3"]
    assert len(target.documents(groups=[])) == 20
    assert vars(lens.move(target, overwrite=True)) == {"copied": 2, "unchanged": 17, "deleted": 1, "failed": {}}
    assert described(target, {"vectors": unit_vectors(99, 3)}) == described(lens, {"vectors": unit_vectors(99, 3)})

    target.upload("doc", b"text", collection="words")
    with pytest.raises(pagelens.Conflict, match="holds text"):
        lens.move(target, to_collection="words", overwrite=True)
    assert len(target.documents(collection="words")) == 1


async def test_the_async_client_moves_too(gateway, world, lens, collection):
    lens.upload("doc", b"text")
    async with pagelens.AsyncClient(gateway.address) as source, pagelens.AsyncClient(world[1][0].address) as target:
        assert (await source.move(target, collection=collection)).copied == 1


def attempt(source, target):
    with suppress(pagelens.InputsFailed):
        return source.move(target)
    return None
