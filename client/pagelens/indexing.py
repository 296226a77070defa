"""Bringing a collection in line with files and folders."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pagelens.connection import Connection
from pagelens.files import Found, document_id, printable
from pagelens.results import Document, Indexed, IndexReport, Progress
from pagelens.runtime import Runtime
from pagelens.uploads import Tally, measure, send_file
from pagelens_proto.errors import Forbidden, InvalidInput, NotFound, PagelensError
from pagelens_proto.metadata import unpack_metadata
from pagelens_proto.v1 import gateway_pb2 as pb

_FILES_AT_ONCE = 16


@dataclass
class Indexing:
    runtime: Runtime
    connection: Connection
    header: pb.UploadHeader  # for every file, but for its id, size and digest
    source: str
    list_by_prefix: Callable[[str], Awaitable[list[Document]]]

    async def run(self, found: Found, prune: bool, progress: Callable[[Progress], None] | None) -> IndexReport:
        report, stored = IndexReport([], found.failed, found.skipped), await self._stored(found, prune)
        gone = await self.runtime.offload(partial(self._gone, found, stored)) if prune else []
        headers = await self.runtime.offload(partial(self._changed, found, stored, report))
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
                if not isinstance(error, InvalidInput | Forbidden) and error.reason not in (
                    "UNSPECIFIED",
                    "VERSION_CONFLICT",
                ):
                    raise  # every other file would meet it too
                report.failed[printable(path)] = error
            tally.update(path, pages, pages, finished=True)

        await self.runtime.each(send, headers, max(1, min(_FILES_AT_ONCE, len(headers))))
        report.documents.sort(key=lambda one: one.document)
        for one in gone:  # last, so that a renamed file is always findable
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

    def _changed(self, found: Found, stored: dict[str, Document], report: IndexReport) -> dict[Path, pb.UploadHeader]:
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

    def _gone(self, found: Found, stored: dict[str, Document]) -> list[Document]:
        """A drive that is not mounted shows as a folder that is missing or empty, so neither is believed."""
        present, skip = {document_id(path, self.source) for path in found.sizes}, len(self.source) + bool(self.source)
        gone = [
            one for name, one in stored.items() if one.sha256 and name not in present and _missing(Path(name[skip:]))
        ]
        if not self.header.force:
            folders = {next(up for up in Path(one.document[skip:]).parents if up.exists()) for one in gone}
            for folder in sorted(folders):
                if not any(folder.iterdir()) or not any(folder.is_relative_to(root) for root in found.roots):
                    raise InvalidInput(
                        _refusal(f"{printable(folder)} is empty, or lacks the folder that was named", gone)
                    )
            if gone and len(gone) == len(stored):
                raise InvalidInput(_refusal("none of the indexed files is there", gone))
        return gone


def _refusal(why: str, gone: list[Document]) -> str:
    return f"not pruning {len(gone):,} documents: {why}, as if a drive were not mounted; mount it, or add --force"


def _missing(path: Path) -> bool:
    """Not merely out of reach."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        pass
    return False
