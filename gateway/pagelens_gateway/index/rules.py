"""What every store refuses, and in which words."""

from pagelens_gateway.index.store import Binding, Search
from pagelens_proto.errors import Conflict, Forbidden, InvalidInput, NotFound, StorageError
from pagelens_proto.v1 import gateway_pb2


def no_document(collection: str, name: str) -> NotFound:
    """For one that is hidden too."""
    return NotFound(f"there is no document {name!r} in collection {collection!r}; list them to see their ids")


def hidden_id(name: str) -> Forbidden:
    return Forbidden(f"this key may not write to the id {name!r}; use another id")


def just_replaced(name: str) -> NotFound:
    return NotFound(f"{name!r} has just been replaced; send it again")


def deleted_meanwhile(name: str) -> Conflict:
    return Conflict(f"{name!r} was deleted during its upload; send it again", "VERSION_CONFLICT")


def damaged(name: str, number: int) -> StorageError:
    return StorageError(f"the vectors of page {number} of {name!r} are damaged; run `pagelens check`")


def wanted_version(target: gateway_pb2.Target) -> int | None:
    return target.if_version if target.HasField("if_version") else None


def check_version(name: str, version: int, wanted: int | None) -> None:
    """A document that does not exist is at version 0."""
    if wanted is not None and wanted != version:
        state = f"is at version {version}" if version else "does not exist"
        raise Conflict(f"{name!r} {state}, and the call expected version {wanted}; read it again", "VERSION_CONFLICT")


def check_pages(name: str, pages: int, numbers: range) -> None:
    for number in (numbers[0], numbers[-1]):
        if not 1 <= number <= pages:
            raise NotFound(f"{name!r} has pages 1 to {pages}, and no page {number}")


def check_query(search: Search, binding: Binding) -> None:
    name = search.among.collection
    if search.fingerprint not in (None, binding.fingerprint):
        raise Conflict(f"collection {name!r} holds {binding}, not the query's model; search again")
    if search.vectors is not None and (width := search.vectors.shape[1]) != binding.width:
        raise InvalidInput(f"the query has width {width}, and {name!r} has {binding.width}; use the same model")
