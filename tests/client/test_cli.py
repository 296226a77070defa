import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pagelens import Client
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
    assert not [
        one for one in psutil.process_iter(["cmdline"]) if any(str(data) in word for word in one.info["cmdline"] or ())
    ]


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


def test_a_data_folder_leads_to_the_gateway_that_serves_it(gateway, lens, collection):
    lens.upload("doc", b"text")
    assert (
        pagelens_json("list", "--data", gateway.data, "--collection", collection)["documents"][0]["document"] == "doc"
    )
    assert DataFolder(gateway.data).socket().parent.stat().st_mode & 0o077 == 0
    assert "in use by another gateway" in one_line(
        pagelens("gateway", "--data", gateway.data, "--listen", free_address())
    )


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
