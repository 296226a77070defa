import asyncio
import hashlib
import inspect
import os
import pickle
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption

import pagelens
from pagelens import AsyncClient, Client
from tests.support.fleets import passages, wrong
from tests.support.pod import image_embedding
from tests.support.processes import free_address
from tests.support.samples import encoded, maxsim, noise, pdf, unit_vectors


def places(hits):
    return [(hit.document.rpartition("/")[2], hit.page) for hit in hits]


def test_a_folder_is_indexed_and_searched(lens, tmp_path):
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "deep" / "er" / "Jahres Übersicht.PDF").write_bytes(pdf("apples", "", "gross margin fell sharply"))
    (tmp_path / "notes.md").write_text("first sheet\fsecond sheet about pears")
    (tmp_path / ".hidden.txt").write_text("pears")
    (tmp_path / "song.mp3").write_text("pears")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    seen = []
    report = lens.index(tmp_path, metadata={"year": 2026, "final": True, "zip": "01234"}, progress=seen.append)

    assert [(one.pages, one.empty_pages) for one in report.documents] == [(3, [2]), (2, [])]
    assert report.skipped == [str(tmp_path / "song.mp3")]
    assert seen[-1] == pagelens.Progress(2, 2, 5, 5)
    hit, *rest = lens.search("gross margin", mode="maxsim")
    assert (hit.document, hit.page) == (str(tmp_path / "deep" / "er" / "Jahres Übersicht.PDF"), 3)
    assert (hit.snippet, hit.metadata) == ("gross margin fell sharply", {"final": True, "year": 2026, "zip": "01234"})
    assert hit.score == hit.maxsim == 2 * hit.token_score == pytest.approx(2, abs=0.01)
    assert len(rest) == 3
    assert places(lens.search("pears", k=1)) == [("notes.md", 2)]


