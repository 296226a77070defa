"""The format of a shared store, and the mark by which its Qdrant and its bucket know each other.

Without it, a gateway given the wrong bucket would scatter copies, and one given an empty Qdrant would serve nothing
and say that all is well.
"""

import io
import secrets
import uuid

from pagelens_gateway.index.remote import ledger
from pagelens_gateway.index.remote.conditions import has_id, one_of
from pagelens_gateway.index.remote.qdrant import BRIEF_SECONDS, Payload, Point
from pagelens_gateway.index.remote.writer import Servers
from pagelens_proto.errors import SetupError

FORMAT = 1
_POINT, _OBJECT = str(uuid.UUID(int=0)), "store"


def begin(servers: Servers) -> None:
    """Safe to repeat, and to race."""
    qdrant, catalog = servers.qdrant, servers.ledger.catalog
    qdrant.check_version()
    qdrant.create(catalog, {"vectors_config": {"params_map": {}}, "shard_number": 1}, ledger.INDEXES)
    first = Point(_POINT, {"format": FORMAT, "mark": secrets.token_hex(16), "paired": False}, {})
    qdrant.upsert(catalog, [first], only_if=one_of("token", ()))
    if not (settings := _settings(servers))["paired"] and servers.bucket.probe(_OBJECT) is None:
        servers.bucket.put(_OBJECT, io.BytesIO(settings["mark"].encode()))
    check(servers)
    if not settings["paired"]:
        qdrant.set(catalog, {"paired": True}, has_id([_POINT]))


def check(servers: Servers) -> None:
    if _settings(servers)["mark"].encode() != servers.bucket.probe(_OBJECT):
        raise SetupError(
            f"{servers.bucket} does not belong with {servers.ledger.catalog} in {servers.qdrant}; "
            "name the pair that was used together, or a new name in both"
        )


def _settings(servers: Servers) -> Payload:
    found = servers.qdrant.get(servers.ledger.catalog, [_POINT], seconds=BRIEF_SECONDS)
    settings: Payload = found[_POINT].payload if found else {"format": FORMAT, "mark": "", "paired": True}
    if settings["format"] > FORMAT:
        raise SetupError(f"{servers.qdrant} has format {settings['format']}, and this version reads {FORMAT}; upgrade")
    return settings
