"""The Embedder service: admit a call, prepare its inputs, and answer each at its own index."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from pagelens_embedder import metrics
from pagelens_embedder.model import Prepared
from pagelens_embedder.runner import Runner
from pagelens_proto import images, limits
from pagelens_proto.errors import Busy, Conflict, InvalidInput, to_message
from pagelens_proto.inputs import check_input, check_request, in_query_lane, input_bytes, lane_name
from pagelens_proto.v1 import common_pb2, embedder_pb2
from pagelens_proto.vectors import pack_embedding

# Decoded inputs are large, so a long call is decoded only a little ahead of the model.
_PREPARED_INPUTS = 64


class _Lane:
    """Queries and pages each have their own room and threads, so that neither waits for the other's."""

    def __init__(self, query: bool, threads: int) -> None:
        self.name = lane_name(query)
        self.inputs = self.bytes = 0
        self.threads = ThreadPoolExecutor(threads, f"prepare-{self.name}")
        self.prepared = asyncio.Semaphore(_PREPARED_INPUTS)

    def count(self, inputs: int, size: int) -> None:
        self.inputs += inputs
        self.bytes += size
        metrics.QUEUED.labels(self.name).set(self.inputs)


class EmbedderService:
    def __init__(self, runner: Runner, threads: int, queue_inputs: int = limits.REQUEST_INPUTS) -> None:
        self._runner = runner
        self._queue_inputs = queue_inputs
        self._lanes = {query: _Lane(query, threads) for query in (False, True)}

    async def Describe(self, request: embedder_pb2.DescribeRequest) -> embedder_pb2.DescribeResponse:
        return embedder_pb2.DescribeResponse(model=self._runner.loaded.result().info)

    async def Embed(
        self, request: embedder_pb2.EmbedderServiceEmbedRequest
    ) -> embedder_pb2.EmbedderServiceEmbedResponse:
        model = self._runner.loaded.result().info
        if request.fingerprint not in ("", model.fingerprint):
            raise Conflict(f"this embedder serves {model.name} ({model.fingerprint}), not {request.fingerprint}")
        inputs = list(request.inputs)
        check_request(inputs)
        lane, size = self._lanes[all(map(in_query_lane, inputs))], sum(map(input_bytes, inputs))
        # An idle lane takes any call within the limits, or a large one would be refused for ever.
        if lane.inputs and (lane.inputs + len(inputs) > self._queue_inputs or lane.bytes + size > limits.MESSAGE_BYTES):
            raise Busy(f"the embedder has {lane.inputs} inputs waiting; try again shortly", retry_after=0.1)
        lane.count(len(inputs), size)
        response = embedder_pb2.EmbedderServiceEmbedResponse(fingerprint=model.fingerprint)
        tasks = [asyncio.create_task(self._embed(one, response.results.add(id=one.id))) for one in inputs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            lane.count(-len(inputs), -size)
        return response

    async def _embed(self, one: common_pb2.Input, result: common_pb2.Result) -> None:
        lane = self._lanes[in_query_lane(one)]
        try:
            async with lane.prepared:
                prepared = await asyncio.wrap_future(lane.threads.submit(self._prepare, one))
                embedding = await asyncio.wrap_future(self._runner.submit(prepared, in_query_lane(one)))
        except InvalidInput as error:
            result.error.CopyFrom(to_message(error))
        else:
            pack_embedding(embedding, result.embedding)

    def _prepare(self, one: common_pb2.Input) -> Prepared:
        began = time.monotonic()
        check_input(one)
        content = one.text if one.HasField("text") else images.decode_input(one)
        prepared: Prepared = self._runner.loaded.result().prepare(content, one.query)
        metrics.STAGE_SECONDS.labels("prepare", lane_name(in_query_lane(one))).observe(time.monotonic() - began)
        return prepared
