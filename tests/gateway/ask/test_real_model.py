"""Against a real OpenAI-compatible server on this machine. docs/ask.md says how to start one."""

import os

import pytest

from tests.gateway.web.sites import start_site
from tests.support.samples import pdf

URL = os.environ.get("PAGELENS_TEST_ASK_URL")


@pytest.mark.skipif(not URL, reason="PAGELENS_TEST_ASK_URL names no language model")
def test_a_real_server_streams_an_answer_from_the_page(servers):
    site, pieces = start_site(servers, [servers.pod("--text-only").ready()], f"--ask-url={URL}", "--ask-text-only"), []
    with site.client() as lens:
        lens.upload("manual.pdf", pdf("The lighthouse keeper is called Marisol.", "Oil the hinges in spring."))
        answer = lens.ask("What is the lighthouse keeper called?", k=1, on_text=pieces.append)
    print(answer.text)
    assert answer.error is None and len(pieces) > 1 and "".join(pieces) == answer.text
    assert "Marisol" in answer.text and set(answer.citations) <= {1}
