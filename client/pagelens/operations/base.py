"""The settings and the connection that every operation uses."""

import os
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pagelens import requests
from pagelens.connection import Connection
from pagelens.files import PathLike
from pagelens.local import Attachment
from pagelens.requests import Storage
from pagelens.runtime import Asynchronous, Runtime
from pagelens_proto.channel import Credentials, is_loopback, machine
from pagelens_proto.errors import SetupError
from pagelens_proto.folder import default_data
from pagelens_proto.v1 import gateway_pb2 as pb


class Connected:
    _runtime: Runtime = Asynchronous()

    def __init__(
        self,
        gateway: str | None = None,
        *,
        data: PathLike | None = None,
        collection: str = "",
        model: str = "",
        storage: Storage | None = None,
        pool: int | None = None,
        api_key: str | None = None,
        tls: bool = False,
        tls_ca: PathLike | None = None,
        tls_client_cert: PathLike | None = None,
        tls_client_key: PathLike | None = None,
        timeout: float | None = 60,
        retry: bool = True,
    ) -> None:
        if gateway and data:
            raise SetupError("both a gateway and a data folder are named; name one")
        if not gateway and not data:
            gateway, data = _variable("GATEWAY"), _variable("DATA")
        self._collection, self._timeout = collection or _variable("COLLECTION"), timeout
        self._attachment = None
        self._source: str | None = _variable("SOURCE")
        self._model, self._layout = model_name(model), requests.layout(storage, pool)
        if gateway:
            given = {"TLS_CA": tls_ca, "TLS_CLIENT_CERT": tls_client_cert, "TLS_CLIENT_KEY": tls_client_key}
            files = (Path(path) if (path := one or _variable(name)) else None for name, one in given.items())
            tls = tls or _variable("TLS").lower() not in ("", "0", "false", "f", "no", "n", "off")
            credentials = Credentials(api_key or _variable("API_KEY") or None, tls, *files)
            self._source = self._source or (None if is_loopback(gateway) else socket.gethostname())
        else:
            self._attachment = Attachment(Path(data or default_data()), self._model)
            gateway, credentials = self._attachment.address, Credentials()
        self._connection = Connection(self._runtime, gateway, credentials, retry)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._connection.close()
        if self._attachment:
            await self._runtime.offload(self._attachment.close)

    async def optimize(self, *, collection: str = "", timeout: float | None = None) -> None:
        """Return when the collection's background work is done."""
        await self._connection.call("Optimize", pb.OptimizeRequest(collection=collection or self._collection), timeout)

    async def _call(
        self, method: str, request: object, groups: Iterable[str] | None = None, timeout: float | None = None
    ) -> Any:
        return await self._connection.call(method, request, timeout or self._timeout, groups)

    async def _source_or(self, given: str | None) -> str:
        if given is not None:
            return given
        if self._source is None:  # loopback, which may be a tunnel to another machine
            reply = await self._call("ListCollections", pb.ListCollectionsRequest(), groups=[])
            self._source = "" if reply.machine == machine() else socket.gethostname()
        return self._source

    async def _settle(self, collection: str) -> None:
        """A data folder's gateway may exit with this client, so its background work is waited for."""
        if self._attachment:
            await self.optimize(collection=collection)


def _variable(name: str) -> str:
    return os.environ.get(f"PAGELENS_{name}", "")


def model_name(model: str) -> str:
    return str(Path(model).resolve()) if model and Path(model).is_dir() else model
