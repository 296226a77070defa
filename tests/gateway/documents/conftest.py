import secrets

import pytest

from pagelens_gateway.documents.workers import Workers
from tests.gateway.documents.files import TEXT


@pytest.fixture(scope="package")
def workers():
    started = Workers(2)
    yield started
    started.close()


@pytest.fixture
def spool(tmp_path):
    """Writes a file as an upload arrives: under a name that says nothing."""
    (folder := tmp_path / "spool").mkdir()

    def write(content):
        (path := folder / secrets.token_hex(8)).write_bytes(content)
        return path

    return write


@pytest.fixture
def read(workers, spool):
    async def pages(content, name="file.pdf", view=TEXT, password="", using=workers):
        source = await using.inspect(spool(content), name, password)
        return await using.read(source, range(1, source.pages + 1), view)

    return pages
