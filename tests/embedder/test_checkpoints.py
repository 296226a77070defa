import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from pagelens_embedder import checkpoints
from pagelens_proto.errors import SetupError

COMMITS = {"main": "a" * 40, "v1": "b" * 40}
FILES = ("config.json", "model.safetensors")
LARGE = bytes(range(256)) * 20_000


class Hub(BaseHTTPRequestHandler):
    """One model, owner/model, at two revisions. A file holds its commit's name."""

    def do_GET(self):
        self.server.requests.append(self.path)
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        revision = parts[3] if len(parts) > 3 else "main"
        commit = COMMITS.get(revision, revision)
        if parts[:2] != ["owner", "model"]:
            self.reply(404, "", {"X-Error-Code": "RepoNotFound"})
        elif commit not in COMMITS.values():
            self.reply(404, "", {"X-Error-Code": "RevisionNotFound"})
        elif "tree" in parts:
            self.reply(200, json.dumps([{"type": "file", "path": name, "size": 40, "oid": commit} for name in FILES]))
        elif "resolve" in parts:
            self.reply(200, commit, {"X-Repo-Commit": commit, "ETag": commit})
        else:
            self.reply(200, json.dumps({"id": "owner/model", "sha": commit}))

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(hub, tmp_path):
    """Fetches in a new process, since the hub's client reads its settings on import. Gives folders or messages."""
    script = """
import sys
from pagelens_embedder import checkpoints
for name in sys.argv[2:]:
    try:
        print(checkpoints.fetch(name, [sys.argv[1]]))
    except checkpoints.SetupError as error:
        print(error)"""

    def run(*names, pattern="*", **settings):
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hub"), "no_proxy": "*"}
        command = [sys.executable, "-c", script, pattern, *names]
        return subprocess.check_output(command, env=env | settings, text=True).splitlines()

    return run


def test_each_revision_is_downloaded_once_and_then_needs_no_network(fetch, hub, tmp_path):
    names = "owner/model", "owner/model@v1", f"owner/model@{COMMITS['v1']}"
    folders = fetch(*names)
    assert [Path(folder, "config.json").read_text() for folder in folders] == ["a" * 40, "b" * 40, "b" * 40]
    hub.requests.clear()
    assert fetch(*names) == folders
    assert fetch(*names, HF_HUB_OFFLINE="1", XDG_CACHE_HOME=str(tmp_path / "empty")) == folders
    assert hub.requests == []


def test_a_partly_cached_model_is_completed(fetch):
    [folder] = map(Path, fetch("owner/model", pattern="config.json"))
    assert not (folder / "model.safetensors").exists()
    for _ in range(2):
        fetch("owner/model")
        assert (folder / "model.safetensors").exists()
        (folder / "model.safetensors").unlink()


def test_a_model_that_cannot_be_had_gets_one_line_with_the_next_step(fetch, hub):
    unknown, revision = fetch("owner/other", "owner/model@v9")
    assert "owner/other" in unknown and "check the name" in unknown
    assert "no revision 'v9'" in revision
    [offline] = fetch("owner/model", HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE is set" in offline
    hub.shutdown()
    hub.server_close()
    [unreachable] = fetch("owner/model")
    assert "check the network" in unreachable


def test_a_folder_is_used_as_it_is(tmp_path):
    assert checkpoints.fetch(str(tmp_path), ["*"]) == tmp_path.resolve()
    for name in (str(tmp_path / "missing"), "./missing", ""):
        with pytest.raises(SetupError, match="there is no model folder"):
            checkpoints.fetch(name, ["*"])


def test_a_digest_follows_content_and_not_names_order_or_the_hub_s_links(tmp_path):
    large, small, blob = tmp_path / "a", tmp_path / "b", tmp_path / "blobs" / hashlib.sha256(LARGE).hexdigest()
    link = tmp_path / "snapshots" / "commit" / "z"
    for path, content in {large: LARGE, small: b"{}", blob: LARGE}.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    link.parent.mkdir(parents=True)
    link.symlink_to(f"../../blobs/{blob.name}")
    before = checkpoints.digest([large, small])
    assert checkpoints.digest([small, link]) == before
    large.write_bytes(LARGE[::-1])
    assert checkpoints.digest([large, small]) != before


@pytest.mark.parametrize("writable", [True, False])
def test_a_large_file_is_hashed_once(tmp_path, monkeypatch, writable):
    if not writable:
        (tmp_path / "cache").touch()
    (file := tmp_path / "weights").write_bytes(LARGE)
    first = checkpoints.digest([file])
    monkeypatch.delattr(hashlib, "file_digest")
    assert checkpoints.digest([file]) == first


def test_a_failed_build_leaves_nothing_and_racing_builds_run_once():
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / f"file{len(builds)}").touch()
        if len(builds) == 1:
            raise ValueError("halfway")

    with pytest.raises(ValueError, match="halfway"):
        checkpoints.cached("model", build)
    assert not builds[0].exists()
    with ThreadPoolExecutor(4) as pool:
        [folder] = set(pool.map(lambda _: checkpoints.cached("model", build), range(4)))
    assert len(builds) == 2
    assert [file.name for file in folder.iterdir()] == ["file2"]


def test_with_nowhere_to_write_a_digest_still_works_and_a_build_says_what_to_set(tmp_path, monkeypatch):
    (file := tmp_path / "cache").write_bytes(LARGE)
    monkeypatch.setattr(tempfile, "tempdir", str(file))
    assert checkpoints.digest([file]) == hashlib.sha256(hashlib.sha256(LARGE).hexdigest().encode()).hexdigest()
    with pytest.raises(SetupError, match="set XDG_CACHE_HOME"):
        checkpoints.cached("model", print)
