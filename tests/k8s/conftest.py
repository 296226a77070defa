import pytest

from tests.k8s.containers import Cluster


@pytest.fixture(scope="session")
def warm(tmp_path_factory):
    return tmp_path_factory.mktemp("warm")


@pytest.fixture
def cluster(overlay, tmp_path, servers, warm):
    return Cluster(overlay, tmp_path, servers, warm)
