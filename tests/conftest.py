import os
import secrets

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
