"""Whole collections, and the gateway itself."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pagelens import requests, results
from pagelens.backups import back_up
from pagelens.files import PathLike
from pagelens.moving import End, Move, MoveReport
from pagelens.operations.base import Connected, model_name
from pagelens.requests import Storage
from pagelens.results import (
    CheckReport,
    Collection,
    InputsFailed,
    Status,
)
from pagelens_proto.v1 import gateway_pb2 as pb

if TYPE_CHECKING:
    from pagelens.async_client import AsyncClient
    from pagelens.client import Client


class CareOperations(Connected):
    async def delete_collection(self, collection: str) -> bool:
        request = pb.DeleteCollectionRequest(collection=collection)
        return bool((await self._connection.call("DeleteCollection", request, None)).deleted)

    async def collections(self, *, groups: Iterable[str] | None = None) -> list[Collection]:
        reply = await self._call("ListCollections", pb.ListCollectionsRequest(), groups)
        return [results.to_collection(one) for one in reply.collections]

    async def status(self, *, groups: Iterable[str] | None = None) -> Status:
        return results.to_status(await self._call("Status", pb.StatusRequest(), groups))

    async def check(self) -> CheckReport:
        """Compare everything stored with its checksums."""
        return results.to_check_report(await self._connection.call("Check", pb.CheckRequest(), None))

    async def backup(self, folder: PathLike, *, progress: Callable[[int, int], None] = lambda done, total: None) -> int:
        """Copy the gateway's data to a new folder on this machine, which is then a data folder. Returns its bytes."""
        return await back_up(self._runtime, self._connection, Path(folder).expanduser().resolve(), progress)

    async def move(
        self,
        to: "Client | AsyncClient",
        *,
        collection: str = "",
        to_collection: str = "",
        overwrite: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> MoveReport:
        """Copy a collection to another client's store, with no embedder, and verify it there. The source stays.

        Run again, it copies what is missing. A document that differs there, or is only there, is reported in
        `failed`; with `overwrite` it is replaced or deleted.
        """
        name = collection or self._collection or "default"
        other = to if isinstance(to, Connected) else to._operations
        source, target = End(self._connection, name), End(other._connection, to_collection or name)
        report = await Move(self._runtime, source, target, overwrite, progress).run()
        await other._settle(target.collection)
        if report.failed:
            raise InputsFailed(report.failed, report)
        return report

    async def reindex(
        self,
        model: str = "",
        *,
        storage: Storage | None = None,
        pool: int | None = None,
        switch: bool = False,
        collection: str = "",
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> str:
        """Bring the collection's standby, "NAME~standby", up to date in this model and layout. Returns the model.

        `switch` then swaps the two. With nothing named, the standby keeps what it has, so a second switch rolls back.
        """
        name, replies = collection or self._collection or "default", list[pb.ReindexResponse]()
        request = pb.ReindexRequest(
            collection=name, model=model_name(model), layout=requests.layout(storage, pool), switch=switch
        )
        for one in await self.collections() if not (model or storage or pool) else ():
            if one.name == f"{name}~standby":  # named now, so that a retry cannot switch back
                request.model, request.layout.pool = one.fingerprint, one.pool
                request.layout.storage = pb.STORAGE_BITS if one.storage == "bits" else pb.STORAGE_INT8

        def on_reply(reply: pb.ReindexResponse) -> None:
            replies[:] = [reply]
            progress(reply.pages_done, reply.pages)

        await self._connection.replies("Reindex", request, on_reply)
        await self._settle(collection)
        return replies[0].model
