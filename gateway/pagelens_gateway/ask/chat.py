"""One streamed completion from an OpenAI-compatible endpoint."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from pagelens_gateway.ask.settings import AskSettings
from pagelens_proto.errors import DeadlineExceeded, SetupError, Unavailable

ANSWER_CHARACTERS, TOTAL_SECONDS = 100_000, 900
_CONNECT_SECONDS, _BODY_BYTES = 10, 2**20
# The values of `finish_reason` that mean an answer is not whole. Servers have several words for one that is.
_CUT_SHORT = {
    "length": "raise --ask-max-tokens for more",
    "content_filter": "the server's content filter stopped it",
    "abort": "the server gave it up",
    "error": "the server failed",
}


class _WantsNewerLimit(SetupError):
    """OpenAI's reasoning models refuse `max_tokens`, and older servers ignore the name that replaces it."""


class Chat:
    def __init__(self, settings: AskSettings) -> None:
        self._settings = settings
        self.cut_short = ""  # why

    async def complete(self, messages: list[dict[str, Any]]) -> AsyncGenerator[str]:
        """Callers see the errors, so none names the endpoint's address or key."""
        settings = self._settings
        timeout = aiohttp.ClientTimeout(TOTAL_SECONDS, sock_connect=_CONNECT_SECONDS, sock_read=settings.seconds)
        headers = {"Authorization": f"Bearer {settings.key.strip()}"} if settings.key else {}
        try:
            async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
                model = settings.model or await self._only_model(session)
                for limit in ("max_tokens", "max_completion_tokens"):
                    body = {"model": model, "messages": messages, "stream": True, limit: settings.max_tokens}
                    with suppress(_WantsNewerLimit):
                        async with self._request(session, "chat/completions", body) as reply:
                            async for text in self._pieces(reply):
                                yield text
                        return
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unavailable("cannot reach the language model; check it, and --ask-url", "UNREACHABLE") from error
        except TimeoutError as error:
            raise DeadlineExceeded("the language model took too long; check it, or raise --ask-seconds") from error
        except aiohttp.ClientError as error:
            raise _broke_off() from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, HttpProcessingError) as error:
            raise SetupError("the language model's reply is not in OpenAI's format; check --ask-url") from error

    async def _only_model(self, session: aiohttp.ClientSession) -> str:
        async with self._request(session, "models") as reply:
            models = json.loads(await _body(reply))["data"]
        if len(models) != 1:
            raise SetupError(f"the language model's server has {len(models)} models; choose one with --ask-model")
        return str(models[0]["id"])

    @asynccontextmanager
    async def _request(
        self, session: aiohttp.ClientSession, path: str, body: dict[str, Any] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        base = URL(self._settings.url)
        url = base.with_path(f"{base.path.rstrip('/').removesuffix('/chat/completions')}/{path}").with_query(base.query)
        # A redirect would take the pages to a place that the operator did not name.
        async with session.request("POST" if body else "GET", url, json=body, allow_redirects=False) as reply:
            if reply.status in (401, 403):  # its own words may quote the key
                raise SetupError("the language model's server refused the gateway's key; check --ask-api-key")
            if reply.status != 200:
                said = self._complaint((await _body(reply)).decode(errors="replace"))
                if reply.status == 400 and "max_tokens" in (body or ()) and "max_completion_tokens" in said:
                    raise _WantsNewerLimit(said)
                pictures = body is not None and isinstance(body["messages"][-1]["content"], list)
                advice = _advice(reply.status, said, pictures)
                message = f"the language model answered {reply.status} ({said}); {advice}"
                raise SetupError(message) if reply.status < 429 else Unavailable(message, "UNREACHABLE")
            yield reply

    async def _pieces(self, reply: aiohttp.ClientResponse) -> AsyncIterator[str]:
        if reply.content_type != "text/event-stream":  # some servers ignore `stream`
            yield self._text(json.loads(await _body(reply))["choices"][0], "message")
            return
        finished, characters = False, 0
        async for line in reply.content:
            field, _, data = line.strip().partition(b":")
            if field == b"data" and data.strip() == b"[DONE]":
                return
            if field not in (b"data", b"error") or not data:
                continue
            if field == b"error" or (event := json.loads(data)).get("error"):
                said = self._complaint(data.decode(errors="replace"))
                raise Unavailable(f"the language model failed ({said}); ask again", "UNREACHABLE")
            for choice in event["choices"][:1]:  # none in an event that only counts tokens
                finished = finished or bool(choice.get("finish_reason"))
                yield (text := self._text(choice, "delta"))
                if (characters := characters + len(text)) > ANSWER_CHARACTERS:
                    self.cut_short = f"the limit is {ANSWER_CHARACTERS:,} characters"
                    return
        if not finished:
            raise _broke_off()

    def _text(self, choice: Any, part: str) -> str:
        self.cut_short = self.cut_short or _CUT_SHORT.get(choice.get("finish_reason"), "")
        said = choice.get(part) or {}
        return _valid(said.get("content") or said.get("refusal") or "")

    def _complaint(self, body: str) -> str:
        said: Any = body
        try:
            said = json.loads(body)
            for key in ("error", "detail", "message"):
                said = said.get(key, said) if isinstance(said, dict) else said
        except ValueError:
            pass
        text = " ".join(_valid(str(said)).split())
        return (text.replace(self._settings.key.strip(), "…") if self._settings.key else text)[:200] or "no reason"


def _advice(status: int, said: str, pictures: bool) -> str:
    if status == 400 and "context" in said:
        return "ask with fewer pages, or lower --ask-max-tokens"
    if status in (404, 405):
        return "check --ask-model, and --ask-url, which usually ends in /v1"
    if status == 429 or status > 500:
        return "ask again shortly"
    return "if it reads no images, set --ask-text-only" if pictures else "check it and the --ask settings"


async def _body(reply: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < _BODY_BYTES and (more := await reply.content.readany()):
        body += more
    return body


def _valid(text: str) -> str:
    """JSON can hold half of a surrogate pair, and a message cannot."""
    return text.encode(errors="replace").decode()


def _broke_off() -> Unavailable:
    return Unavailable("the language model broke off its answer; ask again", "UNREACHABLE")
