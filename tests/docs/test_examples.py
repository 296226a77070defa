"""Each page's shell and Python blocks, run in order as one script, in a folder with a copy of examples/.

Addresses become free ones on loopback, and /backups lies in that folder. The README and the fleet run the real text
model. Elsewhere the pods are simulated, and a gateway stands for `pagelens serve`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from pagelens import Client
from tests.docs.pages import blocks, lines
from tests.gateway.ask.language_model import language_model
from tests.k8s.programs import program
from tests.support.processes import PAGELENS, ROOT, Servers, environment, free_address, wait_until

# What each page's examples must print.
PRINTS = {
    "docs/access.md": [r"Updated .*owners-manual", r"annual-report\.pdf', page=3"],
    "docs/ask.md": [r"It says so \[1\]\.\n\n\[1\] .*annual-report\.pdf  page 3  \(cited\)", r"1 \S*report\.pdf 3"],
    "docs/client.md": [r"annual-report\.pdf 3 ", r"document='ticket-41'"],
    "docs/commands.md": [r"owners-manual\.pdf  page 3", r"year=2026", r"ndcg@5", r"Deleted ", r"Updated "],
    "docs/http.md": [r'"pages":5', r'"document":"report\.pdf","page":3', r'"citations":\[1\]'],
    "docs/searching.md": [r" 1\. \S*annual-report\.pdf  page 3", r"page 4: "],
    "docs/web.md": [r"Wrote map\.png", r"1\.0 \(0\."],
}
# Lines that need a network, another server or a GPU, and those whose programs have a test of their own below.
NOT_RUN = r"apt-get|vllm|uv run|pagelens serve"
OPTIONAL = {"grpcurl": r"grpcurl", "go": r"examples/go/"}
PRELUDE = 'set -eu -o pipefail\ncurl() { command curl --fail-with-body --no-progress-meter --noproxy "*" "$@"; }\n'


def script(page, skip=NOT_RUN, only=""):
    parts = []
    for language, text in blocks(page, "sh", "python"):
        if language == "sh":
            parts += [line for line in lines(text) if re.search(only, line) and not re.search(skip, line)]
        elif not only:
            parts.append(f"python - <<'PYTHON'\n{text}PYTHON")
    return "\n".join(parts)


class Reader:
    """Someone in a clone, with pagelens installed."""

    def __init__(self, folder, served):
        self.folder = folder
        self.addresses = defaultdict(free_address, {"50051": served.address, "50080": served.http})
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = {"PATH": path, "PAGELENS_DATA": str(served.data)}
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "proto").symlink_to(ROOT / "proto")

    def follow(self, servers, page):
        """Line by line, with each server left running as if in a terminal of its own. Returns the last server."""
        server = None
        for line in script(page).splitlines():
            _, *words = shlex.split(self._here(line), comments=True) or [""]
            if words[:1] in (["gateway"], ["embedder"]):
                address = words[words.index("--listen") + 1] if "--listen" in words else None
                server = servers.start([*PAGELENS, *words], address, PAGELENS_DATA=str(self.folder / "own")).ready()
            else:
                self.run(line)
        return server

    def _here(self, text):
        text = re.sub(r"(?:127\.0\.0\.1|gateway\.internal):(\d+)", lambda found: self.addresses[found[1]], text)
        return text.replace(" /backups/", f" {self.folder}/backups/")

    def run(self, text, **variables):
        done = subprocess.run(
            ["bash", "-c", PRELUDE + self._here(text)],
            cwd=self.folder,
            env=environment(**self.variables, **variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@pytest.fixture(scope="module")
def served():
    with Servers() as servers, language_model() as model:
        pods = [servers.pod(f"--name={name}", "--text-only") for name in ("text", "vidore/colqwen2.5-v0.2")]
        flags = ("--model=text", f"--http={(http := free_address())}", f"--ask-url={model.url}")
        gateway = servers.gateway([pod.ready() for pod in pods], *flags).ready()
        gateway.http, gateway.pods = http, pods
        yield gateway


@pytest.fixture
def reader(tmp_path, served):
    with Client(served.address) as lens:
        for one in lens.collections():
            lens.delete_collection(one.name)
    return Reader(tmp_path, served)


def test_the_readme(reader):
    """With what the tests run on, in place of the environment that it installs."""
    first = lines(blocks("README.md", "sh")[0][1])
    steps = [step for line in first for step in line.split(" && ") if not re.search("venv|pip install", step)]
    (reader.folder / ".demo").mkdir()
    (reader.folder / ".demo" / "bin").symlink_to(Path(sys.executable).parent)
    assert re.search(r" 1\. \S*annual-report\.pdf  page 3", reader.run("\n".join(steps)))


@pytest.mark.parametrize("page", PRINTS)
def test_a_page(reader, page):
    text = script(page, "|".join([NOT_RUN, *OPTIONAL.values()]))
    if "curl " in text:
        program("curl")
    printed = reader.run(text)
    assert not [one for one in PRINTS[page] if not re.search(one, printed)], printed


def test_care_of_data(reader, servers):
    reader.run("pagelens index examples/docs; cp examples/questions.jsonl .")
    with Client(reader.follow(servers, "docs/data.md").address) as restored:
        assert len(restored.documents()) == 2


def test_the_fleet(reader, servers):
    del reader.addresses["50051"]
    with Client(reader.follow(servers, "docs/fleet.md").address) as lens:
        wait_until(lambda: [one.state for one in lens.status().endpoints] == ["healthy", "healthy"])


def test_grpcurl(reader):
    program("grpcurl")
    printed = reader.run("pagelens index examples/docs\n" + script("docs/client.md", only=OPTIONAL["grpcurl"]))
    assert all(one in printed for one in ("repeated string documents", '"page": 3', "SERVING"))


def test_go(reader, servers, served):
    for name in ("go", "protoc", "protoc-gen-go", "protoc-gen-go-grpc"):
        program(name)
    reader.addresses["50051"] = servers.gateway(served.pods[:1], "--api-key=secret").ready().address
    build, search = script("docs/client.md", only=OPTIONAL["go"]).splitlines()
    first, best, *_ = reader.run(f"{build}\n{search}", PAGELENS_API_KEY="secret").splitlines()
    assert first == "owners-manual.pdf: 3 pages, 0 of them reused" and best.startswith("owners-manual.pdf  page 3  ")
    assert "3 of them reused" in reader.run(search, PAGELENS_API_KEY="secret")
    assert reader.run(f"! {search} 2>&1").startswith("BAD_KEY: ")
