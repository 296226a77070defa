"""ExportDocument and ImportDocument, as a caller in another language would use them."""

from contextlib import closing

import grpc
import pytest

from pagelens import Client, Conflict, InputsFailed
from pagelens_gateway import transfer
from pagelens_gateway.index.local.store import LocalStore
from pagelens_proto.channel import Credentials
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.v1 import gateway_pb2_grpc
from tests.support.samples import unit_vectors
from tests.support.stores import put


@pytest.fixture
def stub(gateway):
    with Credentials().dial(grpc, gateway.address) as channel:
        yield gateway_pb2_grpc.GatewayServiceStub(channel)


def export(stub, collection):
    return stub.ExportDocument(pb.ExportDocumentRequest(collection=collection, document="doc"))


FAULTS = {
    "must have a header": lambda parts: parts.pop(0),
    "not one that ExportDocument makes": lambda parts: setattr(parts[0].header, "format", "exe"),
    "out of turn": lambda parts: parts.pop(1),
    "are not 300 stored vectors": lambda parts: setattr(parts[1].page, "rows", 300),
    "are not 2 stored vectors": lambda parts: setattr(parts[1].page, "vectors", b"\xff" * len(parts[1].page.vectors)),
    "did not arrive whole": lambda parts: parts.pop(),
    "not arrive whole": lambda parts: setattr(parts[-2], "chunk", b"other"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_parts_that_were_changed_on_the_way_store_nothing(lens, stub, collection, message):
    lens.upload("doc", b"first page\fsecond page")
    parts = [reply.part for reply in export(stub, collection)]
    FAULTS[message](parts)
    with pytest.raises(grpc.RpcError, match=message):
        stub.ImportDocument(pb.ImportDocumentRequest(collection=f"{collection}-to", part=part) for part in parts)
    assert f"{collection}-to" not in [one.name for one in lens.collections()]


def test_a_damaged_copy_does_not_travel(gateway, lens, collection):
    stored = lens.upload("doc", collection.encode())
    (copy := gateway.data / "originals" / stored.sha256).write_bytes(b"rotten")
    try:
        with Client(gateway.address) as target, pytest.raises(InputsFailed, match="missing or damaged"):
            lens.move(target, to_collection=f"{collection}-to")
    finally:
        copy.write_bytes(collection.encode())


def test_a_document_that_changes_meanwhile_is_not_exported(tmp_path):
    with closing(LocalStore(tmp_path, 1)) as store:
        put(store, "doc", [unit_vectors(0, 2)] * 20)
        next(parts := transfer.export(store, "c", "doc", False))
        put(store, "doc", [unit_vectors(1, 2)] * 20)
        with pytest.raises(Conflict, match="changed while it was read"):
            list(parts)
