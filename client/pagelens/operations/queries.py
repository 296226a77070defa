"""Searching, explaining, asking and embedding."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from pagelens import requests, results
from pagelens.embedding import ImageLike, embed_all, image_bytes
from pagelens.operations.base import Connected
from pagelens.requests import Mode, Where, unsigned
from pagelens.results import Answer, HeatMap, Hits, InputsFailed
from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, NotFound, PagelensError, check_limit, from_message
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.vectors import Embedding, Floats, pack

_PIXELS = 2_000_000


class QueryOperations(Connected):
    async def search(
        self,
        text: str | None = None,
        *,
        image: ImageLike | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        mode: Mode | None = None,
        exact: bool = False,
        where: Where | None = None,
        documents: Iterable[str] | None = None,
        neighbours: int | None = None,
        groups: Iterable[str] | None = None,
        collection: str = "",
        timeout: float | None = None,
    ) -> Hits:
        """The best `k` pages for one of `text`, `image` and `vectors`, as an end user in `groups` if given."""
        if (text is not None) + (image is not None) + (vectors is not None) != 1:
            raise InvalidInput("a search takes one query: text, an image or vectors")
        if k < 1:
            raise InvalidInput("k must be at least one; ask for more")
        check_limit(k, limits.HITS, "hits", "ask for fewer")
        request = pb.SearchRequest(
            collection=collection or self._collection,
            text=text,
            k=k,
            mode=_mode(mode),
            exact=exact,
            where=requests.where_text(where),
            neighbours=neighbours and unsigned(neighbours, "neighbours"),
        )
        if documents is not None:
            request.documents.extend(requests.names(documents))
            if not request.documents:  # on the wire, none means all
                return Hits()
        if image is not None:
            request.image = image_bytes(image)
        elif vectors is not None:
            pack(vectors, request.vectors)
        return results.to_hits(await self._call("Search", request, groups, timeout))

    async def ask(
        self,
        question: str,
        *,
        k: int = 5,
        mode: Mode | None = None,
        where: Where | None = None,
        documents: Iterable[str] | None = None,
        groups: Iterable[str] | None = None,
        collection: str = "",
        timeout: float | None = None,
        on_text: Callable[[str], object] = lambda text: None,
    ) -> Answer:
        """An answer from the best `k` pages, by the gateway's language model. `on_text` gets it as it is written.

        If there is no such model, or it fails, the answer still has its `hits`, and its `error` says why.
        """
        if not 1 <= k < 2**32:
            raise InvalidInput(f"k cannot be {k}; ask for a few pages")
        request = pb.AskRequest(
            collection=collection or self._collection,
            question=question,
            k=k,
            mode=_mode(mode),
            where=requests.where_text(where),
            documents=requests.names(documents or ()),
        )
        if documents is not None and not request.documents:  # on the wire, none means all
            return Answer(error=NotFound("there is no page to answer from; name some documents"))
        answer, begun = Answer(), False

        def on_reply(reply: pb.AskResponse) -> None:
            nonlocal begun
            if reply.HasField("found"):
                answer.hits, begun = results.to_hits(reply.found), True
            if reply.HasField("error"):
                answer.error = from_message(reply.error)
            answer.text += reply.text
            answer.notes += reply.notes
            answer.citations |= {number: answer.hits[number - 1] for number in reply.citations}
            if reply.text:
                on_text(reply.text)

        try:  # a second answer would differ from the first, so one that has begun is not repeated
            await self._connection.replies(
                "Ask", request, on_reply, timeout=timeout, groups=groups, repeatable=lambda: not begun
            )
        except PagelensError as error:
            if not begun:
                raise
            answer.error = error
        return answer

    async def heat_map(
        self,
        document: str,
        page: int,
        text: str | None = None,
        *,
        image: ImageLike | None = None,
        word: str = "",
        mode: Mode | None = None,
        png: bool = False,
        pixels: int = _PIXELS,
        groups: Iterable[str] | None = None,
        collection: str = "",
    ) -> HeatMap:
        """Where a page matches `text` or `image`, or one `word` of the text. `png` also paints that on the page."""
        if (text is None) == (image is None):
            raise InvalidInput("a heat map takes one query: text or an image")
        request = pb.GetHeatMapRequest(
            collection=collection or self._collection,
            document=document,
            page=unsigned(page, "page"),
            text=text,
            image=None if image is None else image_bytes(image),
            mode=_mode(mode),
            word=word,
            png_pixels=unsigned(pixels or _PIXELS, "pixels") * png,
        )
        return results.to_heat_map(await self._call("GetHeatMap", request, groups))

    async def page_image(
        self,
        document: str,
        page: int,
        *,
        pixels: int = _PIXELS,
        groups: Iterable[str] | None = None,
        collection: str = "",
    ) -> bytes | None:
        """A JPEG whose width times height is at most `pixels`. None for plain text or a blank page."""
        request = pb.GetPageImageRequest(
            collection=collection or self._collection,
            document=document,
            page=unsigned(page, "page"),
            pixels=unsigned(pixels, "pixels"),
        )
        return (await self._call("GetPageImage", request, groups)).jpeg or None

    async def embeddings(
        self,
        inputs: Iterable[str | ImageLike],
        *,
        query: bool = False,
        collection: str = "",
        timeout: float | None = None,
    ) -> list[Embedding]:
        """As `embed`, with where each vector came from."""
        if isinstance(inputs, str | bytes):
            raise InvalidInput("inputs must be a list; put the one input in a list")
        template = pb.EmbedRequest(collection=collection or self._collection, model=self._model)
        found: list[Any] = await embed_all(self._runtime, self._connection, inputs, query, template, timeout)
        if failed := {f"input {index}": one for index, one in enumerate(found) if isinstance(one, PagelensError)}:
            raise InputsFailed(failed, found)
        return found

    async def embed(
        self, inputs: Iterable[str | ImageLike], *, collection: str = "", timeout: float | None = None
    ) -> list[Floats]:
        """One (rows, width) array for each passage or image, in order. If some fail, InputsFailed has the rest."""
        try:
            return [one.vectors for one in await self.embeddings(inputs, collection=collection, timeout=timeout)]
        except InputsFailed as error:
            error.results = [one.vectors if isinstance(one, Embedding) else one for one in error.results]
            raise

    async def embed_query(
        self, query: str | ImageLike, *, collection: str = "", timeout: float | None = None
    ) -> Floats:
        (one,) = await self.embeddings([query], query=True, collection=collection, timeout=timeout or self._timeout)
        return one.vectors


def _mode(mode: Mode | None) -> str | None:
    return requests.enum_name("MODE", mode, ("maxsim", "keyword", "hybrid"))
