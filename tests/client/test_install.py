"""The distribution as users get it."""

import re
import subprocess
import sys
import zipfile

from tests.support.processes import ROOT


def test_the_wheel_holds_every_source_file(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in ROOT.glob("*/pagelens*/")
        if (package / "__init__.py").exists()
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert "pagelens_proto/v1/gateway_pb2.py" in sources
    assert sources <= set(zipfile.ZipFile(wheel).namelist())


def test_the_lock_file_names_only_the_public_index():
    hosts = set(re.findall(r"\w+://([^/\"]*)", (ROOT / "uv.lock").read_text()))
    assert len(hosts) == 2
    assert all(host.endswith(("pypi.org", "pythonhosted.org")) for host in hosts)
