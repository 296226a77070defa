"""What the Dockerfiles must agree with. `k8s/images/rehearse.py` runs their steps."""

import re
import tomllib

import pytest

from k8s.images.rehearse import steps
from tests.k8s.manifests import K8S, container_of, each_overlay, pod_of, workloads
from tests.support.processes import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def _dockerfile(server):
    return K8S / "images" / f"{server}.Dockerfile"


@each_overlay
def test_pods_run_this_release_as_the_user_of_its_image(overlay):
    for workload in workloads(overlay).values():
        server, version = re.match(r"pagelens-(\w+):([\d.]+)", container_of(workload)["image"]).groups()
        assert (server, version) == (container_of(workload)["command"][1], PROJECT["project"]["version"])
        context = pod_of(workload)["securityContext"]
        assert ("USER", f"{context['runAsUser']}:{context['runAsGroup']}") in steps(_dockerfile(server))


@pytest.mark.parametrize("server", ["gateway", "embedder"])
def test_the_extras_exist(server):
    extras = set(re.findall(r"--extra (\w+)", _dockerfile(server).read_text()))
    assert extras and extras <= PROJECT["project"]["optional-dependencies"].keys()


def test_the_build_context_has_every_package():
    kept = {line.strip("!/") for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {package.partition("/")[0] for package in packages} <= kept
    assert all((ROOT / name).exists() for name in kept)


def test_flash_attn_is_compiled_with_the_cuda_of_the_locked_torch():
    locked = {one["name"]: one["version"] for one in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    toolkit = re.search(r"nvidia/cuda:([\d.]+)-devel\S* /usr/local/cuda-([\d.]+)", _dockerfile("embedder").read_text())
    assert all(locked["cuda-toolkit"].startswith(f"{version}.") for version in toolkit.groups())
