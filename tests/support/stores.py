"""Short ways to write to and read from a store."""

import hashlib
import secrets
from contextlib import closing

import numpy as np

from pagelens_gateway.index.store import Binding, Original, Page, Search
from pagelens_proto.metadata import pack_metadata
from pagelens_proto.v1.gateway_pb2 import Target
from pagelens_proto.vectors import Embedding


def page(number, vectors, text=""):
    if vectors is None:
        return Page(number, None, text)
    return Page(number, Embedding(vectors, np.full((len(vectors), 2), -1, np.int32)), text)


def target(name, collection="c", metadata=None, **more):
    packed = None if metadata is None else pack_metadata(metadata)
    return Target(collection=collection, document=name, metadata=packed, **more)


def put(store, name, pages, content=None, **fields):
    original = None
    if content:
        (copy := store.spool / secrets.token_hex(8)).write_bytes(content)
        original = Original(hashlib.sha256(content).hexdigest(), len(content), "text", copy)
    width = next(vectors.shape[1] for vectors in pages if vectors is not None)
    with closing(store.put(target(name, **fields), Binding(width))) as draft:
        for number, vectors in enumerate(pages, 1):
            draft.add([page(number, vectors, f"{name} page {number}")])
        return draft.commit(original)


def find(store, query, k=10, collection="c", **fields):
    return [(match.document, match.page) for match in store.search(Search(collection, query, k, **fields))]
