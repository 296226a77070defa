"""Nothing that an extra installs forbids, or spreads its terms to, a program under Apache-2.0."""

import re
import tomllib
from functools import cache
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.processes import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# MPL-2.0 binds only its own files.
ALLOWED = re.compile(r"\b(apache|0?bsd|mit|isc|psf|python|zlib|cc0|bsl-1\.0|mpl|mozilla)", re.I)
FORBIDDEN = re.compile(r"gpl|general public|sspl|busl|elastic|commons clause|non-?commercial|-nc|proprietary", re.I)
# These state no usual name. apsw's text is zlib's, or any licence that the OSI approves; the other has no files.
READ = {"apsw": "any-OSI", "cuda-toolkit": ""}
# The CUDA libraries that PyPI's torch depends on. They are proprietary, and only the colqwen extra brings them.
CUDA = re.compile(r"nvidia-(?!ml-py)")


@cache
def installed_by(extra):
    """By name. A package that is absent here, as flash-attn is, is left out."""
    found, seen, wanted = {}, set(), [("pagelens", ""), ("pagelens", extra)]
    while wanted:
        if (one := wanted.pop()) in seen:
            continue
        seen.add(one)
        name, option = one
        if name == "pagelens":
            lines = PROJECT["optional-dependencies"][option] if option else PROJECT["dependencies"]
        else:
            try:
                found[name] = metadata.distribution(name)
            except metadata.PackageNotFoundError:
                continue
            lines = found[name].requires or []
        for needed in map(Requirement, lines):
            if not needed.marker or needed.marker.evaluate({"extra": option}):
                wanted += [(canonicalize_name(needed.name), each) for each in ("", *needed.extras)]
    return found


def licence_of(package):
    fields = package.metadata
    listed = [line.rpartition(":: ")[2] for line in fields.get_all("Classifier", []) if line.startswith("License ::")]
    listed = [name for name in listed if name != "OSI Approved"]
    return fields.get("License-Expression") or " AND ".join(listed) or fields.get("License", "").partition("\n")[0]


def acceptable(licence):
    parts = licence.split(" AND ")
    return all(ALLOWED.search(part) and not FORBIDDEN.search(part) for part in parts)


@pytest.mark.parametrize("extra", PROJECT["optional-dependencies"])
def test_every_package_has_a_compatible_licence(extra):
    packages = installed_by(extra)
    cuda = set(filter(CUDA.match, packages)) if extra in ("colqwen", "flash") else set()
    licences = {name: licence_of(packages[name]) for name in packages.keys() - cuda}
    assert "grpcio" in licences
    assert {name: text for name, text in licences.items() if not acceptable(text) and READ.get(name) != text} == {}


@pytest.mark.parametrize("licence", ["AGPL-3.0-only", "MIT AND GPL-2.0", "CC-BY-NC-4.0", "Limited use", ""])
def test_a_licence_that_conflicts_or_is_unknown_would_be_noticed(licence):
    assert not acceptable(licence)


def test_the_ocr_models_are_under_apache():
    package = installed_by("gateway")["rapidocr"]
    registered = package.locate_file("rapidocr/default_models.yaml").read_text()
    models = [file.name for file in package.files if file.suffix == ".onnx"]
    assert models and all(name in registered for name in models)
    assert "(`Apache-2.0`), without exception" in package.read_text("licenses/MODEL_LICENSES.md")


def test_the_ffmpeg_in_opencv_is_not_a_gpl_build():
    files = installed_by("gateway")["opencv-python-headless"].files
    if not (libraries := [file for file in files if re.match(r"libavutil.*\.so", file.name)]):
        pytest.skip("only the Linux wheel has been checked")
    assert all(b"libavutil license: LGPL" in library.read_binary() for library in libraries)
