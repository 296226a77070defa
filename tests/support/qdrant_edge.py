"""Qdrant's gRPC messages, translated for Qdrant Edge: see `qdrant`."""

import shutil
import uuid
from pathlib import Path

import qdrant_edge as e
from qdrant_client import grpc as q
from qdrant_client.conversions.conversion import grpc_to_payload, payload_to_grpc

from pagelens_proto.cores import usable_cores


def _condition(message):
    kind = message.WhichOneof("condition_one_of")
    inner = getattr(message, kind)
    if kind == "filter":
        return _filter(inner)
    if kind == "has_id":
        return e.HasIdCondition({one.uuid for one in inner.has_id})
    if kind == "is_empty":
        return e.IsEmptyCondition(inner.key)
    if kind == "nested":
        return e.NestedCondition(inner.key, _filter(inner.filter))
    if inner.HasField("range"):
        return e.FieldCondition(inner.key, range=e.RangeFloat(**{f.name: v for f, v in inner.range.ListFields()}))
    match = inner.match
    return e.FieldCondition(
        inner.key, e.MatchPrefix(match.prefix) if match.HasField("prefix") else e.MatchAny(list(match.keywords.strings))
    )


def _filter(message):
    return e.Filter(**{field.name: [_condition(one) for one in some] for field, some in message.ListFields()})


def _vector(message):
    if message.HasField("sparse"):
        return e.SparseVector(list(message.sparse.indices), list(message.sparse.values))
    return [list(row.data) for row in message.multi_dense.vectors]


def _selected(request):
    fields = list(request.with_payload.include.fields)
    return {
        "with_payload": e.PayloadSelector.Include(fields) if fields else request.with_payload.enable,
        "with_vector": list(request.with_vectors.include.names) or False,
    }


def _id(point):
    return {"uuid": str(uuid.UUID(str(point)))}


def _record(found):
    dense = {
        name: {"multi_dense": {"vectors": [{"data": row} for row in rows]}}
        for name, rows in (found.vector or {}).items()
    }
    payload = payload_to_grpc(found.payload or {})
    return q.RetrievedPoint(id=_id(found.id), payload=payload, vectors={"vectors": {"vectors": dense}})


def _memory(message):
    return getattr(e.Memory, q.Memory.Name(message.memory), None)


class Edge:
    def __init__(self, folder):
        self._folder, self.shards = Path(folder), {}

    def exists(self, name):
        return name in self.shards

    def create(self, request):
        dense = {
            name: e.EdgeVectorParams(
                one.size,
                getattr(e.Distance, q.Distance.Name(one.distance)),
                multivector_config=e.MultiVectorConfig(e.MultiVectorComparator.MaxSim),
                datatype=getattr(e.VectorStorageDatatype, q.Datatype.Name(one.datatype)),
                hnsw_config=e.HnswIndexConfig(one.hnsw_config.m, 100, 10_000),
                memory=_memory(one),
            )
            for name, one in request.vectors_config.params_map.map.items()
        }
        sparse = {
            name: e.EdgeSparseVectorParams(one.index.full_scan_threshold, memory=_memory(one.index))
            for name, one in request.sparse_vectors_config.map.items()
        }
        if not dense:  # the server takes a collection with no vectors, and Edge does not
            sparse = {"unused": e.EdgeSparseVectorParams()}
        # Segments are searched in parallel, so there is at least one for each core.
        optimizers = e.EdgeOptimizersConfig(default_segment_number=usable_cores(), max_segment_size=2**18)
        (path := self._folder / request.collection_name).mkdir(parents=True)
        config = e.EdgeConfig(dense, sparse, optimizers=optimizers, wal_enabled=False)
        self.shards[request.collection_name] = e.EdgeShard.create(str(path), config)

    def drop(self, name):
        self.shards.pop(name).close()
        shutil.rmtree(self._folder / name)

    def close(self):
        for name in list(self.shards):
            self.drop(name)

    def optimize(self, name):
        self.shards[name].optimize()

    def CreateFieldIndex(self, request):
        kind = request.field_index_params.WhichOneof("index_params")
        given = getattr(request.field_index_params, kind)
        schema = {
            "keyword_index_params": lambda: e.KeywordIndexParams(prefix=given.HasField("prefix")),
            "integer_index_params": lambda: e.IntegerIndexParams(given.lookup, given.range),
            "float_index_params": e.FloatIndexParams,
            "text_index_params": lambda: e.TextIndexParams(e.TokenizerType.Word, scoring=given.HasField("scoring")),
        }[kind]()
        self._update(request, e.UpdateOperation.create_field_index(request.field_name, schema))

    def Upsert(self, request):
        points = [
            e.Point(
                point.id.uuid,
                {name: _vector(one) for name, one in point.vectors.vectors.vectors.items()},
                grpc_to_payload(point.payload),
            )
            for point in request.points
        ]
        condition = _filter(request.update_filter) if request.HasField("update_filter") else None
        self._update(request, e.UpdateOperation.upsert_points(points, condition))

    def SetPayload(self, request):
        where, payload = _filter(request.points_selector.filter), grpc_to_payload(request.payload)
        self._update(request, e.UpdateOperation.set_payload_by_filter(where, payload))

    def Delete(self, request):
        self._update(request, e.UpdateOperation.delete_points_by_filter(_filter(request.points.filter)))

    def Get(self, request):
        found = self.shards[request.collection_name].retrieve([one.uuid for one in request.ids], **_selected(request))
        return q.GetResponse(result=map(_record, found))

    def Scroll(self, request):
        asked = e.ScrollRequest(
            request.offset.uuid or None, request.limit, _filter(request.filter), **_selected(request)
        )
        found, more = self.shards[request.collection_name].scroll(asked)
        return q.ScrollResponse(result=map(_record, found), next_page_offset=more and _id(more))

    def Count(self, request):
        count = self.shards[request.collection_name].count(e.CountRequest(filter=_filter(request.filter), exact=True))
        return q.CountResponse(result={"count": count})

    def Query(self, request):
        if request.query.HasField("text"):
            query = e.TextQuery(request.using, request.query.text.query)
        else:
            query = e.Query.Nearest(_vector(request.query.nearest), request.using)
        where = _filter(request.filter) if request.filter.ListFields() else None
        found = self.shards[request.collection_name].query(e.QueryRequest(request.limit, query=query, filter=where))
        return q.QueryResponse(result=[{"id": _id(one.id), "score": one.score} for one in found])

    def _update(self, request, operation):
        self.shards[request.collection_name].update(operation)
