"""The load tests' configs and requests, against a gateway with a key and TLS. ghz itself is not run."""

import json
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest
import trustme
from google.protobuf import json_format, message_factory

from benchmarks.load import corpus, seed
from benchmarks.load.measure import k6
from pagelens import Client
from pagelens_proto.v1 import gateway_pb2
from tests.k8s.programs import output, program
from tests.support.processes import ROOT, Servers, environment, free_address

CONFIGS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "benchmarks/load").glob("*.json"))}
KEY, PAGES = "key-of-the-load-test", 53
each_config = pytest.mark.parametrize("name", CONFIGS)


def _seed(*flags, key=KEY):
    command = [sys.executable, "-m", "benchmarks.load.seed", *flags]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment(PAGELENS_API_KEY=key))


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("load"), trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.crt")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    with Servers() as servers:
        pods, health = [servers.pod("--name=visual"), servers.pod("--name=text", "--text-only")], free_address()
        flags = [f"--tls-cert={pem}", f"--tls-key={pem}", f"--health={health}"]
        host = servers.gateway([pod.ready() for pod in pods], *flags, PAGELENS_API_KEY=KEY).ready(health).address
        flags = [f"--gateway={host}", f"--tls-ca={ca}"]
        done = _seed(*flags, "--model=visual", f"--pages={PAGES}", f"--payloads={folder}")
        assert done.returncode == 0, done.stderr
        yield SimpleNamespace(host=host, ca=ca, payloads=folder, flags=flags)


def _payload(seeded, name, setting="data-file"):
    path = ROOT / CONFIGS[name][setting]
    assert path.parent == seed.PAYLOADS
    return json.loads((seeded.payloads / path.name).read_text())


def _k6(seeded, folder, name, payloads=None):
    program("k6")
    summary, where = folder / "summary.json", {"host": seeded.host, "payloads": payloads or seeded.payloads}
    done = k6(summary, config=name, cacert=seeded.ca, concurrency=2, duration="1s", **where)
    assert summary.exists(), done.stderr
    return done, json.loads(summary.read_text())["metrics"]


def test_seeding_fills_the_collection_and_keeps_the_key_private(seeded):
    with Client(seeded.host, collection="load", api_key=KEY, tls_ca=seeded.ca) as lens:
        assert sum(document.pages for document in lens.documents()) == PAGES
        before = lens.documents()
        seed.fill(lens, PAGES)
        assert lens.documents() == before
    assert stat.S_IMODE((seeded.payloads / "metadata.json").stat().st_mode) == 0o600


def test_seeding_with_a_wrong_key_says_so(seeded, tmp_path):
    done = _seed(*seeded.flags, f"--payloads={tmp_path}", key="another")
    assert done.returncode == 1 and "API key" in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_one_s_own_questions_go_to_a_collection_that_is_left_as_it_is(seeded, tmp_path):
    (questions := tmp_path / "questions.txt").write_text("first?\n\n毛利率\n")
    done = _seed(*seeded.flags, "--pages=0", f"--questions={questions}", f"--payloads={tmp_path}")
    assert f"holds {PAGES} pages" in done.stdout, done.stderr
    assert [one["text"] for one in json.loads((tmp_path / "search.json").read_text())] == ["first?", "毛利率"]


@each_config
def test_a_config_overrules_the_defaults_that_would_flatter_the_result(name):
    config = CONFIGS[name]
    assert config["count-errors"] and config["duration-stop"] == "wait"
    assert 1 < config["connections"] <= config["concurrency"]


@each_config
def test_requests_fit_the_protos_and_differ(seeded, name):
    method = gateway_pb2.DESCRIPTOR.pool.FindMethodByName(CONFIGS[name]["call"])
    assert not (method.client_streaming or method.server_streaming)
    kind, requests = message_factory.GetMessageClass(method.input_type), _payload(seeded, name)
    assert (
        len({json_format.ParseDict(request, kind()).SerializeToString() for request in requests}) == len(requests) > 1
    )


@each_config
def test_grpcurl_is_answered_through_reflection(seeded, name):
    headers = [f"-rpc-header={key}: {value}" for key, value in _payload(seeded, name, "metadata-file").items()]
    request, call = _payload(seeded, name)[-1], CONFIGS[name]["call"]
    text = output("grpcurl", f"-cacert={seeded.ca}", *headers, "-d=@", seeded.host, call, input=json.dumps(request))
    if reply := json.loads(text).get("results"):
        assert [one["embedding"]["vectors"]["width"] for one in reply] == [128] * len(request["inputs"])
    else:
        assert len(json.loads(text)["hits"]) == request["k"]


@pytest.mark.parametrize(("name", "each"), [("search", 1), ("embed-pages", seed.INPUTS_A_CALL)])
def test_k6_counts_what_was_answered(seeded, tmp_path, name, each):
    done, metrics = _k6(seeded, tmp_path, name)
    assert done.returncode == 0, done.stderr
    assert metrics["answered"]["count"] == each * metrics["iterations"]["count"] > 0


def test_k6_fails_a_run_whose_calls_are_ok_and_whose_inputs_are_not(seeded, tmp_path):
    request = gateway_pb2.EmbedRequest(model="text")
    request.inputs.add(image=corpus.png(0))
    seed.write(tmp_path, {"embed-pages": [request]}, KEY)
    done, metrics = _k6(seeded, tmp_path, "embed-pages", tmp_path)
    assert done.returncode != 0 and "reads only text" in done.stderr
    assert metrics["answered"]["count"] == 0 and metrics["failed"]["value"] == 1
