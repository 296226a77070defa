"""The one call that is not safe to repeat once it has begun: a second answer would differ from the first."""

from collections.abc import Callable

import grpc

from pagelens.connection import Connection
from pagelens.results import Answer, to_hits
from pagelens_proto.errors import from_message
from pagelens_proto.v1 import gateway_pb2 as pb


class AskingConnection(Connection):
    async def ask(
        self, request: pb.AskRequest, groups: list[str] | None, timeout: float | None, on_text: Callable[[str], object]
    ) -> Answer:
        answer, begun = Answer(), False
        metadata = self._metadata_as(groups)

        def on_reply(reply: pb.AskResponse) -> None:
            nonlocal begun
            if reply.HasField("found"):
                answer.hits, begun = to_hits(reply.found), True
            if reply.HasField("error"):
                answer.error = from_message(reply.error)
            answer.text += reply.text
            answer.notes += reply.notes
            answer.citations |= {number: answer.hits[number - 1] for number in reply.citations}
            if reply.text:
                on_text(reply.text)

        async def attempt(left: float | None) -> None:
            try:
                await self._runtime.read(self._stub.Ask(request, timeout=left, metadata=metadata), on_reply)
            except grpc.RpcError as failure:
                if not begun:
                    raise
                answer.error = self._credentials.explain(failure, self._address)

        await self._repeat(attempt, timeout)
        return answer
