"""Errors by who can put them right, and the one table that maps them to gRPC and back."""

from contextlib import suppress
from typing import Any, ClassVar

import grpc
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from pagelens_proto.v1 import common_pb2


class PagelensError(Exception):
    """`reason` is a name from the Reason enum; `retry_after` is in seconds."""

    default_reason: ClassVar[str] = "UNSPECIFIED"

    def __init__(self, message: str, reason: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.default_reason
        self.retry_after = retry_after


class InvalidInput(PagelensError):
    """The request, file or image is at fault. Sending it again will not help."""

    default_reason = "BAD_REQUEST"


class NotFound(PagelensError):
    """There is no such collection, document or page."""

    default_reason = "NOT_FOUND"


class Conflict(PagelensError):
    """The request is at odds with what is stored: another model, or another version."""

    default_reason = "MODEL_MISMATCH"


class SetupError(PagelensError):
    """The installation or its settings are at fault."""

    default_reason = "SETUP"


class Unauthenticated(PagelensError):
    """The API key is missing or wrong."""

    default_reason = "BAD_KEY"


class Forbidden(PagelensError):
    """The key's role, collections or groups do not allow this."""

    default_reason = "FORBIDDEN"


class Busy(PagelensError):
    """A queue is full."""

    default_reason = "BUSY"


class Unavailable(PagelensError):
    """A server is starting, draining or out of reach."""

    default_reason = "NOT_READY"


class DeadlineExceeded(PagelensError):
    """The call's time ran out. A write may still have been committed."""

    default_reason = "DEADLINE"


class StorageError(PagelensError):
    """The gateway's disk is full or failing, or its data is damaged."""

    default_reason = "STORAGE"


_Code = grpc.StatusCode
REASONS: dict[str, tuple[type[PagelensError], grpc.StatusCode]] = {
    "UNSPECIFIED": (PagelensError, _Code.INTERNAL),
    "BAD_REQUEST": (InvalidInput, _Code.INVALID_ARGUMENT),
    "TOO_LARGE": (InvalidInput, _Code.INVALID_ARGUMENT),
    "UNREADABLE": (InvalidInput, _Code.INVALID_ARGUMENT),
    "UNSUPPORTED": (InvalidInput, _Code.INVALID_ARGUMENT),
    "PASSWORD": (InvalidInput, _Code.INVALID_ARGUMENT),
    "POISON_INPUT": (InvalidInput, _Code.INVALID_ARGUMENT),
    "NOT_FOUND": (NotFound, _Code.NOT_FOUND),
    "MODEL_MISMATCH": (Conflict, _Code.FAILED_PRECONDITION),
    "SETUP": (SetupError, _Code.FAILED_PRECONDITION),
    "VERSION_CONFLICT": (Conflict, _Code.ABORTED),
    "BAD_KEY": (Unauthenticated, _Code.UNAUTHENTICATED),
    "FORBIDDEN": (Forbidden, _Code.PERMISSION_DENIED),
    "BUSY": (Busy, _Code.RESOURCE_EXHAUSTED),
    "NOT_READY": (Unavailable, _Code.UNAVAILABLE),
    "NO_EMBEDDER": (Unavailable, _Code.UNAVAILABLE),
    "NO_STORE": (Unavailable, _Code.UNAVAILABLE),
    "UNREACHABLE": (Unavailable, _Code.UNAVAILABLE),
    "DEADLINE": (DeadlineExceeded, _Code.DEADLINE_EXCEEDED),
    "STORAGE": (StorageError, _Code.DATA_LOSS),
}

# Statuses that gRPC itself makes carry no reason.
_TRANSPORT_REASONS = {
    _Code.UNAVAILABLE: "UNREACHABLE",
    _Code.CANCELLED: "UNREACHABLE",
    _Code.DEADLINE_EXCEEDED: "DEADLINE",
    _Code.RESOURCE_EXHAUSTED: "TOO_LARGE",
    _Code.UNIMPLEMENTED: "SETUP",
}


def from_reason(reason: str, message: str, retry_after: float | None = None) -> PagelensError:
    kind, _ = REASONS.get(reason, REASONS["UNSPECIFIED"])
    return kind(message, reason, retry_after)


def check_limit(amount: int, limit: int, what: str, advice: str = "split it") -> None:
    if amount > limit:
        raise InvalidInput(f"{amount:,} {what} is over the limit of {limit:,}; {advice}", "TOO_LARGE")


def to_message(error: PagelensError) -> common_pb2.Error:
    return common_pb2.Error(reason=f"REASON_{error.reason}", message=str(error))


def from_message(error: common_pb2.Error) -> PagelensError:
    known = common_pb2.Reason.DESCRIPTOR.values_by_number.get(error.reason)
    return from_reason(known.name.removeprefix("REASON_") if known else "UNSPECIFIED", error.message)


def to_status(error: PagelensError) -> grpc.Status:
    details = [any_pb2.Any()]
    details[0].Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="pagelens"))
    if error.retry_after is not None:
        retry = error_details_pb2.RetryInfo()
        retry.retry_delay.FromMilliseconds(round(error.retry_after * 1000))
        details.append(any_pb2.Any())
        details[1].Pack(retry)
    # Trailers over 8 KiB are dropped by default, and the message travels twice, once percent-encoded.
    message = str(error).encode(errors="replace")[:1500].decode(errors="ignore")
    code = REASONS[error.reason][1].value[0]
    return rpc_status.to_status(status_pb2.Status(code=code, message=message, details=details))


def from_call(call: Any) -> PagelensError:
    """Translate a failed call, blocking or asyncio."""
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    status = None
    with suppress(ValueError):  # a proxy changed the code or the message, so the details are not about them
        status = rpc_status.from_call(call)
    for detail in status.details if status else ():
        _ = detail.Unpack(info) or detail.Unpack(retry)
    reason = info.reason or _TRANSPORT_REASONS.get(call.code(), "UNSPECIFIED")
    delay = retry.retry_delay.ToMilliseconds() / 1000 if retry.HasField("retry_delay") else None
    return from_reason(reason, call.details() or call.code().name, delay)
