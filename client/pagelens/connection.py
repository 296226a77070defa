"""Calls to one gateway: deadlines, retries, and gRPC's errors as ours."""

import json
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

import grpc
import tenacity

from pagelens.requests import names
from pagelens.runtime import Runtime
from pagelens_proto.channel import Credentials
from pagelens_proto.errors import Busy, DeadlineExceeded, InvalidInput, Unavailable
from pagelens_proto.v1 import gateway_pb2_grpc

# How long a call is retried after it first fails. A gateway that has answered before is probably restarting, and
# one that never has is probably a wrong address. One with no embedder has already done its own waiting.
_RESTART_SECONDS, _BRIEF_SECONDS = 30, 2

_Attempt = Callable[[float | None], Awaitable[Any]]  # of the seconds that are left


class Connection:
    def __init__(self, runtime: Runtime, address: str, credentials: Credentials, retry: bool) -> None:
        self._runtime, self._address, self._credentials, self._retry = runtime, address, credentials, retry
        self._metadata = (*credentials.metadata(), ("x-caller", secrets.token_hex(8)))
        self._channel = credentials.dial(grpc, address)
        self._stub = gateway_pb2_grpc.GatewayServiceStub(self._channel)  # type: ignore[no-untyped-call]
        self._answered = False

    def close(self) -> None:
        self._channel.close()

    async def call(self, method: str, request: Any, timeout: float | None, groups: Iterable[str] | None = None) -> Any:
        metadata = self._metadata_as(groups)

        async def attempt(left: float | None) -> Any:
            return await self._runtime.call(getattr(self._stub, method), request, timeout=left, metadata=metadata)

        return await self._repeat(attempt, timeout)

    async def replies(
        self,
        method: str,
        request: Any,
        on_reply: Callable[[Any], None],
        on_attempt: Callable[[], None] = lambda: None,
        *,
        timeout: float | None = None,
        groups: Iterable[str] | None = None,
        repeatable: Callable[[], bool] = lambda: True,
    ) -> None:
        """Read a stream. After a failure it begins again, if `repeatable` still says that it may."""
        start, metadata = getattr(self._stub, method), self._metadata_as(groups)

        async def attempt(left: float | None) -> None:
            on_attempt()
            await self._read(start(request, timeout=left, metadata=metadata), on_reply)

        await self._repeat(attempt, timeout, repeatable)

    async def stream(
        self,
        method: str,
        requests: Callable[[], Iterator[Any]],
        timeout: float | None,
        on_reply: Callable[[Any], None] | None = None,
    ) -> Any:
        """Send a stream, made afresh for each attempt. Returns the one reply, unless replies go to `on_reply`."""
        failures: list[Exception] = []

        def guarded() -> Iterator[Any]:
            # gRPC would log and hide the error. A stream that ends early is refused by the gateway instead.
            try:
                yield from requests()
            except Exception as error:  # noqa: BLE001
                failures.append(error)

        async def attempt(left: float | None) -> Any:
            start, options = getattr(self._stub, method), {"timeout": left, "metadata": self._metadata}
            if on_reply:
                return await self._read(start(guarded(), **options), on_reply)
            return await self._runtime.call(start, guarded(), **options)

        try:
            return await self._repeat(attempt, timeout)
        except InvalidInput:
            if failures:
                raise failures[0] from None
            raise

    def relay(self, method: str, request: Any) -> Generator[Any]:
        """A stream's replies, for another connection's `stream` to send on. This blocks, and is never retried."""
        call = getattr(self._stub, method)(request, metadata=self._metadata)
        try:
            yield from call
        except grpc.RpcError as failure:
            raise self._credentials.explain(failure, self._address) from failure
        finally:
            call.cancel()

    def _metadata_as(self, groups: Iterable[str] | None) -> tuple[tuple[str, str], ...]:
        """An empty list is an end user in no group, so it is sent too."""
        return self._metadata if groups is None else (*self._metadata, ("x-groups", json.dumps(names(groups))))

    async def _read(self, call: Any, on_reply: Callable[[Any], None]) -> None:
        def heard(reply: Any) -> None:
            self._answered = True
            on_reply(reply)

        await self._runtime.read(call, heard)

    async def _repeat(
        self, attempt: _Attempt, timeout: float | None, repeatable: Callable[[], bool] = lambda: True
    ) -> Any:
        deadline = None if timeout is None else time.monotonic() + timeout
        once = partial(self._once, attempt, deadline, timeout)
        try:  # outside tenacity, whose set-up would be a tenth of a small search
            return await once()
        except (Busy, Unavailable) as error:
            if not (self._retry and repeatable()):
                raise
            await self._runtime.sleep(_delay(error, 0))

        def give_up(state: tenacity.RetryCallState) -> bool:
            error = _error_of(state)
            if not repeatable() or (deadline and time.monotonic() + state.upcoming_sleep + 0.1 >= deadline):
                return True
            if isinstance(error, Busy):
                state.start_time = time.monotonic()
                return False
            restarting = error.reason == "NOT_READY" or (error.reason == "UNREACHABLE" and self._answered)
            return time.monotonic() - state.start_time > (_RESTART_SECONDS if restarting else _BRIEF_SECONDS)

        return await tenacity.AsyncRetrying(
            sleep=self._runtime.sleep,
            retry=tenacity.retry_if_exception_type((Busy, Unavailable)),
            wait=lambda state: _delay(_error_of(state), state.attempt_number),
            stop=give_up,
            reraise=True,
        )(once)

    async def _once(self, attempt: _Attempt, deadline: float | None, timeout: float | None) -> Any:
        try:
            reply = await attempt(None if deadline is None else deadline - time.monotonic())
        except grpc.RpcError as failure:
            error = self._credentials.explain(failure, self._address)
            self._answered |= error.reason not in ("UNREACHABLE", "DEADLINE")  # a refusal is an answer too
            if isinstance(error, DeadlineExceeded):
                error = DeadlineExceeded(f"{self._address} did not answer in {timeout} s; allow a longer timeout")
            raise error from failure
        self._answered = True
        return reply


def _error_of(state: tenacity.RetryCallState) -> Any:
    return state.outcome.exception() if state.outcome else None


def _delay(error: Busy | Unavailable, attempts: int) -> float:
    """What the server asked for, or a backoff, with jitter so that callers do not return together."""
    return (error.retry_after or min(0.1 * 2 ** min(attempts, 3), 0.5)) * random.uniform(1, 1.5)
