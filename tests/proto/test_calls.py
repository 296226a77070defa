"""What every call passes through, on a real server around a servicer that the test can see into."""

import gc
import weakref

import grpc
import pytest

from pagelens_proto.channel import Credentials
from pagelens_proto.errors import Busy, from_call
from pagelens_proto.serving import calls, insight
from pagelens_proto.serving.server import Listener, Server
from pagelens_proto.v1 import embedder_pb2
from tests.support.fleets import until

SERVICE = embedder_pb2.DESCRIPTOR.services_by_name["EmbedderService"]
KEY = Credentials("right").metadata()


class Refuser:
    def __init__(self):
        self.held = weakref.WeakSet()

    async def Describe(self, request):
        return embedder_pb2.DescribeResponse()

    async def Embed(self, request):
        self.held.add(beside_the_request := Refuser())  # a message cannot be referred to weakly
        raise Busy(f"no room for {beside_the_request}")


@pytest.fixture
async def served():
    server = Server(SERVICE, servicer := Refuser())
    address = await server.listen(Listener("127.0.0.1:0", calls.listed_keys("right")))
    await server.set_ready()
    async with Credentials().dial(grpc.aio, address) as channel:
        yield servicer, channel
    await server.drain(0)


async def reason_of(call):
    with pytest.raises(grpc.RpcError) as failure:
        await call
    return from_call(failure.value).reason


async def test_a_refused_request_is_freed_without_waiting_for_the_collector(served):
    servicer, channel = served
    gc.disable()
    try:
        assert await reason_of(channel.unary_unary(f"/{SERVICE.full_name}/Embed")(b"", metadata=KEY)) == "BUSY"
        await until(lambda: not servicer.held, 10)
    finally:
        gc.enable()


async def test_a_wrong_key_is_refused_before_the_request_is_read(served):
    call = served[1].stream_unary(f"/{SERVICE.full_name}/Embed")(metadata=Credentials("wrong").metadata(), timeout=30)
    assert await reason_of(call) == "BAD_KEY"


@pytest.mark.parametrize("messages", [[], [b"\xff junk"], [b"\x12\x01\xff"]], ids=["none", "junk", "not UTF-8"])
async def test_a_request_that_is_missing_or_malformed_is_the_callers_fault(served, messages):
    call = served[1].stream_unary(f"/{SERVICE.full_name}/Embed")(iter(messages), metadata=KEY, timeout=30)
    assert await reason_of(call) == "BAD_REQUEST"


async def test_any_request_id_can_be_passed_on(served):
    with calls.Gate(None, lambda _: None).call("Test.Call", {"x-request-id": "café\t1"}, "peer", lambda _: None):
        onward = insight.onward_headers()
    await served[1].unary_unary(f"/{SERVICE.full_name}/Describe")(b"", metadata=(*KEY, *onward.items()))
    assert onward["x-request-id"] == "caf??1"
