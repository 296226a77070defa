"""The overlays, as kustomize builds them."""

from functools import cache

import pytest
import yaml

from tests.k8s.programs import output
from tests.support.processes import ROOT

K8S = ROOT / "k8s"
OVERLAYS = sorted(folder.name for folder in (K8S / "overlays").iterdir())
each_overlay = pytest.mark.parametrize("overlay", OVERLAYS)


@cache
def built(overlay):
    return list(yaml.safe_load_all(output("kustomize", "build", K8S / "overlays" / overlay)))


@cache
def keys():
    return yaml.safe_load(output("bash", K8S / "new-keys"))


def name_of(resource):
    return resource["metadata"]["name"]


def of_kind(overlay, *kinds):
    return [resource for resource in built(overlay) if resource["kind"] in kinds]


def workloads(overlay):
    return {name_of(one): one for one in of_kind(overlay, "Deployment", "StatefulSet", "Job")}


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def container_of(workload):
    (container,) = pod_of(workload)["containers"]
    return container


def variables_of(overlay, workload):
    """The container's environment, with its references followed as the kubelet follows them."""
    stores = {("configMapKeyRef", name_of(one)): one["data"] for one in of_kind(overlay, "ConfigMap")}
    stores["secretKeyRef", name_of(keys())] = keys()["stringData"]
    variables = {}
    for variable in container_of(workload)["env"]:
        if "value" in variable:
            variables[variable["name"]] = variable["value"]
            continue
        ((kind, reference),) = variable["valueFrom"].items()
        store = stores[kind, reference["name"]]
        if reference["key"] in store or not reference.get("optional"):
            variables[variable["name"]] = store[reference["key"]]
    return variables


def flags_of(workload):
    return {flag: value for flag, _, value in (word.partition("=") for word in container_of(workload)["args"])}


def labels_of(workload):
    return workload["spec"]["template"]["metadata"]["labels"]


def matches(selector, labels):
    assert all(rule["operator"] == "In" for rule in selector.get("matchExpressions", []))
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(rule["key"]) in rule["values"] for rule in selector.get("matchExpressions", [])
    )


def selected(overlay, selector):
    return {name for name, workload in workloads(overlay).items() if matches(selector, labels_of(workload))}
