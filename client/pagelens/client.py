"""The blocking client. It holds no logic of its own: see `runtime`."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from pagelens.async_client import AsyncClient
from pagelens.runtime import Blocking, run

P = ParamSpec("P")
T = TypeVar("T")


class _BlockingOperations(AsyncClient):
    _runtime = Blocking()


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self._operations, *args, **kwargs))

    return call


class Client:
    """As `AsyncClient`, with the same settings, and calls that block. Threads may share one."""

    def __init__(self, gateway: str | None = None, **settings: Any) -> None:
        self._operations = _BlockingOperations(gateway, **settings)

    close = _blocking(AsyncClient.close)
    index = _blocking(AsyncClient.index)
    file_id = _blocking(AsyncClient.file_id)
    upload = _blocking(AsyncClient.upload)
    put_vectors = _blocking(AsyncClient.put_vectors)
    update = _blocking(AsyncClient.update)
    search = _blocking(AsyncClient.search)
    ask = _blocking(AsyncClient.ask)
    heat_map = _blocking(AsyncClient.heat_map)
    page_image = _blocking(AsyncClient.page_image)
    embed = _blocking(AsyncClient.embed)
    embed_query = _blocking(AsyncClient.embed_query)
    embeddings = _blocking(AsyncClient.embeddings)
    get = _blocking(AsyncClient.get)
    page = _blocking(AsyncClient.page)
    documents = _blocking(AsyncClient.documents)
    delete = _blocking(AsyncClient.delete)
    delete_collection = _blocking(AsyncClient.delete_collection)
    optimize = _blocking(AsyncClient.optimize)
    collections = _blocking(AsyncClient.collections)
    status = _blocking(AsyncClient.status)
    check = _blocking(AsyncClient.check)
    backup = _blocking(AsyncClient.backup)
    reindex = _blocking(AsyncClient.reindex)
    move = _blocking(AsyncClient.move)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
