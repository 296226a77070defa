import base64
import hashlib
import http.client
import json
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from pagelens_gateway.web.api import METHODS
from tests.gateway.ask.language_model import event, saying
from tests.gateway.web.sites import Site, start_site
from tests.support.processes import PAGELENS, environment, free_address, pagelens, serving, wait_until
from tests.support.samples import pdf, unit_vectors

REPORT = pdf("The board met.", "Gross margin fell on freight.")
LINES = {"Accept": "application/x-ndjson"}


def test_a_documents_life_agrees_with_grpc(site, lens, collection, stack):
    metadata = {"year": 2024, "team": "r&d", "final": True, "share": 0.5}
    at = {"collection": collection, "document": "a/ü b.pdf"}
    done = site.request("POST", "/v1/upload", REPORT, metadata=json.dumps(metadata), readers=["x", "y"], **at).json[
        "done"
    ]
    assert (done["sha256"], done["metadata"]) == (hashlib.sha256(REPORT).hexdigest(), metadata)
    assert lens.get(at["document"]).readers == ["x", "y"]
    assert site.request("POST", "/v1/upload", REPORT, sha256=done["sha256"], **at).json["unchanged"]

    found = site.post("search", collection=collection, text="margin", mode="maxsim", where="year = 2024").json
    theirs = lens.search("margin", mode="maxsim")
    assert [(one["page"], one["score"]) for one in found["hits"]] == [(h.page, pytest.approx(h.score)) for h in theirs]
    assert found["mode"] == "maxsim" and found["hits"][0]["metadata"] == metadata
    (region,) = site.post("get-heat-map", page=2, text="margin", **at).json["regions"]
    assert tuple(region["box"].values()) == pytest.approx(lens.heat_map(at["document"], 2, "margin").regions[0].box)

    stack.model.will(saying("Freight ", "[1]", "."))
    answer = site.post("ask", collection=collection, question="margin").json
    assert (answer["text"], answer["citations"], len(answer["found"]["hits"])) == ("Freight [1].", [1], 2)
    lines = site.post("ask", headers=LINES, collection=collection, question="margin").body.splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["", "Freight ", "[1]", "."]

    assert site.post("delete-document", if_version=99, **at).status == 409
    assert site.post("delete-document", **at).json == {"deleted": True} and lens.documents() == []