def test_bad_files_fail_alone_and_harm_nothing(lens, tmp_path):
    (tmp_path / "was good.pdf").write_bytes(pdf("the old version"))
    lens.index(tmp_path)
    files = {
        "was good.pdf": (pdf("the new version")[:300], "UNREADABLE"),
        "empty.pdf": (b"", "UNREADABLE"),
        "locked.pdf": (pdf("secret", encrypt=StandardEncryption("sesame")), "PASSWORD"),
        "cut.png": (encoded(noise(0))[:-2000], "UNREADABLE"),
        "latin.txt": ("café".encode("latin-1"), "UNREADABLE"),
        "archive.zip": (b"PK\3\4", "UNSUPPORTED"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "fine.txt").write_text("fine")
    with pytest.raises(pagelens.InputsFailed, match="6 more failed") as failure:
        lens.index([tmp_path, tmp_path / "archive.zip", tmp_path / "missing.pdf"])

    reasons = {name: reason for name, (_, reason) in files.items()} | {"missing.pdf": "UNREADABLE"}
    failed = failure.value.results.failed
    assert {path.rpartition("/")[2]: error.reason for path, error in failed.items()} == reasons
    assert all("\n" not in str(error) for error in failed.values())
    assert [one.document.rpartition("/")[2] for one in lens.documents()] == ["fine.txt", "was good.pdf"]
    assert lens.search("version", k=1)[0].snippet == "the old version"


def test_a_password_opens_a_pdf_and_is_not_kept(lens, gateway):
    locked = pdf("the vault", encrypt=StandardEncryption("open-sesame"))
    with pytest.raises(pagelens.InvalidInput, match="password is wrong"):
        lens.upload("locked", locked, password="no")
    lens.upload("locked", locked, password="open-sesame")
    lens.upload("open", pdf("the porch"), password="open-sesame")
    assert places(lens.search("vault", k=1)) == [("locked", 1)]
    assert not [path for path in gateway.data.rglob("*") if path.is_file() and b"open-sesame" in path.read_bytes()]
    assert "open-sesame" not in gateway.log


def test_uploading_again_is_free_and_replacing_leaves_no_old_page(lens):
    content = pdf("one", "two", "three")
    first = lens.upload("a/b c", content, metadata={"team": "x"})
    again = lens.upload("a/b c", bytearray(content), if_version=0)
    assert (first.unchanged, again.unchanged, again.version) == (False, True, first.version)
    assert (again.sha256, again.size) == (hashlib.sha256(content).hexdigest(), len(content))
    assert lens.upload("a/b c", content, metadata={"team": "y"}).metadata == {"team": "y"}
    with pytest.raises(pagelens.Conflict):
        lens.upload("a/b c", pdf("late"), if_version=first.version)
    assert lens.upload("a/b c", pdf("only")).metadata == {"team": "y"}
    assert places(lens.search("three")) == [("b c", 1)]
    assert lens.page("a/b c", 1).text == "only"
    assert (lens.delete("a/b c"), lens.delete("a/b c")) == (True, False)
    assert lens.search("only") == []
    with pytest.raises(pagelens.NotFound):
        lens.get("a/b c")


def test_a_visual_model_gets_pictures(visual_lens):
    for seed in range(4):
        visual_lens.upload(f"scan-{seed}", encoded(noise(seed)))
    assert visual_lens.upload("report", pdf("words", "")).empty_pages == [2]
    assert visual_lens.page("report", 1).embedding.grid.rows == 31
    assert places(visual_lens.search(image=noise(2), k=1)) == [("scan-2", 1)]


def test_an_image_fails_alone_on_a_text_model(lens):
    with pytest.raises(pagelens.InputsFailed, match=r"input 1: .*visual model") as failure:
        lens.embed(["before", encoded(noise(0)), "after", " ", 7, "\ud800"])
    results = pickle.loads(pickle.dumps(failure.value)).results
    assert wrong(["before", "after"], [results[0], results[2]]) == []
    assert [one.reason for one in (results[1], *results[3:])] == ["UNSUPPORTED", *["BAD_REQUEST"] * 3]


def test_embed_takes_any_amount_in_order(visual_lens, tmp_path):
    texts = passages(2500)
    assert wrong(texts, visual_lens.embed(iter(texts))) == []
    noise(1).save(tmp_path / "one.png")
    for vectors in visual_lens.embed([tmp_path / "one.png", noise(1), encoded(noise(1))] * 5):
        np.testing.assert_array_equal(vectors, image_embedding(noise(1)).vectors)
    assert visual_lens.embed([]) == []
    assert visual_lens.embeddings(["ab cd"], query=True)[0].origins.tolist() == [[0, 2], [3, 5]]


def test_own_vectors(lens):
    pages = [unit_vectors(seed, 1 + seed * 97 % 300, 130) for seed in range(120)]
    assert lens.put_vectors("doc-7", pages).pages == 120
    query = unit_vectors(999, 25, 130)
    true = np.array([maxsim(query, page) for page in pages])
    hits = lens.search(vectors=query, k=1000, exact=True)
    np.testing.assert_allclose([hit.score for hit in hits], true[[hit.page - 1 for hit in hits]], atol=0.02)
    assert len(hits) == 120
    assert lens.search(vectors=query, k=3) == hits[:3]
    assert lens.search(vectors=query, documents=[]) == lens.search(vectors=query, documents=["other"]) == []
    lens.optimize()


GOOD = unit_vectors(0, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda lens: lens.put_vectors("doc", [GOOD, GOOD * np.nan]), "InvalidInput", "page 2: .*NaN"),
        (lambda lens: lens.put_vectors("doc", [GOOD, GOOD[:, :64]]), "InvalidInput", "page 2 has width 64"),
        (lambda lens: lens.put_vectors("doc", [GOOD[:, :64]]), "Conflict", "width 128, not .* width 64"),
        (lambda lens: lens.put_vectors("doc", [GOOD[:0]]), "InvalidInput", "empty"),
        (lambda lens: lens.put_vectors("doc", GOOD), "InvalidInput", r"shape \(rows, width\)"),
        (lambda lens: lens.put_vectors("doc", []), "InvalidInput", "at least one page"),
        (lambda lens: lens.put_vectors("", [GOOD]), "InvalidInput", "id cannot be empty"),
        (lambda lens: lens.put_vectors("doc", [GOOD], metadata={"a": [1]}), "InvalidInput", "metadata 'a'"),
        (lambda lens: lens.put_vectors("doc", [GOOD], metadata={"a": np.nan}), "InvalidInput", "not finite"),
        (lambda lens: lens.put_vectors("doc", [GOOD], collection="a/b"), "InvalidInput", "cannot name"),
        (lambda lens: lens.upload("doc", b"text"), "Conflict", "own vectors"),
        (lambda lens: lens.search(vectors=GOOD[:, :64]), "InvalidInput", "width 64"),
        (lambda lens: lens.search(vectors=GOOD * np.inf), "InvalidInput", "infinity"),
        (lambda lens: lens.search(vectors=unit_vectors(0, 4097)), "InvalidInput", "limit of 4,096"),
        (lambda lens: lens.search(vectors=GOOD, k=10_001), "InvalidInput", "limit of 10,000"),
        (lambda lens: lens.search(vectors=GOOD, k=0), "InvalidInput", "at least one"),
        (lambda lens: lens.search(" \n"), "InvalidInput", "query is empty"),
        (lambda lens: lens.search("words"), "Conflict", "own vectors"),
        (lambda lens: lens.search("words", collection="nowhere"), "NotFound", "no collection 'nowhere'"),
    ],
)
def test_bad_input_is_named_and_harms_nothing(lens, call, error, message):
    stored = lens.put_vectors("doc", [GOOD])
    with pytest.raises(getattr(pagelens, error), match=message):
        call(lens)
    assert lens.documents() == [stored]


