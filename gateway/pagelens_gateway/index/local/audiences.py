"""Who may read what. Every read and write of a document asks here.

Documents share a few distinct sets of readers, the audiences. A caller's scope becomes a set of audience ids, which
is cheap to test against one document or a million.
"""

import json
import threading
from collections import defaultdict

from pagelens_gateway.index import rules
from pagelens_gateway.index.local import rows
from pagelens_gateway.index.local.catalog import Database, Row
from pagelens_gateway.index.store import Scope
from pagelens_proto.v1 import gateway_pb2

EVERYONE = 0


class Audiences:
    def __init__(self) -> None:
        self._of_group: defaultdict[str, list[int]] = defaultdict(list)
        self._last = EVERYONE
        self._lock = threading.Lock()

    def within(self, db: Database, scope: Scope) -> frozenset[int] | None:
        """None for all. Never ask in a write: what is learnt here is never unlearnt."""
        if scope.groups is None:
            return None
        with self._lock:
            for audience, readers in db.run("SELECT id, readers FROM audiences WHERE id > ? ORDER BY id", self._last):
                for group in json.loads(readers):
                    self._of_group[group].append(audience)
                self._last = audience
            return frozenset([EVERYONE] * scope.public).union(*(self._of_group.get(one, ()) for one in scope.groups))

    def find(self, db: Database, collection: str, name: str, scope: Scope) -> Row | None:
        row = rows.find_document(db, collection, name)
        return row if row and _readable(row, scope) else None

    def need(self, db: Database, collection: str, name: str, scope: Scope) -> Row:
        if (row := self.find(db, collection, name, scope)) is None:
            raise rules.no_document(collection, name)
        return row

    def replaceable(self, db: Database, target: gateway_pb2.Target, scope: Scope) -> Row | None:
        """The document that a write to `target` would replace."""
        old = rows.find_document(db, target.collection, target.document)
        if old and not _readable(old, scope):
            raise rules.hidden_id(target.document)
        rows.check_version(old, target.document, rules.wanted_version(target))
        return old


def _readable(document: Row, scope: Scope) -> bool:
    if scope.groups is None:
        return True
    readers = json.loads(document["readers"])
    return not scope.groups.isdisjoint(readers) if readers else scope.public


def audience_of(db: Database, readers: gateway_pb2.Readers) -> int:
    text = json.dumps(sorted(set(readers.groups)))
    db.run("INSERT OR IGNORE INTO audiences (readers) VALUES (?)", text)
    audience: int = db.value("SELECT id FROM audiences WHERE readers = ?", text)
    return audience
