"""Checking Qdrant's points and the bucket's copies against their checksums, while they go on serving."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeVar

from pagelens_gateway.index.remote import layout
from pagelens_gateway.index.remote.qdrant import Missing
from pagelens_gateway.index.remote.view import HEADS, Head, View, reading
from pagelens_gateway.index.remote.writer import Servers
from pagelens_gateway.index.store import MOST_DAMAGE
from pagelens_proto.errors import NotFound
from pagelens_proto.v1.gateway_pb2 import CheckResponse, Damage

T = TypeVar("T")

_LISTED, _AT_ONCE, _RUN_PAGES = 100, 8, 16


def check(servers: Servers) -> CheckResponse:
    report = CheckResponse()
    for record in list(servers.ledger.records("due", "clean")):
        for name, side in record.sides.items():
            if side.listed:
                report.documents += side.documents
                report.pages += side.pages
                with suppress(NotFound):  # it was deleted meanwhile
                    report.damage.extend(islice(_damage(servers, name, side.id), MOST_DAMAGE - len(report.damage)))
    return report


def _damage(servers: Servers, name: str, side: str) -> Iterator[Damage]:
    def read(function: Callable[[View], T]) -> T:
        return reading(servers.qdrant, servers.ledger, name, function)

    after = ""
    try:
        if lost := read(lambda view: view.side.documents - view.qdrant.count(view.side.id, HEADS, *view.visible)):
            yield Damage(file=side, problem=f"documents are missing: {lost}", collection=name)
    except Missing:
        yield Damage(file=side, problem="Qdrant has no such collection", collection=name)
        return
    while heads := read(partial(_listed, after)):
        with ThreadPoolExecutor(_AT_ONCE, "check") as threads:
            found = list(threads.map(lambda one: _problems(servers, *one), heads))
        for (_, head), problems in zip(heads, found, strict=True):
            after = head.document.document
            if not problems:
                continue
            if read(partial(_is_current, head)):  # one that was replaced meanwhile looks damaged
                yield from (Damage(file=file, problem=text, collection=name, document=after) for file, text in problems)


def _listed(after: str, view: View) -> list[tuple[View, Head]]:
    return [(view, head) for head in islice(view.heads(after=after, at_once=_LISTED), _LISTED)]


def _is_current(head: Head, view: View) -> bool:
    now = view.find(head.document.document)
    return now is not None and now.revision == head.revision


def _problems(servers: Servers, view: View, head: Head) -> list[tuple[str, str]]:
    ids = [layout.page_id(head.revision, number) for number in range(1, head.document.pages + 1)]
    problems, key = [], f"{view.side.id}/{head.revision}"
    with suppress(Missing):
        if not all(all(view.stored(ids[first : first + _RUN_PAGES])) for first in range(0, len(ids), _RUN_PAGES)):
            problems.append((view.side.id, "pages are missing, or do not match their checksum"))
    if head.source and servers.bucket.read(key) != head.source["copy"]:
        problems.append((servers.bucket.url(key), "the copy is missing or does not match its checksum"))
    return problems
