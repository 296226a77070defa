"""Gateways with an HTTP port, over two simulated pods and a scripted language model."""

import http.client
import json
import sys
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from pagelens import Client
from tests.gateway.ask.language_model import language_model
from tests.support.processes import Servers, free_address

KEYS = """
[[keys]]
key = "legal-key"
role = "read"
groups = ["legal"]
[[keys]]
key = "sales-key"
role = "read"
groups = ["sales"]
[[keys]]
key = "delegate-key"
role = "read"
delegate = true
"""


class Site:
    def __init__(self, gateway, address, context=None):
        self.gateway, self.address, self._context = gateway, address, context
        self.url = f"http://{address}/"

    def client(self, **settings):
        return Client(self.gateway.address, **settings)

    def request(self, method, path, body=None, key=None, headers=None, **parameters):
        if self._context:
            connection = http.client.HTTPSConnection(self.address, timeout=60, context=self._context)
        else:
            connection = http.client.HTTPConnection(self.address, timeout=60)
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        try:
            connection.request(method, f"{path}?{urlencode(parameters, True)}" if parameters else path, body, headers)
            reply = connection.getresponse()
            found = SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())
        finally:
            connection.close()
        found.json = json.loads(found.body) if reply.headers.get_content_type() == "application/json" else None
        return found

    def post(self, operation, key=None, headers=None, **fields):
        return self.request("POST", f"/v1/{operation}", json.dumps(fields), key, headers)


def start_site(servers, pods, *flags, **variables):
    address = free_address()
    return Site(servers.gateway(pods, f"--http={address}", *flags, **variables).ready(), address)


class Stack:
    def __init__(self, servers):
        self._servers, self.model = servers, servers.enter_context(language_model())
        seeing = servers.start([sys.executable, "-m", "tests.gateway.explain.seeing_pod"], OPENBLAS_NUM_THREADS="1")
        self.pods = [servers.pod("--name=text", "--text-only").ready(), seeing.ready()]
        self.flags = ["--model=text", f"--ask-url={self.model.url}"]

    @cached_property
    def site(self):
        flags = [*self.flags, "--http-name=docs.test"]
        return start_site(self._servers, self.pods, *flags, PAGELENS_ASK_API_KEY="sk-secret")

    @cached_property
    def keyed(self):
        (keys := Path(self._servers.enter_context(TemporaryDirectory()), "keys.toml")).write_text(KEYS)
        flags = [*self.flags, f"--keys={keys}", "--ask-text-only"]
        return start_site(self._servers, self.pods, *flags, PAGELENS_API_KEY="admin-key")


_STACK = pytest.StashKey()


@pytest.fixture
def stack(pytestconfig):
    """One for the run. A session's fixture would be made again by each conftest that imports it."""
    if _STACK not in pytestconfig.stash:
        pytestconfig.add_cleanup((servers := Servers()).close)
        pytestconfig.stash[_STACK] = Stack(servers)
    return pytestconfig.stash[_STACK]


@pytest.fixture
def site(stack):
    return stack.site


@pytest.fixture
def keyed(stack):
    return stack.keyed


@pytest.fixture
def lens(site, collection):
    with site.client(collection=collection) as client:
        yield client
