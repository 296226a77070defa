"""Copying a collection from one gateway to another, a document at a time, and proving that both then hold the same.

Nothing is remembered between runs. What is left to do is whatever the two stores' digests say differs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from pagelens.connection import Connection
from pagelens.runtime import Runtime
from pagelens_proto.errors import Conflict, InvalidInput, NotFound, PagelensError, StorageError
from pagelens_proto.v1 import gateway_pb2 as pb

_AT_ONCE = 8


@dataclass
class MoveReport:
    """Counts of documents."""

    copied: int = 0
    unchanged: int = 0  # that were there already
    deleted: int = 0
    failed: dict[str, PagelensError] = field(default_factory=dict)


@dataclass(frozen=True)
class End:
    connection: Connection
    collection: str

    async def listing(self) -> dict[str, tuple[int, int]]:
        """Each document's version and pages."""
        request, found = pb.ListDocumentsRequest(collection=self.collection), dict[str, tuple[int, int]]()
        while True:
            reply = await self.connection.call("ListDocuments", request, None)
            found |= {one.document: (one.version, one.pages) for one in reply.documents}
            if not reply.next_page_token:
                return found
            request.page_token = reply.next_page_token

    async def digest(self, document: str) -> bytes:
        """The gateway reads all of the document for this."""
        request = pb.ExportDocumentRequest(collection=self.collection, document=document, digest_only=True)
        replies: list[pb.ExportDocumentResponse] = []
        await self.connection.replies("ExportDocument", request, replies.append)
        return replies[-1].part.digest


class Move:
    def __init__(
        self, runtime: Runtime, source: End, target: End, overwrite: bool, progress: Callable[[int, int], None]
    ) -> None:
        self._runtime, self._source, self._target = runtime, source, target
        self._overwrite, self._progress = overwrite, progress
        self._report, self._lock, self._pages = MoveReport(), threading.Lock(), 0

    async def run(self) -> MoveReport:
        here, there = await self._source.listing(), {}
        with suppress(NotFound):
            there = await self._target.listing()
        total = sum(pages for _, pages in here.values())

        async def settle(name: str) -> None:
            version, outcome = there.get(name, (0, 0))[0], None
            try:
                outcome = await (self._copy(name, version) if name in here else self._remove(name, version))
            except (InvalidInput, NotFound, Conflict, StorageError) as error:  # the others go on
                if error.reason == "MODEL_MISMATCH":
                    raise
                self._report.failed[name] = error
            with self._lock:
                if outcome:
                    vars(self._report)[outcome] += 1
                self._pages += here.get(name, (0, 0))[1]
                self._progress(self._pages, total)

        # Deleting comes last, so that a collection that cannot take these documents loses none of its own.
        await self._runtime.each(settle, here, _AT_ONCE)
        await self._runtime.each(settle, there.keys() - here.keys(), _AT_ONCE)
        now = await self._source.listing()
        for name in (name for name in here.keys() | now.keys() if here.get(name) != now.get(name)):
            self._report.failed[name] = _differs("it changed during the move; run that again")
        return self._report

    async def _copy(self, name: str, version: int) -> str:
        if version:
            wanted = await self._source.digest(name)
            with suppress(StorageError):  # a damaged one differs
                if await self._target.digest(name) == wanted:
                    return "unchanged"
            if not self._overwrite:
                raise _differs("the destination has another version")
        sent = b""

        def requests() -> Iterator[pb.ImportDocumentRequest]:
            nonlocal sent
            export = pb.ExportDocumentRequest(collection=self._source.collection, document=name)
            with closing(self._source.connection.relay("ExportDocument", export)) as replies:
                for reply in replies:
                    sent = reply.part.digest
                    yield pb.ImportDocumentRequest(
                        collection=self._target.collection, if_version=version, part=reply.part
                    )

        await self._target.connection.stream("ImportDocument", requests, None)
        if await self._target.digest(name) != sent:
            raise StorageError("the destination gives back something else than it took; run `pagelens check` there")
        return "copied"

    async def _remove(self, name: str, version: int) -> str:
        if not self._overwrite:
            raise _differs("only the destination has it")
        request = pb.DeleteDocumentRequest(collection=self._target.collection, document=name, if_version=version)
        await self._target.connection.call("DeleteDocument", request, None)
        return "deleted"


def _differs(how: str) -> Conflict:
    return Conflict(f"{how}; --overwrite makes the destination match the source", "VERSION_CONFLICT")
