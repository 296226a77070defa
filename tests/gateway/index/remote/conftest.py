import secrets
from contextlib import ExitStack, closing

import pytest

from tests.support.qdrant import Server
from tests.support.qdrant_edge import Edge
from tests.support.shared_stores import Place


@pytest.fixture
def qdrant(tmp_path):
    """One of the test's own, into which it may put faults."""
    with closing(Edge(tmp_path / "qdrant")) as engine:
        yield (server := Server(engine))
        server.stop()


@pytest.fixture
def place(qdrant, s3):
    return Place(f"http://{qdrant.address}", s3)


@pytest.fixture
def open_store(place, tmp_path):
    """Each call gives the store of another gateway."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(place.open(tmp_path / secrets.token_hex(4))))
