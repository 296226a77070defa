"""What the current call may do. Every operation gets its collection's name and its scope from here."""

import json
import re

from pagelens_gateway.index.store import STANDBY, Scope
from pagelens_gateway.keys import Grant, Keyring, Role
from pagelens_proto.errors import Forbidden, InvalidInput
from pagelens_proto.serving import calls

_COLLECTION = re.compile(rf"([\w.-]{{1,128}})({STANDBY})?")
_OWNER = Grant()


def current_grant() -> Grant:
    return grant if isinstance(grant := calls.identity.get(), Grant) else _OWNER


class Access:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._grant = current_grant()
        self._end_user = _groups(calls.headers.get({}).get("x-groups"))

    @property
    def operator(self) -> bool:
        """An admin of the whole gateway, acting as itself."""
        return self._grant == _OWNER and self._end_user is None

    def require_operator(self) -> None:
        if not self.operator:
            raise Forbidden("this needs an admin key for all collections, with no groups named; use one")

    def sees(self, collection: str) -> bool:
        return self._grant.collections is None or collection.removesuffix(STANDBY) in self._grant.collections

    def name(self, collection: str, role: Role = Role.read) -> str:
        """The collection's full name, if the key has this role in it."""
        if not (match := _COLLECTION.fullmatch(collection := collection or "default")):
            raise InvalidInput(f"{collection[:200]!r} cannot name a collection; use up to 128 letters, digits and ._-")
        if self._grant.role < role or (role is Role.admin and self._end_user is not None):
            raise Forbidden(f"this needs a key with the {role.name} role, acting as itself; use one")
        if not self.sees(collection):
            raise Forbidden(f"this key is not for collection {collection!r}; use another key")
        if match[2] and role is Role.write:
            raise InvalidInput(f"a standby cannot be written to; write to {match[1]!r}")
        return collection

    def reading(self, collection: str) -> tuple[str, Scope]:
        name = self.name(collection)
        self.require_end_user()
        return name, self._scope(name)

    def writing(self, collection: str) -> tuple[str, Scope]:
        return (name := self.name(collection, Role.write)), self._scope(name)

    def require_end_user(self) -> None:
        if self._grant.delegate and self._end_user is None:
            raise Forbidden("this key is a delegate, so each read must name its end user's groups; name them")

    def _scope(self, collection: str) -> Scope:
        bounds = [groups for groups in (self._grant.groups, self._end_user) if groups is not None]
        if not bounds:
            return Scope(None)
        return Scope(
            frozenset.intersection(*bounds), not self._keyring.requires_readers(collection.removesuffix(STANDBY))
        )


def _groups(header: str | None) -> frozenset[str] | None:
    if header is None:
        return None
    try:
        groups = json.loads(header)
    except (ValueError, RecursionError):
        groups = None
    if not isinstance(groups, list) or not all(isinstance(group, str) for group in groups):
        raise InvalidInput('x-groups must be a JSON list of names, such as ["legal"]')
    return frozenset(groups)
