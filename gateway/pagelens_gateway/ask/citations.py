"""Finding citations in an answer that arrives in arbitrary pieces."""

import re
from collections.abc import Collection, Iterator

from pagelens_proto.v1 import gateway_pb2 as pb

_CITATION = re.compile(r"\[([0-9]{1,3}(?:, ?[0-9]{1,3}){0,19})\]")
_UNFINISHED = re.compile(r"\[[0-9, ]{0,98}\Z")


class Citations:
    def __init__(self, sent: Collection[int]) -> None:
        self._sent, self._held = sent, ""

    def feed(self, text: str) -> Iterator[pb.AskResponse]:
        """What may be the start of a citation is held back. `[1, 2]` becomes `[1]` and `[2]`."""
        text, self._held = self._held + text, ""
        if unfinished := _UNFINISHED.search(text):
            text, self._held = text[: unfinished.start()], unfinished[0]
        for index, part in enumerate(_CITATION.split(text)):
            numbers = [int(number) for number in part.split(",")] if index % 2 else []
            if any(number in self._sent for number in numbers):
                for number in numbers:
                    yield pb.AskResponse(text=f"[{number}]", citations=[number] if number in self._sent else [])
            elif part:
                yield pb.AskResponse(text=f"[{part}]" if numbers else part)

    def rest(self) -> str:
        return self._held
