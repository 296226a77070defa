"""Calls to Qdrant over gRPC, and its failures as ours.

Every write waits, which is when Qdrant syncs its log, and goes through the shard's leader, so that replicas apply
writes in one order. One that fails may still have been applied, in whole or in part.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from qdrant_client import grpc as q
from qdrant_client.conversions.conversion import grpc_to_payload, payload_to_grpc

from pagelens_gateway.index.remote.conditions import Condition, all_of
from pagelens_proto.channel import Credentials, clean_key, join_address
from pagelens_proto.errors import SetupError, StorageError, Unavailable

Payload = dict[str, Any]

SECONDS, BRIEF_SECONDS = 60, 5
_LEAST_VERSION = (1, 21)  # for BM25 over a text index, and for matching a prefix
_REST_PORT, _GRPC_PORT = 6333, 6334
_WRITE = {"wait": True, "ordering": {"type": "Strong"}, "timeout": SECONDS}
_SCROLLED = 1000


class Missing(StorageError):
    """Qdrant has no such collection."""


@dataclass(frozen=True)
class Point:
    id: str
    payload: Payload
    vectors: Mapping[str, Any]  # Qdrant's own messages, by name


def _point(found: Any) -> Point:
    return Point(found.id.uuid, grpc_to_payload(found.payload), found.vectors.vectors.vectors)


def _wanted(payload: Sequence[str] | bool, vectors: Sequence[str]) -> Payload:
    return {
        "with_payload": {"enable": payload} if isinstance(payload, bool) else {"include": {"fields": payload}},
        "with_vectors": {"include": {"names": vectors}} if vectors else {"enable": False},
    }


class Qdrant:
    def __init__(self, url: str, key: str | None = None, ca: Path | None = None) -> None:
        """The URL's path is what the names of our collections begin with."""
        parts = urlsplit(url) if re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w-]{0,64}/?)?", url, re.ASCII) else None
        try:
            host, port = (parts.hostname, parts.port or _REST_PORT) if parts else (None, 0)
        except ValueError:
            host = None
        if not (parts and host):
            raise SetupError("--store is not a URL of Qdrant; write it as http://HOST:6333 or https://HOST:6333/NAME")
        self.prefix = parts.path.strip("/") or "pagelens"
        self._address = join_address(host, _GRPC_PORT if port == _REST_PORT else port)
        self._credentials = Credentials(tls=parts.scheme == "https", ca=ca)
        self._metadata = (("api-key", clean_key(key)),) if key else ()
        self._channel = self._credentials.dial(grpc, self._address)
        self._points, self._collections = q.PointsStub(self._channel), q.CollectionsStub(self._channel)

    def __str__(self) -> str:
        return f"Qdrant at {self._address}"

    def close(self) -> None:
        self._channel.close()

    def check_version(self) -> None:
        version = self._call(q.QdrantStub(self._channel).HealthCheck, q.HealthCheckRequest(), BRIEF_SECONDS).version
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _LEAST_VERSION:
            raise SetupError(f"{self} is version {version}; upgrade it to {'.'.join(map(str, _LEAST_VERSION))}")

    def create(self, collection: str, settings: Payload, indexes: Mapping[str, tuple[str, Payload]]) -> None:
        """Safe to repeat, and to race. Shards and replicas are as the server's configuration says."""
        exists = q.CollectionExistsRequest(collection_name=collection)
        if not self._call(self._collections.CollectionExists, exists).result.exists:
            try:
                self._call(self._collections.Create, q.CreateCollection(collection_name=collection, **settings))
            except Unavailable:
                if not self._call(self._collections.CollectionExists, exists).result.exists:
                    raise
        for field, (kind, options) in indexes.items():
            index = {"field_type": f"FieldType{kind.title()}", "field_index_params": {f"{kind}_index_params": options}}
            request = q.CreateFieldIndexCollection(collection_name=collection, field_name=field, **index, **_WRITE)
            self._write(self._points.CreateFieldIndex, request)

    def drop(self, collection: str) -> None:
        self._call(self._collections.Delete, q.DeleteCollection(collection_name=collection))

    def optimizing(self, collection: str) -> bool:
        info = self._call(self._collections.Get, q.GetCollectionInfoRequest(collection_name=collection)).result
        return bool(info.status == q.CollectionStatus.Yellow)

    def upsert(self, collection: str, points: Sequence[Point], only_if: Condition | None = None) -> None:
        """A point that exists and fails `only_if` stays as it is. Qdrant does not say whether one did."""
        condition = {"must": [only_if]} if only_if else None
        request = q.UpsertPoints(collection_name=collection, update_filter=condition, **_WRITE)
        for point in points:
            vectors = {"vectors": {"vectors": point.vectors}}
            request.points.add(id={"uuid": point.id}, payload=payload_to_grpc(point.payload), vectors=vectors)
        self._write(self._points.Upsert, request)

    def set(self, collection: str, payload: Payload, *where: Condition) -> None:
        values, points = payload_to_grpc(payload), all_of(*where)
        request = q.SetPayloadPoints(collection_name=collection, payload=values, points_selector=points, **_WRITE)
        self._write(self._points.SetPayload, request)

    def delete(self, collection: str, *where: Condition) -> None:
        self._write(self._points.Delete, q.DeletePoints(collection_name=collection, points=all_of(*where), **_WRITE))

    def get(
        self,
        collection: str,
        ids: Sequence[str],
        payload: Sequence[str] | bool = True,
        vectors: Sequence[str] = (),
        seconds: int = SECONDS,
    ) -> dict[str, Point]:
        """Those that exist."""
        named = [{"uuid": one} for one in ids]
        request = q.GetPoints(collection_name=collection, ids=named, **_wanted(payload, vectors))
        found = self._call(self._points.Get, request, seconds).result if ids else ()
        return {one.id.uuid: _point(one) for one in found}

    def scroll(
        self,
        collection: str,
        *where: Condition,
        payload: Sequence[str] | bool = True,
        start: str | None = None,
        at_once: int = _SCROLLED,
        seconds: int = SECONDS,
    ) -> Iterator[Point]:
        """By id, from `start` on."""
        request = q.ScrollPoints(collection_name=collection, limit=at_once, **all_of(*where), **_wanted(payload, ()))
        if start:
            request.offset.uuid = start
        while True:
            reply = self._call(self._points.Scroll, request, seconds)
            yield from map(_point, reply.result)
            if not reply.HasField("next_page_offset"):
                return
            request.offset.CopyFrom(reply.next_page_offset)

    def count(self, collection: str, *where: Condition) -> int:
        request = q.CountPoints(collection_name=collection, exact=True, **all_of(*where))
        return int(self._call(self._points.Count, request).result.count)

    def query(self, collection: str, using: str, query: Payload, limit: int, *where: Condition) -> dict[str, float]:
        """Ids and scores, best first."""
        asked = {"using": using, "query": query, "limit": limit, "timeout": SECONDS}
        request = q.QueryPoints(collection_name=collection, **asked, **all_of(*where), **_wanted(False, ()))
        return {one.id.uuid: one.score for one in self._call(self._points.Query, request).result}

    def _write(self, method: Any, request: Any) -> None:
        if (status := self._call(method, request).result.status) != q.UpdateStatus.Completed:
            raise self._failure(f"did not complete a write ({q.UpdateStatus.Name(status)}); try again")

    def _call(self, method: Any, request: Any, seconds: int = SECONDS) -> Any:
        try:
            return method(request, timeout=seconds, metadata=self._metadata)
        except grpc.RpcError as error:
            match error.code():
                case grpc.StatusCode.NOT_FOUND:
                    raise Missing(f"{self} has lost data ({error.details()}); restore its snapshot") from error
                case grpc.StatusCode.UNAUTHENTICATED | grpc.StatusCode.PERMISSION_DENIED:
                    problem = f"refuses the gateway ({error.details()}); check PAGELENS_STORE_API_KEY"
                case grpc.StatusCode.DEADLINE_EXCEEDED:
                    problem = f"did not answer in {seconds} s; check its load"
                case grpc.StatusCode.UNAVAILABLE:
                    problem = f"is unavailable ({self._credentials.explain(error, 'it')})"
                case code:
                    problem = f"failed ({code.name}: {error.details()}); see its log"
            raise self._failure(problem) from error

    def _failure(self, problem: str) -> Unavailable:
        return Unavailable(f"{self} {problem}", "NO_STORE")
