"""Starting, draining and overload, and what an operator sees of them."""

import json
import signal
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

import pagelens
from pagelens import Client
from pagelens_proto.channel import Credentials
from tests.support.fleets import frozen, passages, wrong
from tests.support.processes import free_address, serving, wait_until
from tests.support.processes import pagelens as run
from tests.support.samples import unit_vectors


def scrape(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_sigterm_finishes_calls_in_flight_and_does_not_wait_for_a_health_watch(servers):
    pod = servers.pod("--freeze-at=page")
    gateway = servers.gateway([pod], "--drain-seconds=3600").ready()
    pod.ready()
    with Client(gateway.address, retry=False) as lens, Credentials().dial(grpc, gateway.address) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        upload = ThreadPoolExecutor().submit(lens.upload, "doc", b"page\f" * 40)
        wait_until(lambda: frozen(pod))
        gateway.send(signal.SIGTERM)
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        with pytest.raises(pagelens.Unavailable, match="draining"):
            lens.documents()
        pod.send(signal.SIGCONT)
        assert upload.result().pages == 40
        assert gateway.process.wait(60) == 0


def test_overload_is_refused_with_a_delay_while_probes_pass_and_the_client_paces_itself(servers):
    pod, http = servers.pod("--page-ms=2", "--freeze-at=passage"), free_address()
    gateway = servers.gateway([pod], "--queue-inputs=64", "--http", http).ready()
    pod.ready()
    with Client(gateway.address, retry=False) as impatient, Client(gateway.address) as patient:
        with ThreadPoolExecutor(40) as threads:
            calls = [threads.submit(impatient.embed, passages(16)) for _ in range(80)]
            wait_until(lambda: frozen(pod) and sum(call.done() for call in calls) >= 80 - 64 // 16)
            assert serving(gateway.address, timeout=10)
            pod.send(signal.SIGCONT)
        refusals = [call.exception() for call in calls if call.exception()]
        assert 0 < len(refusals) < 80
        assert all(isinstance(one, pagelens.Busy) and one.retry_after for one in refusals)
        assert wrong(passages(300), patient.embed(passages(300))) == []
    metrics = scrape(http)
    assert metrics["pagelens_calls_total", "Gateway.Embed", "BUSY"] >= len(refusals)
    assert metrics["pagelens_embedded_inputs_total", "page", "simulated"] == 300 + 16 * (80 - len(refusals))
    assert metrics["pagelens_endpoints", "simulated", "healthy"] == 1
    assert metrics["pagelens_free_disk_bytes",] > 0


def test_with_no_pods_the_gateway_is_ready_and_vector_search_works(servers):
    pod, http = servers.pod(), free_address()
    gateway = servers.gateway([pod], "--http", http).ready()
    pod.ready()
    with Client(gateway.address) as lens:
        lens.upload("doc", b"one\ftwo")
        query = lens.embed_query("two")
    pod.stop()
    gateway.stop(signal.SIGTERM)
    with Client(gateway.start().ready().address, retry=False) as lens:
        assert lens.search(vectors=query)[0].page == 2
        with pytest.raises(pagelens.Unavailable, match="no embedder of simulated"):
            lens.search("two")
    assert scrape(http)["pagelens_backlog_inputs", "simulated"] == 1
    assert serving(gateway.address)


def test_a_port_is_never_shared(gateway, tmp_path):
    done = run("gateway", "--listen", gateway.address, "--data", tmp_path)
    assert done.returncode == 1
    assert f"cannot listen on {gateway.address}" in done.stderr


def test_a_proxy_variable_does_not_capture_the_gateway(gateway):
    proxy = f"http://{free_address()}"
    assert run("status", "--gateway", gateway.address, http_proxy=proxy, https_proxy=proxy).returncode == 0


def test_a_trace_and_a_request_id_run_from_the_gateway_to_the_pod(servers):
    spans = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(one for resource in request.resource_spans for s in resource.scope_spans for one in s.spans)
            return trace_service_pb2.ExportTraceServiceResponse()

    collector = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), collector)
    url = f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    collector.start()
    servers.callback(collector.stop, 0)
    pod = servers.pod("--otlp", url)
    gateway = servers.gateway([pod], "--otlp", url).ready()
    pod.ready()
    with Client(gateway.address) as lens:
        lens.upload("doc", b"one")
        lens.search("one")
        lens.put_vectors("doc", [unit_vectors(0, 1)], collection="own")
    assert (gateway.stop(signal.SIGTERM), pod.stop(signal.SIGTERM)) == (0, 0)

    (search,) = (one for one in spans if one.name == "Gateway.Search")
    names = {one.name for one in spans if one.trace_id == search.trace_id}
    assert names == {"Gateway.Search", "embed_query", "Embedder.Embed", "score"}
    (line,) = (line for line in gateway.log.splitlines() if "Gateway.Search" in line)
    assert json.loads(line)["request_id"] in pod.log
