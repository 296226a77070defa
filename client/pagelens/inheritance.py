"""What a new file takes from the documents that are stored.

Readers belong to an id, and an id is a path. Without this, moving a restricted file, or saving a new one beside it,
would open it to everyone.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pagelens.files import document_id, is_missing, path_of
from pagelens.results import Document
from pagelens.uploads import measure
from pagelens_proto.errors import InvalidInput
from pagelens_proto.metadata import pack_metadata
from pagelens_proto.v1 import gateway_pb2 as pb

_ByReaders = dict[tuple[str, ...], Document]  # one document for each different list


class Inheritance:
    def __init__(self, stored: Iterable[Document], source: str, roots: Iterable[Path]) -> None:
        self._source, self._roots = source, set(roots)
        self._sizes: set[int] = set()
        self._in_folder: defaultdict[str, _ByReaders] = defaultdict(dict)
        # These three are by digest.
        self._restricted: defaultdict[str, _ByReaders] = defaultdict(dict)
        self._copies: defaultdict[str, list[Document]] = defaultdict(list)
        self._gone: dict[str, list[Document]] = {}
        for one in (one for one in stored if one.sha256):
            self._sizes.add(one.size)
            self._in_folder[one.document.rpartition("/")[0]][tuple(one.readers)] = one
            self._copies[one.sha256].append(one)
            if one.readers:
                self._restricted[one.sha256][tuple(one.readers)] = one
        self.moves: dict[str, str] = {}  # new ids, by the old
        self.readers_from: dict[str, str] = {}  # by new id

    def bequeath(self, path: Path, header: pb.UploadHeader) -> None:
        """Fill in the readers and metadata that a new file's header leaves unset."""
        if header.size in self._sizes:
            measure(path, header)
        target = header.target
        if gone := self._gone_copies(header.sha256):
            old = gone.pop()
            self.moves[old.document] = target.document
            if not target.HasField("metadata"):
                target.metadata.CopyFrom(pack_metadata(old.metadata))
        if not target.HasField("readers") and (other := self._restricting(path, header.sha256)):
            target.readers.groups.extend(other.readers)
            target.if_version = 0  # or it could undo the readers of someone who got there first
            self.readers_from[target.document] = other.document

    def _gone_copies(self, digest: str) -> list[Document]:
        """Last id first, so that equal files which moved together, and come in order, each meet their own."""
        if digest not in self._gone:
            paths = ((one, path_of(one.document, self._source)) for one in reversed(self._copies[digest]))
            self._gone[digest] = [one for one, path in paths if path and is_missing(path)]
        return self._gone[digest]

    def _restricting(self, path: Path, digest: str) -> Document | None:
        """A restricted copy, or else a document of a folder that is wholly restricted."""
        found = self._restricted[digest] or self._beside(path)
        if not found or () in found:
            return None
        first, *others = found.values()
        if others:
            raise InvalidInput(
                f"it is new, and {first.document} and {others[0].document} have different readers, so it cannot take "
                "theirs; index this file alone, with --readers or --everyone"
            )
        return first

    def _beside(self, path: Path) -> _ByReaders:
        """Of the nearest folder that holds any document, within the path that was named."""
        for folder in path.parents:
            found = self._in_folder[document_id(folder, self._source).removesuffix("/")]
            if found or folder in self._roots or path in self._roots:
                return found
        return {}
