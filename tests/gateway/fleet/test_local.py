"""How the gateway reads the start of an embedder of its own, here a script in that program's place."""

import pytest

from pagelens_gateway.fleet.local import LocalEmbedders
from pagelens_proto.errors import SetupError


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    embedders = LocalEmbedders(tmp_path, "cpu")

    def run(script):
        (tmp_path / "pagelens_embedder.py").write_text(f"print('a library has a remark', flush=True)\n{script}")
        return embedders.ensure("model")

    yield run
    await embedders.close()


async def test_what_a_library_prints_is_not_taken_for_an_error(start):
    assert (await start("print('ready', flush=True); input()")).startswith("unix:")


@pytest.mark.parametrize(
    ("script", "message"), [("print('no such model'); exit(1)", "^no such model$"), ("exit(3)", "status 3")]
)
async def test_a_start_that_fails_says_why(start, script, message):
    with pytest.raises(SetupError, match=message):
        await start(script)
