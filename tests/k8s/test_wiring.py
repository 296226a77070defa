"""What an API server accepts without a word: selectors that match nothing, and names that lead nowhere."""

import pytest

from tests.k8s.containers import EMBEDDER, GATEWAY
from tests.k8s.manifests import (
    built,
    container_of,
    each_overlay,
    flags_of,
    labels_of,
    matches,
    name_of,
    of_kind,
    pod_of,
    selected,
    variables_of,
    workloads,
)

MONITORING = {"kubernetes.io/metadata.name": "monitoring"}
CLIENTS = {"pagelens-client": "true"}
OWN = {"kubernetes.io/metadata.name": "pagelens"}


def _pools(overlay):
    return {name_of(one) for one in of_kind(overlay, "Deployment")} - {GATEWAY}


def _shared(overlay):
    return "PAGELENS_STORE" in variables_of(overlay, workloads(overlay)[GATEWAY])


def _port(workload, flag):
    return int(flags_of(workload)[flag].rpartition(":")[2])


def _permitted(overlay, direction, workload, port, namespace, labels):
    """Whether the policies on `workload` let it hear from, or call, a peer. With no namespace, that is the internet."""
    side = {"Ingress": "from", "Egress": "to"}[direction]

    def admits(peer):
        if "ipBlock" in peer or not namespace:
            return "ipBlock" in peer and not namespace
        near = matches(peer["namespaceSelector"], namespace) if "namespaceSelector" in peer else namespace == OWN
        return near and matches(peer.get("podSelector", {}), labels)

    policies = [one["spec"] for one in of_kind(overlay, "NetworkPolicy") if direction in one["spec"]["policyTypes"]]
    policies = [one for one in policies if matches(one["podSelector"], labels_of(workload))]
    return not policies or any(
        port in [one["port"] for one in rule["ports"]] and (side not in rule or any(map(admits, rule[side])))
        for policy in policies
        for rule in policy.get(direction.lower(), [])
    )


@each_overlay
def test_selectors_match_their_own_pods_and_no_others(overlay):
    servers = {GATEWAY, *_pools(overlay)}
    assert {one["metadata"].get("namespace") for one in built(overlay)} == {"pagelens"}
    assert {name_of(one) for one in of_kind(overlay, "Service")} == servers
    assert {name_of(one) for one in of_kind(overlay, "PodDisruptionBudget")} == (
        servers if _shared(overlay) else _pools(overlay)
    )
    for one in of_kind(overlay, "Service"):
        assert selected(overlay, {"matchLabels": one["spec"]["selector"]}) == {name_of(one)}
    for one in of_kind(overlay, "Deployment", "StatefulSet", "PodDisruptionBudget"):
        assert selected(overlay, one["spec"]["selector"]) == {name_of(one)}
    for one in of_kind(overlay, "NetworkPolicy"):
        assert selected(overlay, one["spec"]["podSelector"]), name_of(one)
    for one in of_kind(overlay, "PodMonitor"):
        assert selected(overlay, one["spec"]["selector"]) == servers


@each_overlay
def test_the_gateways_volume_outlives_the_overlay_and_a_broken_pod_is_replaced(overlay):
    assert not of_kind(overlay, "Namespace")
    for one in of_kind(overlay, "StatefulSet"):
        assert one["spec"]["podManagementPolicy"] == "Parallel"
        assert "persistentVolumeClaimRetentionPolicy" not in one["spec"]


@each_overlay
def test_the_gateway_dials_each_pool_by_a_headless_service(overlay):
    targets = variables_of(overlay, workloads(overlay)[GATEWAY])["PAGELENS_EMBEDDER"].split(",")
    headless = {name_of(one) for one in of_kind(overlay, "Service") if one["spec"].get("clusterIP") == "None"}
    # A headless Service maps no ports, so the port must be the pod's own.
    assert set(targets) == {f"{name}:{_port(workloads(overlay)[name], '--listen')}" for name in headless}
    assert headless == _pools(overlay)