def test_uploads_of_one_name_do_not_collide_and_vectors_travel_as_base64(site, lens, collection):
    for _ in range(2):
        reply = site.request("POST", "/v1/upload", b"words", headers=LINES, collection=collection, filename="a.txt")
        assert re.fullmatch(r"upload-\w+/a\.txt", json.loads(reply.body.splitlines()[-1])["done"]["document"])
    assert len(lens.documents()) == 2
    page = {"rows": 3, "width": 128, "data": base64.b64encode(unit_vectors(0, 3).tobytes()).decode()}
    header = {"target": {"collection": f"{collection}-own", "document": "v"}, "pages": 1}
    assert site.post("put-vectors", header=header, pages=[page]).status == 200
    (hit,) = site.post("search", collection=f"{collection}-own", vectors=page).json["hits"]
    assert hit["score"] == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/search", "{", 400, "not JSON"),
        ("/v1/search", b"\xff", 400, "not JSON"),
        ("/v1/search", "[" * 50_000, 400, "not JSON"),
        ("/v1/search", "[]", 400, "must be a JSON object"),
        ("/v1/search", '{"query": "a"}', 400, "no field 'query'"),
        ("/v1/search", '{"text": "\\ud800"}', 400, "surrogate"),
        ("/v1/search", '{"text": "a", "k": -1}', 400, "k must be from 0"),
        ("/v1/search", '{"text": "a", "k": 10001}', 413, "over the limit of 10,000"),
        ("/v1/search", '{"text": "a", "image": ""}', 400, "exclude each other"),
        ("/v1/search", '{"text": "a", "mode": "best"}', 400, "choose from"),
        ("/v1/search", '{"text": "a", "documents": []}', 400, "documents is empty"),
        ("/v1/ask", '{"question": "a", "documents": []}', 400, "documents is empty"),
        ("/v1/search", '{"image": "?"}', 400, "not base64"),
        ("/v1/search", '{"text": "a", "collection": "missing"}', 404, "no collection 'missing'"),
        ("/v1/ask", '{"question": "a", "collection": "missing"}', 404, "no collection 'missing'"),
        ("/v1/upload?filename=a.pdf", "%PDF-broken", 400, "damaged"),
        ("/v1/upload?filename=a.txt&sha256=" + "1" * 64, "words", 400, "another SHA-256"),
        ("/v1/upload?filename=a.txt&reader=legal", "words", 400, "no parameter 'reader'"),
        ("/v1/upload", "words", 400, "no name"),
        ("/v1/nothing", "", 404, "no such path"),
        ("/openapi.json", "", 405, "use GET"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_a_4xx_that_names_it(site, path, body, status, cause):
    reply = site.request("POST", path, body, headers=LINES)
    assert reply.status == status and cause in reply.json["error"]["message"]


def test_a_bad_image_and_a_huge_body_are_refused(site, collection):
    site.request("POST", "/v1/upload", REPORT, collection=collection, filename="a.pdf", model="visual")
    reply = site.post("search", collection=collection, image=base64.b64encode(b"no image").decode())
    assert (reply.status, reply.json["error"]["reason"]) == (400, "UNREADABLE")
    assert site.request("POST", "/v1/search", headers={"Content-Length": str(2**30)}).status == 413


def test_an_error_after_progress_is_the_streams_last_line(site, stack, lens, collection):
    lens.upload("a.txt", b"first")
    connection, path = http.client.HTTPConnection(site.address), f"/v1/upload?collection={collection}&document=a.txt"
    stack.pods[0].send(signal.SIGSTOP)
    try:
        connection.request("POST", f"{path}&if_version={lens.get('a.txt').version}", b"second", LINES)
        reply = connection.getresponse()
        assert json.loads(reply.readline())["pages"] == 1
        lens.delete("a.txt")
    finally:
        stack.pods[0].send(signal.SIGCONT)
    assert json.loads(reply.read().splitlines()[-1])["error"]["reason"] == "VERSION_CONFLICT"
    connection.close()


def test_an_upload_that_is_cut_short_commits_nothing(site, lens, collection):
    lens.upload("a.txt", b"the old words")
    (host, port), spool = site.address.split(":"), site.gateway.data / "spool"
    with socket.create_connection((host, port)) as connection:
        head = f"POST /v1/upload?collection={collection}&document=a.txt HTTP/1.1\r\nHost: {host}\r\n"
        connection.sendall(f"{head}X-Request-Id: {collection}\r\nContent-Length: 99\r\n\r\nthe new".encode())
        wait_until(lambda: any(spool.iterdir()))
    wait_until(lambda: f'"request_id": "{collection}"' in site.gateway.log)
    assert lens.page("a.txt", 1).text == "the old words"


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Host": "[::1]:1"}, True),
        ({"Host": "docs.test", "Origin": "https://docs.test"}, True),
        ({"Host": "rebound.test", "Origin": "http://rebound.test"}, False),
        ({"Host": "127.0.0.1.rebound.test"}, False),
        ({"Origin": "http://other.test"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
    ],
    ids=str,
)
def test_other_sites_can_neither_read_nor_write(site, lens, collection, headers, allowed):
    lens.upload("a.pdf", REPORT)
    at = {"collection": collection, "document": "a.pdf"}
    for reply in (
        site.request("GET", "/v1/page.jpg", headers=headers, page=1, **at),
        site.request("GET", "/metrics", headers=headers),
        site.post("delete-document", headers=headers, **at),
    ):
        assert reply.status == (200 if allowed else 403)
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert len(lens.documents()) == (not allowed)


def test_every_operation_needs_a_key_and_the_page_does_not(keyed):
    paths = keyed.request("GET", "/openapi.json").json["paths"]
    assert {one.name for one in METHODS} < {op["operationId"] for p in paths.values() for op in p.values()}
    for path, (method,) in paths.items():
        for key in (None, "wrong"):
            assert keyed.request(method.upper(), path.replace("{model}", "text"), key=key).status == 401, path
    assert keyed.request("GET", "/", headers={"Host": "any.test", "Sec-Fetch-Site": "cross-site"}).status == 200
    assert keyed.post("delete-document", "legal-key", document="a").status == 403
    assert keyed.post("status", "legal-key", {"X-Groups": '["\xff"]'}).status == 400


def test_a_cached_picture_is_checked_on_every_use(keyed, collection):
    def get(key, **headers):
        return keyed.request(
            "GET", "/v1/page.jpg", key=key, headers=headers, collection=collection, document="a", page=1
        )

    with keyed.client(collection=collection, api_key="admin-key") as admin:
        admin.upload("a", REPORT, readers=["legal", "sales"])
        first = get("sales-key")
        again = {"If-None-Match": first.headers["ETag"]}
        assert first.headers["Cache-Control"] == "private, no-cache" and get("sales-key", **again).status == 304
        admin.update("a", readers="legal")
    assert [get(key, **again).status for key in ("sales-key", "legal-key", "delegate-key")] == [404, 304, 403]
    assert [get("delegate-key", **{"X-Groups": f'["{name}"]'}).status for name in ("sales", "legal")] == [404, 200]


def test_only_an_admin_sees_collections_and_embedders_in_the_metrics(keyed, stack, collection):
    keyed.request("POST", "/v1/upload", b"words", "admin-key", collection=collection, document="a")
    for key in (None, "legal-key", "admin-key"):
        text = keyed.request("GET", "/metrics", key=key).body.decode()
        assert 'pagelens_calls_total{method="Gateway.Upload",outcome="OK"}' in text
        assert (collection in text) == (stack.pods[0].address in text) == (key == "admin-key")


def test_the_port_has_the_gateways_tls_and_needs_a_key_beyond_loopback(servers, tmp_path):
    refused = pagelens("gateway", "--data", tmp_path, "--listen", free_address(), "--http", "0.0.0.0:0")
    assert refused.returncode == 1 and "can be reached from other machines" in refused.stderr
    authority, address, health = trustme.CA(), free_address(), free_address()
    (leaf := authority.issue_cert("127.0.0.1")).private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")
    authority.cert_pem.write_to_path(ca := tmp_path / "ca")
    flags = ("--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", ca, "--health", health, "--http", address)
    site = Site(servers.gateway([], *flags).ready(health), address, context := ssl.create_default_context(cafile=ca))
    with pytest.raises(OSError):
        site.post("status")
    leaf.configure_cert(context)
    assert site.post("status").status == 200


def test_a_call_in_flight_is_drained_and_new_ones_are_refused(servers, stack):
    site = start_site(servers, stack.pods, *stack.flags)
    site.request("POST", "/v1/upload", b"words", document="a")
    stack.model.will([event("one"), resume := threading.Event(), *saying(" two")])
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(site.post, "ask", question="words")
        wait_until(lambda: stack.model.requests)
        site.gateway.send(signal.SIGTERM)
        wait_until(lambda: not serving(site.gateway.address))
        assert (site.post("status").status, site.request("GET", "/metrics").status) == (503, 200)
        resume.set()
        assert answer.result().json["text"] == "one two"
    assert site.gateway.process.wait(60) == 0


def test_serve_prints_the_address_of_its_page(tmp_path):
    command = [*PAGELENS, "serve", "--data", tmp_path / "data", "--listen", free_address(), "--model", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as server:
        try:
            address = re.search(r"http://(127\.0\.0\.1:\d+)/", server.stdout.readline())[1]
            assert b"<title>pagelens" in Site(None, address).request("GET", "/").body
        finally:
            server.terminate()


def test_a_gateway_with_no_port_does_not_load_the_http_stack():
    code = "import sys, pagelens_gateway.__main__; sys.exit(bool({'aiohttp', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
