"""Keys and TLS, from client to gateway and from gateway to pod."""

from types import SimpleNamespace

import pytest
import trustme

import pagelens
from pagelens import Client
from tests.support.processes import Servers, free_address, serving, wait_until
from tests.support.processes import pagelens as run

KEY = "s3cret-key-of-the-gateway"


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("pems"), {}
    for name in ("", "other_"):
        authority = trustme.CA()
        leaf = authority.issue_cert("localhost")
        blobs = {"ca": authority.cert_pem, "cert": leaf.cert_chain_pems[0], "key": leaf.private_key_pem}
        for kind, blob in blobs.items():
            blob.write_to_path(files.setdefault(name + kind, folder / f"{name}{kind}.pem"))
    return SimpleNamespace(**files)


@pytest.fixture(scope="module")
def secured(pems):
    """Mutual TLS and keys on both hops, with the real embedder's own flags."""
    tls = ("--tls-cert", pems.cert, "--tls-key", pems.key, "--tls-client-ca", pems.ca)
    dial = ("--embedder-ca", pems.ca, "--embedder-cert", pems.cert, "--embedder-cert-key", pems.key)
    with Servers() as servers:
        probes = free_address(), free_address()
        pod = servers.embedder(*tls, "--health", probes[0], PAGELENS_API_KEY="pod-key").ready(probes[0])
        pod.name = pod.address.replace("127.0.0.1", "localhost")
        keys = {"PAGELENS_API_KEY": f"the-old-key,{KEY}\n", "PAGELENS_EMBEDDER_API_KEY": "pod-key"}
        gateway = servers.gateway([pod.name], *tls, *dial, "--health", probes[1], "--log-level=debug", **keys)
        gateway.ready(probes[1]).name = gateway.address.replace("127.0.0.1", "localhost")
        yield SimpleNamespace(pod=pod, gateway=gateway, dial=dial, probes=probes)


def client(secured, pems, **changes):
    settings = {"api_key": KEY, "tls_ca": pems.ca, "tls_client_cert": pems.cert, "tls_client_key": pems.key}
    return Client(**{"gateway": secured.gateway.name, "retry": False} | settings | changes)


def test_the_right_key_and_certificate_work_and_no_key_is_shown(secured, pems):
    with client(secured, pems) as lens, client(secured, pems, api_key="the-old-key") as old:
        assert lens.embed_query("a question").shape == (32, 128)
        status = old.status()
    assert status.endpoints[0].state == "healthy"
    for text in (repr(status), secured.gateway.log, secured.pod.log):
        assert KEY not in text
        assert "pod-key" not in text


def test_the_probe_port_serves_only_health(secured):
    assert serving(secured.probes[1], "liveness")
    with Client(secured.probes[1], api_key=KEY) as lens, pytest.raises(pagelens.SetupError):
        lens.status()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda *_: {"api_key": None}, "needs an API key"),
        (lambda *_: {"api_key": KEY[:-1]}, "does not know that API key"),
        (lambda _, pems: {"tls_ca": pems.other_ca}, "certificate is not trusted"),
        (lambda secured, _: {"gateway": secured.gateway.address}, "certificate is for another name"),
        (lambda *_: {"tls_client_cert": None, "tls_client_key": None}, "this client's certificate"),
        (
            lambda _, pems: {"tls_client_cert": pems.other_cert, "tls_client_key": pems.other_key},
            "client's certificate",
        ),
        (lambda *_: {"tls_ca": None, "tls_client_cert": None, "tls_client_key": None}, "needs TLS"),
        (lambda secured, _: {"gateway": secured.probes[1]}, "use[s]? TLS"),
    ],
)
def test_what_is_wrong_is_named(secured, pems, changes, message):
    with client(secured, pems, **changes(secured, pems)) as lens, pytest.raises(pagelens.PagelensError, match=message):
        lens.status()


def test_a_wrong_key_for_the_pods_is_named(secured, servers):
    gateway = servers.gateway([secured.pod.name], *secured.dial, PAGELENS_EMBEDDER_API_KEY="not-it").ready()
    with Client(gateway.address, retry=False) as lens:
        with pytest.raises(
            pagelens.Unavailable, match=f"{secured.pod.address}: this server does not know that API key"
        ):
            lens.embed_query("a question")
        assert "API key" in wait_until(lambda: lens.status().endpoints[0].last_error)


@pytest.mark.parametrize("command", ["gateway", "embedder"])
def test_a_server_beyond_loopback_needs_a_key(command):
    done = run(command, "--listen", "0.0.0.0:0")
    assert done.returncode == 1
    assert "set PAGELENS_API_KEY, or pass --no-auth" in done.stderr


def test_a_key_that_is_not_the_certificates_is_named(pems, tmp_path):
    flags = ("--tls-cert", pems.cert, "--tls-key", pems.other_key, "--listen", "127.0.0.1:0", "--data", tmp_path)
    assert "is not the unencrypted key of" in run("gateway", *flags).stderr
