"""API keys and what each may do, from a TOML file that is read again whenever it changes."""

import logging
import tomllib
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

from pagelens_proto.channel import clean_key
from pagelens_proto.errors import SetupError, Unavailable
from pagelens_proto.serving.calls import Keys, key_digest, listed_keys

log = logging.getLogger("pagelens.gateway")

_FIELDS = {"name": str, "key": str, "role": str, "collections": list, "groups": list, "delegate": bool}
_KINDS = {str: "text in quotes", list: 'a list of names, such as ["a", "b"]', bool: "true or false"}


class Role(IntEnum):
    read = 1
    write = 2
    admin = 3


@dataclass(frozen=True)
class Grant:
    """None means no bound: every collection, or every group."""

    role: Role = Role.admin
    collections: frozenset[str] | None = None
    groups: frozenset[str] | None = None
    delegate: bool = False


@dataclass(frozen=True)
class _Contents:
    grants: dict[bytes, Grant] = field(default_factory=dict)
    require_readers: frozenset[str] = frozenset()


class Keyring:
    """The keys of `--api-key` are admin keys. A file that is broken serves nobody: it may hold a revocation."""

    def __init__(self, api_key: str | None = None, path: Path | None = None) -> None:
        self._admin_keys, self._path = listed_keys(api_key), path
        self._stamp: object = None
        self._contents: _Contents | None = _read(path) if path else _Contents()
        self.keys: Keys | None = self._find if path or api_key else None

    def requires_readers(self, collection: str) -> bool:
        return self._path is not None and collection in self._current().require_readers

    def _find(self, key: str) -> Grant | None:
        if self._admin_keys and self._admin_keys(key):
            return Grant()
        return self._current().grants.get(key_digest(key))

    def _current(self) -> _Contents:
        if self._path:
            found = self._path.stat() if self._path.exists() else None
            if (stamp := found and (found.st_ino, found.st_ctime_ns, found.st_size)) != self._stamp:
                self._stamp, self._contents = stamp, None
                try:
                    self._contents = _read(self._path)
                except SetupError as error:
                    log.error("%s", error)
        if self._contents is None:
            raise Unavailable("the gateway's file of keys is broken; its log says where", retry_after=1)
        return self._contents


def _read(path: Path) -> _Contents:
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        _check(settings, {"keys": list, "require_readers": list}, "the file")
        grants = dict(_grant(entry, f"key {number}") for number, entry in enumerate(settings.get("keys", ()), 1))
        if not grants or len(grants) != len(settings["keys"]):
            raise SetupError("it has the same key twice; remove one" if grants else "it has no [[keys]]; add one")
        return _Contents(grants, frozenset(settings.get("require_readers", ())))
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}; check --keys") from error
    except UnicodeDecodeError as error:
        raise SetupError(f"{path} is not UTF-8; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, SetupError) as error:
        raise SetupError(f"{path}: {error}") from error


def _check(table: Any, kinds: dict[str, Any], where: str) -> None:
    """A misspelt bound would otherwise be no bound."""
    if not isinstance(table, dict):
        raise SetupError(f"{where} is not a table; begin it with [[keys]]")
    for name, value in table.items():
        if name not in kinds:  # not repeated, in case it is a key
            raise SetupError(f"{where} has a setting that is not one of {', '.join(kinds)}; correct it")
        names = value if isinstance(value, list) and name != "keys" else ()
        if not isinstance(value, kinds[name]) or not all(isinstance(one, str) and one == one.strip() for one in names):
            raise SetupError(
                f"in {where}, {name} must be {'tables, each under [[keys]]' if name == 'keys' else _KINDS[kinds[name]]}"
            )


def _grant(entry: Any, where: str) -> tuple[bytes, Grant]:
    _check(entry, _FIELDS, where)
    if not entry.get("key") or entry.get("role") not in Role.__members__:
        raise SetupError(f'{where} needs a key, and a role of "read", "write" or "admin"')
    role, delegate = Role[entry["role"]], entry.get("delegate", False)
    collections, groups = (frozenset(entry[name]) if name in entry else None for name in ("collections", "groups"))
    if role is Role.admin and (groups is not None or delegate):
        raise SetupError(f"{where} is an admin key, which reads everything; remove its groups and delegate")
    if groups is None and role is not Role.admin and not delegate:
        groups = frozenset()
    return key_digest(clean_key(entry["key"])), Grant(role, collections, groups, delegate)
