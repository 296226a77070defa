"""Keeping a collection in step with a folder, and copying it."""

import shutil
from pathlib import Path

import pytest

import pagelens
from pagelens import Client
from tests.support.processes import ROOT, pagelens_json
from tests.support.processes import pagelens as run
from tests.support.samples import pdf


def embedded(lens):
    return sum(one.inputs for one in lens.status().endpoints)


def names(lens):
    return [Path(one.document).name for one in lens.documents()]


@pytest.mark.parametrize("client", ["lens", "visual_lens"])
def test_only_changed_pages_are_embedded(client, request, tmp_path):
    lens, pages = request.getfixturevalue(client), [f"page about topic{number}" for number in range(12)]
    (tmp_path / "a.pdf").write_bytes(pdf(*pages))
    (tmp_path / "b.txt").write_text("steady")
    lens.index(tmp_path)
    before, vectors = embedded(lens), lens.page(str(tmp_path / "a.pdf"), 12).embedding.vectors
    assert [one.unchanged for one in lens.index(tmp_path).documents] == [True, True]
    assert [one.metadata for one in lens.index(tmp_path, metadata={"n": 1}).documents] == [{"n": 1}] * 2
    assert lens.index(tmp_path, metadata={"n": True}).documents[0].metadata["n"] is True
    assert embedded(lens) == before

    (tmp_path / "a.pdf").write_bytes(pdf("a new first page", *pages[:5], *pages[6:], "a new last page"))
    changed, steady = lens.index(tmp_path).documents
    assert (changed.pages, changed.pages_reused, steady.unchanged, embedded(lens)) == (13, 11, True, before + 2)
    assert (lens.page(changed.document, 12).embedding.vectors == vectors).all()
    assert lens.search("topic11", mode="keyword")[0].page == 12
    assert lens.search("topic5", mode="keyword") == []


def test_machines_that_share_a_tunnel_keep_their_own_files(gateway, collection, tmp_path, monkeypatch):
    for name in ("one", "other"):
        monkeypatch.setattr("socket.gethostname", lambda name=name: name)
        (file := tmp_path / f"{name}.txt").write_text(name)
        with pagelens.Client(gateway.address, collection=collection) as lens:
            lens.index(tmp_path, prune=True)
            ids = [one.document for one in lens.documents()]
        file.unlink()
    assert ids == [f"{name}:{tmp_path}/{name}.txt" for name in ("one", "other")]


def test_prune_touches_only_its_own_source_under_its_paths(lens, tmp_path):
    for name in ("docs/keep.txt", "docs/gone.txt", "docs/sub/moved.txt", "docs2/other.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    lens.index(tmp_path)
    lens.index(tmp_path / "docs" / "gone.txt", source="nas")
    for name in ("docs/gone.txt", "docs2/other.txt"):
        (tmp_path / name).unlink()
    shutil.rmtree(tmp_path / "docs" / "sub")
    assert lens.index(tmp_path / "docs").pruned == []
    assert [Path(one).name for one in lens.index(tmp_path / "docs", prune=True).pruned] == ["gone.txt", "moved.txt"]
    assert names(lens) == ["keep.txt", "other.txt", "gone.txt"]


@pytest.mark.parametrize("state", ["empty", "missing", "a part empty", "another drive"])
def test_prune_refuses_a_drive_that_is_not_mounted(lens, tmp_path, state):
    (part := tmp_path / "mount" / "part").mkdir(parents=True)
    root = part.parent
    for path in (root / "a.txt", part / "b.txt", tmp_path / "beside.txt"):
        path.write_text("text")
    lens.index(root)
    shutil.rmtree(part if state == "a part empty" else root)
    if state != "missing":
        (part if state == "a part empty" else root).mkdir()
    if state == "another drive":
        (root / "c.txt").write_text("text")
    with pytest.raises(pagelens.InvalidInput, match="not mounted"):
        lens.index(root, prune=True)
    assert names(lens) == ["a.txt", "b.txt"]
    if state != "missing":
        assert lens.index(root, prune=True, force=True).pruned


def test_a_collections_layout_is_fixed(gateway, lens, collection):
    lens.upload("doc", b"text")
    with Client(gateway.address, collection=collection, storage="bits") as bits:
        for content in (b"text", b"other"):
            with pytest.raises(pagelens.Conflict, match="as sign bits"):
                bits.upload("doc", content)


def test_back_up_while_serving_restore_check_and_repair(gateway, lens, collection, tmp_path):
    (tmp_path / "a.txt").write_text("alpha\fbeta")
    there, here = ("--gateway", gateway.address), ("--data", tmp_path / "copy", "--collection", collection)
    run("index", tmp_path / "a.txt", "--readers", "legal", "--meta", "year=2026", *there, *here[2:])
    assert pagelens_json("backup", tmp_path / "copy", *there)["bytes"] > 0
    with pytest.raises(pagelens.InvalidInput, match="exists already"):
        lens.backup(tmp_path / "copy")
    with Client(data=tmp_path / "copy", collection=collection) as restored:
        assert restored.documents() == lens.documents()
        assert restored.search(vectors=lens.embed_query("beta"))[0].page == 2
        found = pagelens_json("search", "beta", "--mode=keyword", "--where", "year > 2025", "--group", "legal", *here)
        assert [hit["page"] for hit in found["hits"]] == [2]
        assert pagelens_json("update", tmp_path / "a.txt", "--everyone", *here)["updated"] == [str(tmp_path / "a.txt")]
        assert (restored.documents()[0].readers, lens.documents()[0].readers) == ([], ["legal"])
        assert "intact" in run("check", *here).stdout
        (tmp_path / "copy" / "originals" / lens.documents()[0].sha256).write_text("rot")
        checked = run("check", *here)
        assert (checked.returncode, f"{tmp_path}/a.txt in {collection}" in checked.stdout) == (1, True)


def test_a_data_folder_of_format_1_opens_whole(tmp_path):
    """The folder is never written again: each later format must open it, as it is or by a migration."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "data")
    with Client(data=tmp_path / "data") as lens:
        assert lens.check().damage == []
        assert [(one.name, one.documents, one.storage, one.pool) for one in lens.collections()] == [
            ("default", 2, "int8", 1),
            ("own", 1, "bits", 2),
        ]
        (report,) = lens.documents(where="year >= 2026 and final = true")
        assert (report.document, report.pages, report.readers) == ("annual-report.pdf", 5, ["board"])
        for mode in ("maxsim", "keyword", "hybrid"):
            hit = lens.search("why did gross margin fall?", mode=mode, groups=["board"])[0]
            assert (hit.document, hit.page) == ("annual-report.pdf", 3)
        assert {hit.document for hit in lens.search("margin", groups=[])} == {"notes.txt"}
        page = lens.page("annual-report.pdf", 3)
        assert "aluminium" in [page.text[start:end].lower() for start, end in page.embedding.origins]
        assert lens.search(vectors=[[1, -1] * 4], collection="own")[0].page == 2
