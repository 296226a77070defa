import pytest

from pagelens_embedder import visual
from tests import tiny_checkpoints
from tests.embedder.visual.reference import INPUTS, Library


@pytest.fixture(scope="session")
def adapter(tmp_path_factory):
    return tiny_checkpoints.colqwen2_5(tmp_path_factory.mktemp("colqwen"))


@pytest.fixture
def own_adapter(tmp_path):
    """A checkpoint that the test may change."""
    return tiny_checkpoints.colqwen2_5(tmp_path)


@pytest.fixture(scope="session")
def library(adapter):
    return Library(adapter)


@pytest.fixture(scope="session")
def expected(library):
    return {name: library.embed(*one) for name, one in INPUTS.items()}


@pytest.fixture(scope="session", params=["stock", "tuned"])
def model(request, adapter):
    return visual.load(str(adapter), "cpu", 1, path=request.param)