@each_overlay
def test_each_autoscaler_follows_the_model_of_the_pool_that_it_scales(overlay):
    scalers = [one for one in of_kind(overlay, "ScaledObject", "HorizontalPodAutoscaler") if name_of(one) != GATEWAY]
    targets = [scaler["spec"]["scaleTargetRef"]["name"] for scaler in scalers]
    assert sorted(targets) == (sorted(_pools(overlay)) if overlay.startswith("gpu") else [])
    for scaler, target in zip(scalers, targets, strict=True):
        pool = workloads(overlay)[target]
        assert "replicas" not in pool["spec"]
        least = scaler["spec"].get("minReplicaCount", scaler["spec"].get("minReplicas"))
        assert least == (0 if overlay == "gpu-zero" else 1)
        assert ("PAGELENS_WAKE_SECONDS" in variables_of(overlay, workloads(overlay)[GATEWAY])) == (least == 0)
        for trigger in scaler["spec"].get("triggers", []):
            assert f'model="{variables_of(overlay, pool)["PAGELENS_MODEL"]}"' in trigger["metadata"]["query"]
            assert trigger["metadata"]["serverAddress"].startswith("http://")


@each_overlay
def test_the_network_lets_through_what_is_needed_and_no_more(overlay):
    gateway = workloads(overlay)[GATEWAY]
    for port in (_port(gateway, "--listen"), _port(gateway, "--http")):
        assert _permitted(overlay, "Ingress", gateway, port, CLIENTS, {})
        assert not _permitted(overlay, "Ingress", gateway, port, {"team": "other"}, {})
    for port, namespace in ((443, None), (6334, {"kubernetes.io/metadata.name": "qdrant"})):
        assert _permitted(overlay, "Egress", gateway, port, namespace, {}) == _shared(overlay)
    for pool in map(workloads(overlay).get, _pools(overlay)):
        port = _port(pool, "--listen")
        assert _permitted(overlay, "Egress", gateway, port, OWN, labels_of(pool))
        assert _permitted(overlay, "Ingress", pool, port, OWN, labels_of(gateway))
        assert not _permitted(overlay, "Ingress", pool, port, CLIENTS, labels_of(gateway))
    for server in of_kind(overlay, "Deployment", "StatefulSet"):
        port = _port(server, "--metrics" if name_of(server) == GATEWAY else "--http")
        assert {"name": "metrics", "containerPort": port} in container_of(server)["ports"]
        assert _permitted(overlay, "Ingress", server, port, MONITORING, {})
        assert not _permitted(overlay, "Ingress", server, port, CLIENTS, {})
        assert _permitted(overlay, "Egress", server, 53, {"kubernetes.io/metadata.name": "kube-system"}, {})
    for one in of_kind(overlay, "Deployment", "Job"):
        assert _permitted(overlay, "Egress", one, 443, None, {}) == ("HF_HUB_OFFLINE" not in variables_of(overlay, one))


@each_overlay
def test_containers_are_confined_and_have_time_to_drain(overlay):
    for workload in workloads(overlay).values():
        pod, container = pod_of(workload), container_of(workload)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert not pod["enableServiceLinks"] and not pod["automountServiceAccountToken"]
        assert container["resources"]["limits"]["cpu"], "thread counts follow it"
        assert ":" in container["image"]
        if workload["kind"] != "Job":
            assert pod["terminationGracePeriodSeconds"] > float(flags_of(workload)["--drain-seconds"])
            assert container["livenessProbe"]["grpc"]["service"] == "liveness"


def test_replicas_have_no_volume_and_outlive_an_outage_of_their_store():
    gateway = workloads("gpu-replicas")[GATEWAY]
    (scaler,) = of_kind("gpu-replicas", "HorizontalPodAutoscaler")
    assert scaler["spec"]["scaleTargetRef"] == {"apiVersion": "apps/v1", "kind": gateway["kind"], "name": GATEWAY}
    assert (gateway["kind"], scaler["spec"]["minReplicas"], "replicas" in gateway["spec"]) == ("Deployment", 2, False)
    (service,) = (one for one in of_kind("gpu-replicas", "Service") if name_of(one) == GATEWAY)
    assert not matches({"matchLabels": service["spec"]["selector"]}, labels_of(workloads("gpu")[GATEWAY]))
    assert container_of(gateway)["volumeMounts"] == [{"name": "tmp", "mountPath": "/tmp"}]
    assert container_of(gateway)["startupProbe"]["grpc"] == container_of(gateway)["livenessProbe"]["grpc"]


@pytest.mark.parametrize("pool", [EMBEDDER, f"{EMBEDDER}-next"])
def test_a_gpu_pool_rolls_with_no_spare_gpu_and_waits_out_a_cold_start(pool):
    workload = workloads("gpu-upgrade")[pool]
    container = container_of(workload)
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert variables_of("gpu-upgrade", workload)["PAGELENS_DEVICE"] == "cuda"
    assert workload["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    allowed = container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"]
    assert 1200 <= allowed < workload["spec"]["progressDeadlineSeconds"]
