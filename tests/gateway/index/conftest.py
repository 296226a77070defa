import pytest

from pagelens_gateway.index.local.store import LocalStore


@pytest.fixture
def open_store(tmp_path):
    """Opens the test's data folder, closing it first if it is open: a restart. Segments are small."""
    opened = []

    def reopen(segment_bytes=20_000):
        while opened:
            opened.pop().close()
        opened.append(LocalStore(tmp_path, 2, segment_bytes))
        return opened[0]

    yield reopen
    while opened:
        opened.pop().close()


@pytest.fixture
def store(open_store):
    return open_store()
