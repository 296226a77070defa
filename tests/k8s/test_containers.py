"""The servers, started and probed as the manifests say."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import typer

from pagelens import Unauthenticated
from pagelens_embedder.__main__ import main as embedder
from pagelens_gateway.__main__ import main as gateway
from pagelens_proto.channel import Credentials
from pagelens_proto.v1 import embedder_pb2, embedder_pb2_grpc
from tests.k8s.containers import EMBEDDER, GATEWAY
from tests.k8s.manifests import container_of, each_overlay, flags_of, keys, variables_of, workloads
from tests.support.processes import wait_until
from tests.support.samples import pdf

REPORT = pdf("The board met twice this year.", "Gross margin fell because freight cost more.")


def _describe(address, **credentials):
    credentials = Credentials(**credentials)
    with credentials.dial(grpc, address.replace("127.0.0.1", "localhost")) as channel:
        stub = embedder_pb2_grpc.EmbedderServiceStub(channel)
        return stub.Describe(embedder_pb2.DescribeRequest(), timeout=10, metadata=credentials.metadata()).model


def _backlog(cluster):
    samples = cluster.scrape(GATEWAY)
    return {one.labels["model"]: one.value for one in samples if one.name == "pagelens_backlog_inputs"}


@each_overlay
def test_every_flag_and_variable_is_a_setting(overlay):
    """A server refuses an unknown flag, but would never notice an unknown variable."""
    for workload in workloads(overlay).values():
        app = typer.Typer()
        app.command()({"gateway": gateway, "embedder": embedder}[container_of(workload)["command"][1]])
        options = typer.main.get_command(app).params
        variables = {name for name in variables_of(overlay, workload) if name.startswith("PAGELENS_")}
        assert variables <= {f"PAGELENS_{option.name.upper()}" for option in options}
        assert flags_of(workload).keys() <= {flag for option in options for flag in option.opts}


@pytest.mark.parametrize("overlay", ["cpu", "gpu"])
def test_the_pods_pass_their_probes_serve_and_drain(cluster):
    pods = [cluster.start(EMBEDDER), cluster.start(GATEWAY)]
    for name in (EMBEDDER, GATEWAY):
        cluster.started(name)
        assert cluster.probe(name, "readiness") and cluster.probe(name, "liveness")

    lens = cluster.client()
    lens.upload("report.pdf", REPORT)
    assert lens.search("why did profit drop?")[0].page == 2
    assert [one.model for one in lens.collections()] == [cluster.model()]
    with pytest.raises(Unauthenticated):
        cluster.client(api_key=keys()["stringData"]["gateway-sends"]).status()
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        _describe(cluster.address(EMBEDDER, "grpc"), key=keys()["stringData"]["gateway-accepts"])

    for pod in pods:
        assert pod.stop(signal.SIGTERM) == 0
        assert not any(key in pod.log for key in keys()["stringData"].values())
    cluster.start(GATEWAY)
    cluster.started(GATEWAY)
    assert cluster.client().get("report.pdf").pages == 2


@pytest.mark.parametrize("overlay", ["cpu-offline-tls"])
def test_a_pod_starts_from_the_prefetched_volume_and_speaks_mutual_tls(cluster):
    cluster.start(GATEWAY)
    job = cluster.start("pagelens-prefetch")
    assert job.process.wait(240) == 0, job.log
    models = Path(cluster.mounts(EMBEDDER)["/models"])
    fetched = sorted(models.rglob("*"))
    cluster.start(EMBEDDER)
    for name in (EMBEDDER, GATEWAY):
        cluster.started(name)
        assert cluster.probe(name, "liveness")
    assert fetched and sorted(models.rglob("*")) == fetched, "the volume is read-only"

    assert cluster.client().embed_query("a question").shape == (32, 128)
    tls, address = Path(cluster.mounts(GATEWAY)["/tls"]), cluster.address(EMBEDDER, "grpc")
    trusting = {"key": keys()["stringData"]["gateway-sends"], "ca": tls / "ca.crt"}
    assert _describe(address, cert=tls / "tls.crt", cert_key=tls / "tls.key", **trusting).name == cluster.model()
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        _describe(address, **trusting)


@pytest.mark.parametrize("overlay", ["gpu-zero"])
def test_work_shows_as_backlog_and_waits_for_a_pool_at_zero(cluster):
    cluster.start(GATEWAY)
    cluster.started(GATEWAY)
    assert _backlog(cluster) == {cluster.model(): 0}
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(cluster.client(retry=False).embed_query, "a question")
        wait_until(lambda: _backlog(cluster)[cluster.model()] > 0)
        cluster.start(EMBEDDER)
        assert waiting.result(120).shape == (32, 128)


@pytest.mark.parametrize("overlay", ["gpu-upgrade"])
def test_the_gateway_serves_both_pools_of_an_upgrade(cluster, servers):
    pools = [EMBEDDER, f"{EMBEDDER}-next"]
    old, new = models = [cluster.model(pool) for pool in pools]
    pods = [servers.pod(f"--name={cluster.model(pool)}", address=cluster.address(pool, "grpc")) for pool in pools]
    for pod in pods:
        pod.ready()
    cluster.start(GATEWAY)
    cluster.started(GATEWAY)
    (lens := cluster.client()).upload("report.pdf", REPORT)
    lens.reindex(new)
    lens.reindex(switch=True)
    assert {one.name: one.model for one in lens.collections()} == {"default": new, "default~standby": old}
    assert _backlog(cluster).keys() == set(models)
    lens.delete_collection("default~standby")
    pods[0].stop()
    assert len(lens.search("margin", mode="maxsim")) == 2
