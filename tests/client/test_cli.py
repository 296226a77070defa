import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pagelens import Client
from pagelens.local import Attachment
from pagelens_proto.folder import DataFolder, try_lock
from tests.support.processes import ROOT, free_address, pagelens, pagelens_json, wait_until
from tests.support.samples import pdf, unit_vectors

EXAMPLES = ROOT / "examples"


def one_line(done):
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_the_example_with_the_real_model_and_no_server(tmp_path):
    data = tmp_path / ("a long folder name " * 8)  # too long for a socket's path
    indexed = pagelens("index", EXAMPLES / "docs", "--data", data)
    assert (indexed.returncode, "8 pages" in indexed.stdout, "colbertv2.0" in indexed.stdout) == (0, True, True), (
        indexed
    )
    first, snippet = pagelens("search", "why did gross margin fall?", "-k", 1, "--data", data).stdout.splitlines()
    assert "annual-report.pdf  page 3  score " in first
    assert "Gross margin declined" in snippet
    scores = pagelens_json("eval", EXAMPLES / "questions.jsonl", PAGELENS_DATA=str(data))
    assert (scores["queries"], scores["ndcg@5"], scores["ndcg@10"]) == (4, 1, 1)
    wait_until(lambda: str(data) not in str([one.info["cmdline"] for one in psutil.process_iter(["cmdline"])]))


def test_index_list_search_and_delete(gateway, collection, tmp_path):
    where = ("--gateway", gateway.address, "--collection", collection)
    (tmp_path / "a\x1b[2J.pdf").write_bytes(pdf("alpha", "beta"))
    (tmp_path / "b.txt").write_text("gamma")
    done = pagelens("index", ".", "absent.pdf", "--meta", "team=a=b", "--json", *where, cwd=tmp_path)
    assert one_line(done) == f"pagelens: {tmp_path}/absent.pdf: no such file or directory; check the path"
    assert [one["metadata"] for one in json.loads(done.stdout)["documents"]] == [{"team": "a=b"}] * 2

    (hit,) = pagelens_json("search", "beta", *where, PAGELENS_K="1")["hits"]
    assert (hit["document"], hit["page"], round(hit["maxsim"])) == (f"{tmp_path}/a\x1b[2J.pdf", 2, 1)
    assert "a\\x1b[2J.pdf" in pagelens("list", *where).stdout
    assert "no document 'c.txt'" in one_line(pagelens("delete", "b.txt", "c.txt", *where, cwd=tmp_path))
    assert [one["pages"] for one in pagelens_json("list", *where)["documents"]] == [2]
    assert "query is empty" in one_line(pagelens("search", "", *where))
    status = pagelens("status", *where).stdout
    assert collection in status
    assert status.count("healthy") == 2
    assert pagelens("delete", "--all", *where).returncode == 0
    assert "no collection" in one_line(pagelens("list", *where))


def test_a_folder_names_its_documents_and_a_variable_names_whole_groups(gateway, lens, collection, tmp_path):
    where = ("--gateway", gateway.address, "--collection", collection)
    for name in ("board/a.txt", "board/old/b.txt", "board2/c.txt"):
        lens.upload(f"{tmp_path}/{name}", b"words")
    (tmp_path / "board").mkdir()
    pagelens_json("update", "board/", *where, cwd=tmp_path, PAGELENS_READERS="Domain Users\nlegal")
    assert [one.readers for one in lens.documents()] == [["Domain Users", "legal"]] * 2 + [[]]
    refused = pagelens("delete", "board", "", "/", *where, cwd=tmp_path)
    assert (refused.returncode, refused.stdout, "path in /" in refused.stderr) == (1, "", True)
    assert len(pagelens_json("delete", "board/", *where, cwd=tmp_path)["deleted"]) == 2
    assert len(lens.documents()) == 1


def test_a_mistaken_data_folder_is_not_made(tmp_path):
    (tmp_path / "report.txt").write_text("words")
    assert "there is no data folder" in one_line(pagelens("check", "--data", tmp_path / "mistyped"))
    assert "holds files of its own" in one_line(pagelens("index", tmp_path, "--data", tmp_path))
    assert [one.name for one in tmp_path.iterdir()] == ["report.txt"]


def test_a_data_folder_leads_to_the_gateway_that_serves_it(gateway, lens, collection):
    lens.upload("doc", b"text")
    assert (
        pagelens_json("list", "--data", gateway.data, "--collection", collection)["documents"][0]["document"] == "doc"
    )
    assert DataFolder(gateway.data).socket().parent.stat().st_mode & 0o077 == 0
    assert "in use by another gateway" in one_line(
        pagelens("gateway", "--data", gateway.data, "--listen", free_address())
    )


def test_a_client_joins_a_gateway_that_took_the_folder_before_its_own(gateway, monkeypatch):
    find, looks = Attachment._find, itertools.count()
    monkeypatch.setattr(Attachment, "_find", lambda self: find(self) if next(looks) else None)
    with Client(data=gateway.data) as lens:
        assert len(lens.status().endpoints) == 2


def test_clients_share_one_gateway_which_leaves_with_the_last(tmp_path):
    with ThreadPoolExecutor() as threads:
        first, *others = threads.map(lambda _: Client(data=tmp_path), range(3))
    first.put_vectors("doc", [unit_vectors(0, 2)])
    first.close()
    code = "import os, sys, pagelens; lens = pagelens.Client(data=sys.argv[1]); lens.get('doc'); os.abort()"
    assert subprocess.run([sys.executable, "-c", code, tmp_path], cwd=tmp_path).returncode < 0
    for other in others:
        assert other.get("doc").pages == 1
        other.close()
    with DataFolder(tmp_path).lock_file("gateway") as lock:
        wait_until(lambda: try_lock(lock))


def test_no_reachable_embedder(servers, tmp_path):
    address = free_address()
    gateway = servers.gateway([address]).ready()
    line = one_line(pagelens("index", EXAMPLES / "docs", "--gateway", gateway.address))
    assert f"{address}: nothing listens there" in line
    assert "pagelens embedder" in line
    assert pagelens_json("list", "--gateway", gateway.address) == {"documents": []}


def test_a_model_that_cannot_be_downloaded(tmp_path):
    offline = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    done = pagelens("index", EXAMPLES / "docs", "--data", tmp_path / "data", "--json", **offline)
    assert "colbert-ir/colbertv2.0" in one_line(done)
    assert json.loads(done.stdout)["error"]["reason"] == "SETUP"


@pytest.mark.parametrize("command", ["gateway", "embedder"])
def test_a_server_is_the_process_that_was_started_and_the_gateway_has_no_torch(servers, command):
    server = (servers.gateway([]) if command == "gateway" else servers.embedder()).ready()
    process = psutil.Process(server.process.pid)
    assert f"pagelens_{command}" in process.cmdline()
    if sys.platform == "linux":
        assert not [one.path for one in process.memory_maps() if "libtorch" in one.path]
    assert server.stop(15) == 0


def test_help_loads_neither_grpc_nor_numpy():
    variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([sys.executable, "-m", "pagelens", "--help"], env=variables, capture_output=True, text=True)
    assert "embedder" in done.stdout
    assert not {"grpc", "numpy"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
