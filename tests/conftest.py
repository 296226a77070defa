import os
import secrets
from contextlib import ExitStack, closing
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from pagelens import Client
from tests.support.processes import Servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("PAGELENS_") and not name.startswith("PAGELENS_TEST_")]:
    del os.environ[name]


@pytest.fixture
def servers():
    with Servers() as started:
        yield started


@pytest.fixture(scope="session")
def gateway():
    """A gateway that many tests share, over two simulated pods: the models "text", its default, and "visual"."""
    with Servers() as started:
        pods = [started.pod("--name=text", "--text-only"), started.pod("--name=visual")]
        yield started.gateway([pod.ready() for pod in pods], "--model=text").ready()


@pytest.fixture
def collection():
    return f"c{secrets.token_hex(6)}"


@pytest.fixture
def lens(gateway, collection):
    with Client(gateway.address, collection=collection) as client:
        yield client


@pytest.fixture
def visual_lens(gateway, collection):
    with Client(gateway.address, collection=f"{collection}-visual", model="visual") as client:
        yield client


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from tests.support.shared_stores import AWS, SeaweedFS

    if not SeaweedFS.available:
        pytest.skip("needs SeaweedFS (weed)")
    with pytest.MonkeyPatch.context() as patch, closing(SeaweedFS(tmp_path_factory.mktemp("s3"))) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in AWS.items():
            patch.setenv(name, value)
        yield server.ready()


@pytest.fixture(scope="session")
def new_place(request, tmp_path_factory):
    """Makes an empty shared store, on qdrant-client's "local mode", on Qdrant "edge", or on the QDRANT_URL "server"."""
    with ExitStack() as stack:

        @cache
        def url_of(kind):
            from tests.support import qdrant, qdrant_edge

            engine = qdrant.LocalMode() if kind == "local mode" else qdrant_edge.Edge(tmp_path_factory.mktemp("edge"))
            stack.callback((server := qdrant.Server(engine)).stop)
            return f"http://{server.address}"

        def make(kind):
            from tests.support.shared_stores import Place

            if kind != "server":
                return Place(url_of(kind), request.getfixturevalue("s3"))
            place = Place(os.environ["QDRANT_URL"], request.getfixturevalue("s3"), os.environ.get("QDRANT_API_KEY"))
            stack.callback(place.drop)
            return place

        yield make


@pytest.fixture(scope="session", params=["folder", "local mode", *["server"] * ("QDRANT_URL" in os.environ)])
def store_flags(request, new_place):
    """Makes the flags of a gateway with an empty store, of each kind in turn."""
    return lambda: [] if request.param == "folder" else new_place(request.param).flags
