"""A document on its way into any store: its pages are encoded as they come, and staged a few megabytes at a time."""

import bisect
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pagelens_gateway.index.pages import Page, Stored
from pagelens_gateway.index.store import Binding, Original
from pagelens_proto.errors import InvalidInput, PagelensError
from pagelens_proto.v1 import gateway_pb2
from pagelens_proto.vectors import UNREADABLE

# Staging bounds memory, and bounds the work that a crash loses.
STAGE_BYTES, STAGE_SECONDS = 16 * 2**20, 5
# How long an abandoned draft is kept for a retry to reuse.
DRAFT_SECONDS = 24 * 3600
_NOTES = 100
_UNKNOWN = "the model knows few of its characters, so only keywords will find it; use a multilingual model"


@dataclass
class Summary:
    """What a document says of its pages."""

    pages: int = 0
    vectors: int = 0
    empty_pages: list[int] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)

    def count(self, stored: Stored) -> None:
        self.pages += 1
        if stored.vectors:
            self.vectors += stored.vectors.rows
        else:
            bisect.insort(self.empty_pages, stored.page.number)
        if note := stored.page.note or _UNKNOWN * (stored.unknown > UNREADABLE):
            self.notes = sorted([*self.notes, (stored.page.number, note)])[:_NOTES]


class BufferedDraft(ABC):
    """The Draft interface. A store says where pages go; a short document reaches it only with its commit."""

    def __init__(self, binding: Binding) -> None:
        self._binding, self._summary = binding, Summary()
        self._pages: list[Stored] = []
        self._bytes, self._staged_at = 0, time.monotonic()
        self._closed = False
        # A cancelled call does not stop its thread, so `add` or `commit` may still run beside `close`.
        self._lock = threading.Lock()

    @abstractmethod
    def _reusable(self, pages: Sequence[Page]) -> list[Stored]:
        """Those of the pages whose vectors the store has intact, with them."""

    @abstractmethod
    def _stage(self, pages: Sequence[Stored]) -> None: ...

    @abstractmethod
    def _commit(self, pages: Sequence[Stored], original: Original | None) -> gateway_pb2.Document: ...

    @abstractmethod
    def _release(self) -> None:
        """Called once, last, whether or not it was committed."""

    def reuse(self, pages: Sequence[Page]) -> list[Page]:
        self.keep(reused := self._reusable(pages))
        numbers = {one.page.number for one in reused}
        return [page for page in pages if page.number not in numbers]

    def add(self, pages: Sequence[Page]) -> None:
        binding = self._binding
        for page in pages:
            if page.embedding and (width := page.embedding.vectors.shape[1]) != binding.width:
                raise InvalidInput(f"page {page.number} has width {width}, not {binding.width}; give all one width")
        self.keep([Stored.of(page, binding.bits, binding.pool) for page in pages])

    def keep(self, pages: Sequence[Stored]) -> None:
        size = sum(page.size for page in pages)  # this finds their words, before any lock is held
        with self._lock:
            self._check_open()
            self._pages += pages
            self._bytes += size
            for page in pages:
                self._summary.count(page)
            if pages and (self._bytes >= STAGE_BYTES or time.monotonic() - self._staged_at > STAGE_SECONDS):
                self._stage(self._pages)
                self._pages, self._bytes, self._staged_at = [], 0, time.monotonic()

    def commit(self, original: Original | None = None) -> gateway_pb2.Document:
        with self._lock:
            self._check_open()
            document = self._commit(self._pages, original)
            self._closed, self._pages = True, []
            return document

    def close(self) -> None:
        # What is left after a failure here expires, and the caller has the error that matters already.
        with self._lock, suppress(PagelensError):
            self._closed, pages, self._pages = True, self._pages, []
            try:
                if self._binding.fingerprint and pages:  # nothing reuses a caller's own vectors
                    self._stage(pages)
            finally:
                self._release()

    def _check_open(self) -> None:
        if self._closed:
            raise PagelensError("the draft is closed")
