"""schemathesis calls every operation with what the OpenAPI document allows, and with what it does not."""

import subprocess
import sys
from pathlib import Path

from tests.gateway.web.sites import start_site
from tests.support.processes import ROOT, environment
from tests.support.samples import pdf

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance,negative_data_rejection,unsupported_method"
)


def test_no_5xx_and_no_mismatch(servers, stack, tmp_path):
    site = start_site(servers, stack.pods[1:], "--log-level=warning")
    with site.client() as lens:
        lens.upload("a.pdf", pdf("0 a b", "Gross margin fell."), metadata={"year": 2024, "team": "a"})
    options = [f"--checks={CHECKS}", "--phases=coverage,fuzzing", "--max-examples=30", "--seed=1", "--no-color"]
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}openapi.json", *options],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=environment(SCHEMATHESIS_HOOKS="tests.gateway.web.fuzzing_hooks", PYTHONPATH=str(ROOT), no_proxy="*"),
    )
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in site.gateway.log
