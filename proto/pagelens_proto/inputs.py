"""The checks that both servers make on inputs to embed."""

from collections.abc import Sequence

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.v1 import common_pb2

# What both servers embed to tell a bad input from a broken embedder.
KNOWN_GOOD_TEXT = "a known good input"


def check_request(inputs: Sequence[common_pb2.Input]) -> None:
    """Raise for what fails a whole call."""
    check_limit(len(inputs), limits.REQUEST_INPUTS, "inputs in a call")
    check_limit(sum(len(one.text) for one in inputs), limits.REQUEST_CHARACTERS, "characters in a call")


def check_input(one: common_pb2.Input) -> None:
    """Raise for what fails one input, as far as can be told without decoding it."""
    match one.WhichOneof("content"):
        case None:
            raise InvalidInput("the input has no content; give it text or an image")
        case "text":
            check_limit(len(one.text), limits.TEXT_CHARACTERS, "characters")
            if not one.text.strip():
                raise InvalidInput(f"the {'query' if one.query else 'text'} is empty; give it some words")
        case "pixels":
            check_limit(one.pixels.width * one.pixels.height, limits.IMAGE_PIXELS, "pixels", "scale it down")


def input_bytes(one: common_pb2.Input) -> int:
    """What an input holds in memory. ByteSize would serialise it to find out."""
    return len(one.text) + len(one.image) + len(one.pixels.rgb)


def in_query_lane(one: common_pb2.Input) -> bool:
    return one.query and not one.bulk


def lane_name(query: bool) -> str:
    return "query" if query else "page"
