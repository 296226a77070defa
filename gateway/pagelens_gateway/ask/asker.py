"""From a question to pages, and from those to a streamed answer."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from importlib import import_module

from pagelens_gateway.ask.citations import Citations
from pagelens_gateway.ask.prompt import Excerpt, messages
from pagelens_gateway.ask.settings import AskSettings
from pagelens_gateway.documents.pages import View
from pagelens_gateway.explain.pictures import Pictures
from pagelens_gateway.index.store import Selection
from pagelens_gateway.search import Searcher
from pagelens_proto.errors import Busy, NotFound, PagelensError, SetupError, check_limit, to_message
from pagelens_proto.v1 import gateway_pb2 as pb

log = logging.getLogger("pagelens.ask")

DEFAULT_PAGES, PAGES, QUESTION_CHARACTERS, PAGE_CHARACTERS = 5, 20, 8000, 12_000
ANSWERS = 32  # in progress
_VIEW = View(1_000_000)  # a Letter page at about 100 DPI, and 1,300 tokens of Qwen2.5-VL


class Asker:
    def __init__(self, settings: AskSettings, searcher: Searcher, pictures: Pictures) -> None:
        self._settings, self._searcher, self._pictures = settings, searcher, pictures
        self._answers = 0

    async def ask(self, request: pb.AskRequest, among: Selection) -> AsyncGenerator[pb.AskResponse]:
        check_limit(request.k, PAGES, "pages for an answer", "ask for fewer")
        check_limit(len(request.question), QUESTION_CHARACTERS, "characters in a question", "shorten it")
        search = pb.SearchRequest(text=request.question, k=request.k or DEFAULT_PAGES, mode=request.mode, neighbours=0)
        found = await self._searcher.search(search, among)
        texts = ["".join(near.text for near in hit.neighbours) for hit in found.hits]
        for hit in found.hits:
            hit.ClearField("neighbours")
        yield pb.AskResponse(found=found)
        self._answers += 1
        try:
            if not self._settings.url:
                raise SetupError(
                    "no language model is set up, so there are only the pages; "
                    "set PAGELENS_ASK_URL, where the gateway runs, to an OpenAI-compatible endpoint"
                )
            if self._answers > ANSWERS:
                raise Busy(f"{ANSWERS} answers are being written; ask again shortly")
            excerpts, notes = await self._excerpts(found, texts, among)
            if notes:
                yield pb.AskResponse(notes=notes)
            if not excerpts:
                raise NotFound("there is no page to answer from; try other words, or a wider filter")
            async with aclosing(self._answer(request.question, excerpts)) as pieces:
                async for piece in pieces:
                    yield piece
        except PagelensError as error:
            log.warning("no answer: %s", error)
            yield pb.AskResponse(error=to_message(error))
        finally:
            self._answers -= 1

    async def _excerpts(
        self, found: pb.SearchResponse, texts: list[str], among: Selection
    ) -> tuple[list[Excerpt], list[str]]:
        async def picture(hit: pb.Hit) -> bytes | PagelensError:
            if self._settings.text_only:
                return b""
            try:
                return (await self._pictures.image(among.collection, hit.document, hit.page, among.scope, _VIEW)).jpeg
            except PagelensError as error:  # it may have been deleted since, or closed to this caller
                return error

        excerpts, notes = [], []
        pictures = await asyncio.gather(*map(picture, found.hits))
        for number, (hit, text, jpeg) in enumerate(zip(found.hits, texts, pictures, strict=True), 1):
            if isinstance(jpeg, PagelensError):
                notes.append(f"[{number}] was not sent: {jpeg}")
            elif not jpeg and not text.strip():
                notes.append(f"[{number}] was not sent: it has no text; index it with OCR")
            else:
                excerpts.append(Excerpt(number, hit.document, hit.page, text[:PAGE_CHARACTERS], jpeg))
                if not jpeg and len(text) > PAGE_CHARACTERS:
                    notes.append(f"only the first {PAGE_CHARACTERS:,} characters of [{number}] were sent")
        return excerpts, notes

    async def _answer(self, question: str, excerpts: list[Excerpt]) -> AsyncGenerator[pb.AskResponse]:
        # aiohttp is slow to import: neither a gateway's start nor its event loop should wait for that.
        await asyncio.to_thread(import_module, "aiohttp")
        from pagelens_gateway.ask.chat import Chat

        chat, citations, silent = Chat(self._settings), Citations({one.number for one in excerpts}), True
        async with aclosing(chat.complete(messages(question, excerpts))) as texts:
            async for text in texts:
                silent = silent and not text.strip()
                for piece in citations.feed(text):
                    yield piece
        if silent:
            raise SetupError(f"the language model wrote nothing; {chat.cut_short or 'ask again'}")
        notes = [f"the answer was cut short; {chat.cut_short}"] if chat.cut_short else []
        if citations.rest() or notes:
            yield pb.AskResponse(text=citations.rest(), notes=notes)
