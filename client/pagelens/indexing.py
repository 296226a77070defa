"""Bringing a collection in line with files and folders."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pagelens.connection import Connection
from pagelens.files import Found, document_id, is_missing, path_of, printable
from pagelens.inheritance import Inheritance
from pagelens.results import Document, Indexed, IndexReport, Progress
from pagelens.runtime import Runtime
from pagelens.uploads import Tally, measure, send_file
from pagelens_proto.errors import Forbidden, InvalidInput, NotFound, PagelensError
from pagelens_proto.metadata import unpack_metadata
from pagelens_proto.v1 import gateway_pb2 as pb

_FILES_AT_ONCE = 16
_OF_ONE_FILE = ("UNSPECIFIED", "VERSION_CONFLICT")

_Headers = dict[Path, pb.UploadHeader]


@dataclass
class Indexing:
    runtime: Runtime
    connection: Connection
    header: pb.UploadHeader  # for every file, but for its id, size and digest
    source: str
    list_by_prefix: Callable[[str], Awaitable[list[Document]]]
    timeout: float | None  # of a short call

    async def run(self, found: Found, prune: bool, progress: Callable[[Progress], None] | None) -> IndexReport:
        report, stored = IndexReport([], found.failed, found.skipped), await self._stored(found, prune)
        headers = await self.runtime.offload(partial(self._changed, found, stored, report))
        inheritance = await self._inherit(found, stored, prune, headers, report)
        gone = await self.runtime.offload(partial(self._gone, found, stored, inheritance.moves)) if prune else []
        tally = Tally({path: header.size for path, header in headers.items()}, progress)

        async def send(path: Path) -> None:
            pages = 0
            try:
                indexed = await send_file(
                    self.runtime, self.connection, path, headers[path], None, partial(tally.update, path)
                )
                report.documents.append(indexed)
                pages = 0 if indexed.unchanged else indexed.pages
            except PagelensError as error:
                if not isinstance(error, InvalidInput | Forbidden) and error.reason not in _OF_ONE_FILE:
                    raise  # every other file would meet it too
                report.failed[printable(path)] = error
            tally.update(path, pages, pages, finished=True)

        await self.runtime.each(send, headers, max(1, min(_FILES_AT_ONCE, len(headers))))
        report.documents.sort(key=lambda one: one.document)
        arrived = {one.document for one in report.documents}
        report.inherited = {name: other for name, other in inheritance.readers_from.items() if name in arrived}
        for one in gone:  # last, so that a renamed file is always findable
            if (successor := inheritance.moves.get(one.document)) and successor not in arrived:
                continue
            request = pb.DeleteDocumentRequest(
                collection=self.header.target.collection, document=one.document, if_version=one.version
            )
            await self.connection.call("DeleteDocument", request, None)
            report.pruned.append(one.document)
        return report

    async def _stored(self, found: Found, needed: bool) -> dict[str, Document]:
        """One listing spares a call for each unchanged file."""
        stored: dict[str, Document] = {}
        for root in found.roots:
            name = document_id(root, self.source)
            try:
                if needed or root not in found.sizes:
                    listed = await self.list_by_prefix(name if root in found.sizes else name.removesuffix("/") + "/")
                    stored |= {one.document: one for one in listed if root not in found.sizes or one.document == name}
            except NotFound:
                break
            except Forbidden:  # a delegate may write without naming an end user, but not list
                if needed:
                    raise
        return stored

    async def _has_readers(self) -> bool:
        """Whether the caller can read a document that not everyone can. Two counts are cheaper than a listing."""
        name, counts = self.header.target.collection or "default", []
        for groups in (None, list[str]()):
            try:
                reply = await self.connection.call("ListCollections", pb.ListCollectionsRequest(), self.timeout, groups)
            except Forbidden:
                return False
            counts.append(sum(one.documents for one in reply.collections if one.name == name))
            if not counts[0]:
                return False
        return bool(counts[0] != counts[1])

    async def _inherit(
        self, found: Found, stored: dict[str, Document], prune: bool, headers: _Headers, report: IndexReport
    ) -> Inheritance:
        """Completes the headers of new files, and drops those that cannot be."""
        new = [path for path, header in headers.items() if header.target.document not in stored]
        if new and not self.header.target.HasField("readers") and await self._has_readers():
            stored = {one.document: one for one in await self.list_by_prefix("")}  # it may have come from anywhere
            new = [path for path in new if headers[path].target.document not in stored]
        elif not prune:  # a file that was named has not been looked up
            named = set(found.roots)
            new = [path for path in new if path not in named]
        inheritance = Inheritance(stored.values() if new else (), self.source, found.roots)

        def bequeath() -> None:
            for path in new:
                try:
                    inheritance.bequeath(path, headers[path])
                except InvalidInput as error:
                    report.failed[printable(path)] = error
                    del headers[path]

        if new and stored:
            await self.runtime.offload(bequeath)
        return inheritance

    def _changed(self, found: Found, stored: dict[str, Document], report: IndexReport) -> _Headers:
        """A header for each file that the gateway must hear of. Only a file that is stored is read here."""
        headers, wanted = {}, self.header.target
        metadata = repr(unpack_metadata(wanted.metadata)) if wanted.HasField("metadata") else None  # 1 is not True
        readers = sorted(set(wanted.readers.groups)) if wanted.HasField("readers") else None
        ask_anyway = self.header.force or self.header.HasField("ocr") or wanted.HasField("layout")
        ask_anyway |= readers == [] and not wanted.readers.everyone  # to be refused
        for path, size in found.sizes.items():
            (header := pb.UploadHeader()).CopyFrom(self.header)
            header.target.document, header.size = document_id(path, self.source), size
            if (old := stored.get(header.target.document)) and old.size == size and not ask_anyway:
                try:
                    measure(path, header)
                except InvalidInput as error:
                    report.failed[printable(path)] = error
                    continue
                if (
                    header.sha256 == old.sha256
                    and metadata in (None, repr(old.metadata))
                    and readers in (None, old.readers)
                ):
                    report.documents.append(Indexed(**vars(old), unchanged=True, pages_reused=old.pages))
                    continue
            headers[path] = header
        return headers

    def _gone(self, found: Found, stored: dict[str, Document], moves: dict[str, str]) -> list[Document]:
        """A drive that is not mounted shows as a folder that is missing or empty, so neither is believed."""
        present = {document_id(path, self.source) for path in found.sizes}
        absent = {
            name: path_of(name, self.source) for name, one in stored.items() if one.sha256 and name not in present
        }
        gone = {name: path for name, path in absent.items() if path and is_missing(path)}
        lost = [path for name, path in gone.items() if name not in moves]
        if lost and not self.header.force:
            for folder in sorted({next(up for up in path.parents if up.exists()) for path in lost}):
                if not any(folder.iterdir()) or not any(folder.is_relative_to(root) for root in found.roots):
                    raise _refusal(f"{printable(folder)} is empty, or lacks the folder that was named", len(gone))
            if len(gone) == len(stored):
                raise _refusal("none of the indexed files is there", len(gone))
        return [stored[name] for name in gone]


def _refusal(why: str, documents: int) -> InvalidInput:
    return InvalidInput(
        f"not pruning {documents:,} documents: {why}, as if a drive were not mounted; mount it, or add --force"
    )
