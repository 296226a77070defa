"""The changes that readers see. Each looks at one record, and edits it for the ledger to commit."""

from dataclasses import dataclass

from pagelens_gateway.index import rules
from pagelens_gateway.index.remote.bucket import Bucket
from pagelens_gateway.index.remote.conditions import one_of
from pagelens_gateway.index.remote.labels import digest
from pagelens_gateway.index.remote.ledger import Ledger, Record, Side
from pagelens_gateway.index.remote.qdrant import Qdrant
from pagelens_gateway.index.remote.view import Head, View, labelled
from pagelens_gateway.index.store import EVERYTHING, STANDBY, Scope, no_collection
from pagelens_proto.v1 import gateway_pb2


@dataclass(frozen=True)
class Servers:
    """What the parts of the store share."""

    qdrant: Qdrant
    bucket: Bucket
    ledger: Ledger

    def view(self, record: Record, name: str) -> View:
        return View(self.qdrant, self.ledger, record, name)

    def find(self, record: Record, collection: str, name: str, scope: Scope = EVERYTHING) -> Head | None:
        return self.view(record, collection).find(name, scope) if record.listed(collection) else None


def version_of(head: Head | None) -> int:
    return head.document.version if head else 0


def count(side: Side, head: Head | None, sign: int) -> list[str]:
    """Add a document to the side's counts, or take it from them. Returns its revision, if there is one."""
    if head is None:
        return []
    side.documents += sign
    side.pages += sign * head.document.pages
    side.vectors += sign * head.vectors
    return [head.revision]


def replaceable(servers: Servers, record: Record, target: gateway_pb2.Target, scope: Scope) -> Head | None:
    """The document that a write to `target` would replace."""
    old = servers.find(record, target.collection, target.document)
    if old and scope.groups is not None and not servers.find(record, target.collection, target.document, scope):
        raise rules.hidden_id(target.document)
    rules.check_version(target.document, version_of(old), rules.wanted_version(target))
    return old


def update(
    servers: Servers, target: gateway_pb2.Target, scope: Scope, sha256: str | None, record: Record
) -> gateway_pb2.Document:
    name, standby = target.document, target.collection + STANDBY
    if (old := servers.find(record, target.collection, name, scope)) is None:
        raise rules.no_document(target.collection, name)
    if sha256 not in (None, old.document.sha256):
        raise rules.just_replaced(name)
    if (labels := old.labels.changed_by(target)) == old.labels:  # before the version check, so that a retry succeeds
        return old.document
    rules.check_version(name, version_of(old), rules.wanted_version(target))
    for collection, head in ((target.collection, old), (standby, servers.find(record, standby, name))):
        if head:
            record.log(record.sides[collection], relabelled=head.revision, labels=labels.text)
    old.document.version = record.epoch + 1
    return labelled(old.document, labels)


def delete(servers: Servers, collection: str, name: str, scope: Scope, if_version: int | None, record: Record) -> bool:
    if old := servers.find(record, collection, name, scope):
        rules.check_version(name, version_of(old), if_version)
    views = [servers.view(record, one) for one in (collection, collection + STANDBY) if record.exists(one)]
    for view in views if old or scope == EVERYTHING else ():
        # Drafts hold its text too. One that is still being written fails at its commit.
        drafts = [draft["revision"] for draft in view.drafts(one_of("key", [digest(name)]))]
        if removed := count(view.side, view.find(name), -1) + drafts:
            record.log(view.side, removed=removed)
    return old is not None


def delete_collection(name: str, record: Record) -> bool:
    existed = any(map(record.listed, names := (name, name + STANDBY)))
    for one in names:
        record.drop(one)
    return existed


def switch(name: str, record: Record) -> bool:
    live, standby = record.listed(name), record.listed(name + STANDBY)
    if not live:
        raise no_collection(name)
    if not standby or standby.documents != live.documents:  # it never has one that the other lacks
        return False
    record.sides = {name: standby, name + STANDBY: live}
    return True
