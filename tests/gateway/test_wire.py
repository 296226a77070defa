"""The gateway as a caller in another language sees it."""

import hashlib
import json
import shutil
import subprocess

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from pagelens_proto.channel import Credentials
from pagelens_proto.v1 import common_pb2, gateway_pb2_grpc
from pagelens_proto.v1 import gateway_pb2 as pb
from tests.support.processes import wait_until
from tests.support.samples import pdf, unit_vectors


@pytest.fixture
def stub(gateway):
    with Credentials().dial(grpc, gateway.address) as channel:
        yield gateway_pb2_grpc.GatewayServiceStub(channel)


def upload(collection, content, sent=None):
    target, digest = pb.Target(collection=collection, document="doc"), hashlib.sha256(content).hexdigest()
    yield pb.UploadRequest(header=pb.UploadHeader(target=target, size=len(content), sha256=digest.upper()))
    sent = content if sent is None else sent
    for start in range(0, len(sent), 500):
        yield pb.UploadRequest(chunk=sent[start : start + 500])


def reason(error):
    info = error_details_pb2.ErrorInfo()
    rpc_status.from_call(error).details[0].Unpack(info)
    return error.code().name, info.domain, info.reason


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b + b"x", lambda b: b[:-1] + b"x", lambda b: b""])
def test_an_upload_that_is_not_what_it_announced_commits_nothing(stub, lens, gateway, collection, damage):
    old = lens.upload("doc", b"the old version")
    content = pdf("new")
    with pytest.raises(grpc.RpcError) as failure:
        list(stub.Upload(upload(collection, content, damage(content))))
    assert reason(failure.value) == ("INVALID_ARGUMENT", "pagelens", "BAD_REQUEST")
    assert lens.get("doc").sha256 == old.sha256
    assert not list((gateway.data / "spool").iterdir())


def test_an_upload_streams_progress_and_a_cancelled_one_leaves_nothing(servers):
    gateway, content = servers.gateway([servers.pod("--page-ms=20").ready()]).ready(), b"page\f" * 60
    with Credentials().dial(grpc, gateway.address) as channel:
        stub = gateway_pb2_grpc.GatewayServiceStub(channel)
        call = stub.Upload(upload("", content))
        next(reply for reply in call if reply.pages_embedded)
        call.cancel()
        wait_until(lambda: not list((gateway.data / "spool").iterdir()))
        assert not stub.ListCollections(pb.ListCollectionsRequest()).collections

        *progress, last = stub.Upload(upload("", b"another page\f" * 60))  # or the first one's would be reused
        counts = [reply.pages_embedded for reply in progress]
        assert counts == sorted(counts)
        assert any(0 < count < 60 for count in counts)
        assert (last.done.pages, last.pages_embedded) == (60, 60)


def test_vectors_that_stop_short_commit_nothing(stub, collection):
    half = common_pb2.Vectors(rows=2, width=4, dtype="DTYPE_FLOAT16", data=np.eye(2, 4, dtype="<f2").tobytes())
    header = pb.PutVectorsHeader(target=pb.Target(collection=collection, document="doc"), pages=2)
    with pytest.raises(grpc.RpcError, match="1 pages arrived"):
        stub.PutVectors(iter([pb.PutVectorsRequest(header=header, pages=[half])]))
    with pytest.raises(grpc.RpcError) as failure:
        stub.Search(pb.SearchRequest(collection=collection, vectors=half))
    assert reason(failure.value) == ("NOT_FOUND", "pagelens", "NOT_FOUND")
    stub.PutVectors(iter([pb.PutVectorsRequest(header=header), pb.PutVectorsRequest(pages=[half, half])]))
    hits = stub.Search(pb.SearchRequest(collection=collection, vectors=half)).hits
    assert [(hit.page, hit.score) for hit in hits] == [(1, pytest.approx(2)), (2, pytest.approx(2))]


def test_embed_echoes_the_callers_ids(stub):
    inputs = [common_pb2.Input(text="a", id=7), common_pb2.Input(id=7), common_pb2.Input(text="b c", query=True)]
    results = stub.Embed(pb.EmbedRequest(inputs=inputs)).results
    assert [(one.id, one.embedding.vectors.rows, one.HasField("error")) for one in results] == [
        (7, 1, False),
        (7, 0, True),
        (0, 2, False),
    ]
    assert not stub.Embed(pb.EmbedRequest()).results


def test_a_page_of_16384_vectors_and_a_reply_over_4_mib(lens):
    page = unit_vectors(0, 16_384)
    lens.put_vectors("doc", [page[:5], page])
    assert lens.search(vectors=page[-32:], k=1)[0].score == pytest.approx(32, abs=0.05)
    np.testing.assert_allclose(lens.page("doc", 2).embedding.vectors, page, atol=0.003)


def test_a_request_id_is_logged(stub, gateway):
    stub.ListCollections(pb.ListCollectionsRequest(), metadata=[("x-request-id", "mine-123")])
    (line,) = wait_until(lambda: [line for line in gateway.log.splitlines() if "mine-123" in line])
    assert json.loads(line).items() >= {"request_id": "mine-123", "method": "Gateway.ListCollections"}.items()


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_needs_only_reflection(gateway, lens, collection):
    lens.upload("doc", b"one\ftwo")
    request = json.dumps({"collection": collection, "text": "two", "k": 1})
    command = ["grpcurl", "-plaintext", "-d", request, gateway.address, "pagelens.v1.GatewayService/Search"]
    assert json.loads(subprocess.check_output(command))["hits"][0]["page"] == 2