def test_a_list_is_paged(lens):
    names = [f"doc-{number:03}" for number in range(70)]
    with ThreadPoolExecutor(4) as threads:  # 4 MB of metadata, which no single reply may hold
        list(threads.map(lambda name: lens.put_vectors(name, [GOOD], metadata={"pad": "x" * 60_000}), names))
    assert [one.document for one in lens.documents()] == names
    assert [one.document for one in lens.documents(after="doc-009", limit=3)] == names[10:13]


async def test_the_async_client_does_the_same(gateway, collection, tmp_path):
    for number in range(20):
        (tmp_path / f"{number}.txt").write_text(f"about topic{number}")
    async with AsyncClient(gateway.address, collection=collection) as lens:
        assert len((await lens.index([tmp_path])).documents) == 20
        found = await asyncio.gather(*(lens.search(f"topic{number}", k=1) for number in range(20)))
        assert [places(hits) for hits in found] == [[(f"{number}.txt", 1)] for number in range(20)]
        assert wrong(passages(200), await lens.embed(passages(200))) == []
        assert (await lens.put_vectors("own", [GOOD], collection=f"{collection}-own")).pages == 1
        with pytest.raises(pagelens.InvalidInput, match="shape"):
            await lens.put_vectors("own", [GOOD, [1]], collection=f"{collection}-own")
        with pytest.raises(pagelens.InvalidInput, match="damaged"):
            await lens.upload("bad.pdf", b"%PDF-" + bytes(5_000_000))
        large = pdf("large") + bytes(20_000_000)  # the gateway answers while the repeats are still being sent
        assert [(await lens.upload("large", large)).unchanged for _ in range(10)] == [False] + [True] * 9
        assert await lens.delete_collection(collection)


def test_both_clients_have_the_same_calls():
    def public(kind):
        return {name: inspect.signature(getattr(kind, name)) for name in dir(kind) if not name.startswith("_")}

    assert public(Client) == public(AsyncClient)


def test_calls_are_retried_through_a_restart_of_the_gateway(servers):
    gateway = servers.gateway([]).ready()
    with Client(gateway.address) as lens, ThreadPoolExecutor() as threads:
        lens.put_vectors("doc", [GOOD])
        assert gateway.stop(signal.SIGKILL) == -signal.SIGKILL
        hits = threads.submit(lens.search, vectors=GOOD)
        gateway.start()
        assert places(hits.result()) == [("doc", 1)]
        gateway.send(signal.SIGSTOP)
        os.waitpid(gateway.process.pid, os.WUNTRACED)
        with pytest.raises(pagelens.DeadlineExceeded, match=r"did not answer in 0.2 s"):
            lens.search(vectors=GOOD, timeout=0.2)


def test_a_wrong_address_is_named():
    address = free_address()
    with Client(address) as lens, pytest.raises(pagelens.Unavailable, match=f"{address}: nothing listens"):
        lens.status()
    with pytest.raises(pagelens.SetupError, match="HOST:PORT"):
        Client("http://127.0.0.1:1/")


def test_a_client_takes_the_variables_that_the_cli_takes(gateway, lens, collection, monkeypatch):
    for name, value in {"GATEWAY": gateway.address, "COLLECTION": collection, "SOURCE": "nas", "TLS": "0"}.items():
        monkeypatch.setenv(f"PAGELENS_{name}", value)
    with Client() as other:
        other.upload(other.file_id("/a.txt"), b"words")
    assert [one.document for one in lens.documents()] == ["nas:/a.txt"]
    monkeypatch.setenv("PAGELENS_TLS", "1")
    with Client(retry=False) as other, pytest.raises(pagelens.PagelensError, match="TLS"):
        other.status()


def test_ids_carry_this_machines_name_only_for_a_remote_gateway(gateway):
    # The first client makes no call, so nothing is dialled.
    with Client("gateway.invalid:1") as remote, Client(gateway.address) as near:
        assert remote.file_id("/a/b.pdf") == f"{socket.gethostname()}:/a/b.pdf"
        assert (near.file_id("/a/../b.pdf"), near.file_id("/b.pdf", "nas")) == ("/b.pdf", "nas:/b.pdf")
