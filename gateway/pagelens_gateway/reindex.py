"""Moving a collection to another model or layout, through its standby.

The store takes a document out of the standby whenever it changes in the collection. So the work left is always just
what the standby lacks, whether after an interruption, after concurrent writes, or for a rollback.
"""

import asyncio
from contextlib import suppress

from pagelens_gateway.documents.pages import Source
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.index.store import EVERYTHING, STANDBY, Binding, Store, no_collection
from pagelens_gateway.ingest import Ingest
from pagelens_gateway.models import binding_of, pool_for
from pagelens_gateway.pipeline import Progress, drafting
from pagelens_gateway.tasks import all_or_first_error, entered
from pagelens_proto.errors import Busy, Conflict, InvalidInput, NotFound, PagelensError
from pagelens_proto.v1 import gateway_pb2

_AT_ONCE, _LISTED = 16, 256


class Reindexer:
    def __init__(self, store: Store, fleet: Fleet, ingest: Ingest) -> None:
        self._store, self._fleet, self._ingest = store, fleet, ingest
        self._running: set[str] = set()

    async def run(self, request: gateway_pb2.ReindexRequest, progress: Progress) -> str:
        """Returns the model's name."""
        name = request.collection
        if name in self._running:
            raise Busy(f"{name!r} is being reindexed already; wait for that to end", retry_after=2)
        self._running.add(name)
        try:
            live, wanted = await self._bindings(request)
            if not live.takes(wanted):  # otherwise this repeats a switch that was made
                pages = {one.name: one.pages for one in await asyncio.to_thread(self._store.collections)}
                progress.pages, progress.done = pages.get(name, 0), pages.get(name + STANDBY, 0)
                await self._catch_up(name, wanted, progress)
                if request.switch:
                    await self._catch_up(name, wanted, progress)  # so that little is left for the pause
                    async with self._ingest.paused(name):
                        while not await asyncio.to_thread(self._store.switch, name):
                            if not await self._catch_up(name, wanted, progress) and not await self._has_standby(name):
                                raise InvalidInput(
                                    f"{name!r} has no documents; delete it, and index with the new model"
                                )
            return wanted.model
        finally:
            self._running.discard(name)

    async def _has_standby(self, name: str) -> bool:
        return await asyncio.to_thread(self._store.binding, name + STANDBY) is not None

    async def _bindings(self, request: gateway_pb2.ReindexRequest) -> tuple[Binding, Binding]:
        name = request.collection
        live, standby = [await asyncio.to_thread(self._store.binding, one) for one in (name, name + STANDBY)]
        if live is None:
            raise no_collection(name)
        if not live.fingerprint:
            raise InvalidInput(f"{name!r} holds your own vectors, and no files to embed again; send new vectors")
        if not (request.model or request.HasField("layout") or standby):
            raise InvalidInput(f"{name!r} has no standby to go on with; name a model or a layout")
        known = [one for one in (standby, live) if one and request.model in ("", one.model, one.fingerprint)]
        wanted = known[0] if known else binding_of(await self._fleet.choose(request.model)).laid_out(live.layout)
        wanted = wanted.laid_out(request.layout)
        if standby and not (standby.takes(wanted) or live.takes(wanted)):
            raise Conflict(f"the standby of {name!r} holds {standby}; delete collection {name}{STANDBY} first")
        return live, wanted

    async def _catch_up(self, name: str, binding: Binding, progress: Progress) -> int:
        """One pass over what the standby lacks. Returns how many documents that was."""
        after, count, failures, turns = "", 0, list[PagelensError](), asyncio.Semaphore(_AT_ONCE)

        async def copy(document: str) -> None:
            async with turns:
                try:
                    await self._copy(name, document, binding, progress)
                except InvalidInput as error:  # the others go on
                    failures.append(InvalidInput(f"{document}: {error}", error.reason))

        while lacking := await asyncio.to_thread(self._store.lacking_in_standby, name, after, _LISTED):
            async with all_or_first_error() as tasks:
                for document in lacking:
                    tasks.create_task(copy(document))
            after, count = lacking[-1], count + len(lacking)
        if failures:
            raise InvalidInput(
                f"{len(failures)} could not be reindexed, the first being {failures[0]}", failures[0].reason
            )
        return count

    async def _copy(self, name: str, document: str, binding: Binding, progress: Progress) -> None:
        version = None
        try:
            stored, original = await asyncio.to_thread(self._store.get, name, document, EVERYTHING)
            assert original
            target = gateway_pb2.Target(
                collection=name + STANDBY, document=document, if_version=(version := stored.version)
            )
            pool = await pool_for(self._fleet, name, binding)
            async with (
                entered(self._store.holding(original)),
                drafting(self._store, target, binding, EVERYTHING) as draft,
            ):
                source = Source(original.copy, original.format, stored.pages)
                await self._ingest.pipeline.fill(draft, source, pool, original.ocr, progress)
                await asyncio.to_thread(draft.commit, original)
        except PagelensError:
            # A document that changed or went meanwhile fails in many ways, none of them a fault.
            with suppress(NotFound):
                if (await asyncio.to_thread(self._store.get, name, document, EVERYTHING))[0].version == version:
                    raise
