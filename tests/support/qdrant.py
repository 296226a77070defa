"""Qdrant's gRPC interface, as far as the store uses it, over qdrant-client's local mode or over Qdrant Edge.

Local mode is the library's model of the server, and ignores indexes. Edge is the server's own engine for one shard.
Neither has replicas, and calls are served one at a time.
"""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import grpc
from qdrant_client import grpc as q
from qdrant_client.conversions.conversion import GrpcToRest, RestToGrpc, grpc_to_payload
from qdrant_client.local.qdrant_local import QdrantLocal

DONE = q.PointsOperationResponse(result={"status": "Completed"})


def _selected(request):
    return {
        "with_payload": GrpcToRest.convert_with_payload_selector(request.with_payload),
        "with_vectors": GrpcToRest.convert_with_vectors_selector(request.with_vectors),
    }


def _filter(request, field="filter"):
    return GrpcToRest.convert_filter(getattr(request, field)) if request.HasField(field) else None


class LocalMode:
    def __init__(self):
        self._client = QdrantLocal(":memory:")  # QdrantClient would walk every float, looking for text to embed

    def exists(self, name):
        return self._client.collection_exists(name)

    def create(self, request):
        sparse = GrpcToRest.convert_sparse_vector_config(request.sparse_vectors_config)
        dense = GrpcToRest.convert_vectors_config(request.vectors_config)
        self._client.create_collection(request.collection_name, dense, sparse_vectors_config=sparse)

    def drop(self, name):
        self._client.delete_collection(name)

    def optimize(self, name):
        pass

    def CreateFieldIndex(self, request):
        with warnings.catch_warnings(action="ignore"):
            schema = GrpcToRest.convert_payload_schema_params(request.field_index_params)
            self._client.create_payload_index(request.collection_name, request.field_name, schema)

    def Upsert(self, request):
        points = [GrpcToRest.convert_point_struct(point) for point in request.points]
        self._client.upsert(request.collection_name, points, update_filter=_filter(request, "update_filter"))

    def SetPayload(self, request):
        points = _filter(request.points_selector)
        self._client.set_payload(request.collection_name, grpc_to_payload(request.payload), points)

    def Delete(self, request):
        self._client.delete(request.collection_name, _filter(request.points))

    def Get(self, request):
        found = self._client.retrieve(request.collection_name, [one.uuid for one in request.ids], **_selected(request))
        return q.GetResponse(result=map(RestToGrpc.convert_retrieved_point, found))

    def Scroll(self, request):
        page = {"limit": request.limit, "offset": request.offset.uuid or None}
        found, more = self._client.scroll(request.collection_name, _filter(request), **page, **_selected(request))
        return q.ScrollResponse(
            result=map(RestToGrpc.convert_retrieved_point, found), next_page_offset=more and {"uuid": str(more)}
        )

    def Count(self, request):
        return q.CountResponse(result={"count": self._client.count(request.collection_name, _filter(request)).count})

    def Query(self, request):
        asked = {"query": GrpcToRest.convert_query(request.query), "using": request.using, "limit": request.limit}
        found = self._client.query_points(request.collection_name, query_filter=_filter(request), **asked)
        return q.QueryResponse(result=[{"id": {"uuid": one.id}, "score": one.score} for one in found.points])


class Server:
    """`before` is a function of a call's method and request, which may raise Refusal or wait."""

    def __init__(self, engine, address="127.0.0.1:0", key=None):
        self.engine, self.key, self.version = engine, key, version("qdrant-client")
        self.address, self.before, self._lock = address, lambda method, request: None, threading.Lock()
        self.start()

    def start(self):
        options = [("grpc.max_receive_message_length", -1), ("grpc.http2.max_ping_strikes", 0)]
        self._server = grpc.server(ThreadPoolExecutor(32), options=options)
        for service, module in (("Points", q.points_service_pb2), ("Collections", q.collections_service_pb2)):
            self._add(module.DESCRIPTOR.services_by_name[service])
        self._add(q.qdrant_pb2.DESCRIPTOR.services_by_name["Qdrant"])
        self.address = f"127.0.0.1:{self._server.add_insecure_port(self.address)}"
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def _add(self, service):
        def handler(method):
            def serve(request, context):
                if self.key and dict(context.invocation_metadata()).get("api-key") != self.key:
                    context.abort(grpc.StatusCode.UNAUTHENTICATED, "Invalid API key or JWT")
                self.before(method.name, request)
                with self._lock:
                    return self._serve(f"{service.name}.{method.name}", request, context)

            parse = getattr(q, method.input_type.name).FromString
            return grpc.unary_unary_rpc_method_handler(serve, parse, lambda reply: reply.SerializeToString())

        methods = {method.name: handler(method) for method in service.methods}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, methods)])

    def _serve(self, method, request, context):
        if method == "Qdrant.HealthCheck":
            return q.HealthCheckReply(version=self.version)
        exists = self.engine.exists(name := request.collection_name)
        match method:
            case "Collections.CollectionExists":
                return q.CollectionExistsResponse(result={"exists": exists})
            case "Collections.Create":
                if exists:
                    context.abort(grpc.StatusCode.ALREADY_EXISTS, f"Collection `{name}` already exists!")
                self.engine.create(request)
                return q.CollectionOperationResponse(result=True)
            case "Collections.Delete":
                if exists:
                    self.engine.drop(name)
                return q.CollectionOperationResponse(result=exists)
        if not exists:
            context.abort(grpc.StatusCode.NOT_FOUND, f"Collection `{name}` doesn't exist!")
        if method == "Collections.Get":
            self.engine.optimize(name)
            return q.GetCollectionInfoResponse(result={"status": "Green"})
        if hasattr(request, "wait"):
            assert request.wait and request.ordering.type == q.WriteOrderingType.Strong
        return getattr(self.engine, method.removeprefix("Points."))(request) or DONE
