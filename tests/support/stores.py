"""Short ways to write to and read from a store."""

import hashlib
import secrets
from contextlib import closing

import numpy as np

from pagelens.requests import target as make_target
from pagelens_gateway.index.pages import Page
from pagelens_gateway.index.store import EVERYTHING, Binding, Original, Search, Selection
from pagelens_proto.vectors import Embedding

ALL = Selection("c", EVERYTHING)


def page(number, vectors, text=""):
    if vectors is None:
        return Page(number, None, text)
    origins = np.full((len(vectors), 2), -1, np.int32)
    return Page(number, Embedding(vectors, origins), text, digest=hashlib.sha256(vectors.tobytes()).digest())


def target(name, collection="c", metadata=None, readers=None, if_version=None):
    return make_target(collection, name, metadata, readers, if_version)


def draft(store, name, binding=None, scope=EVERYTHING, **fields):
    return closing(store.put(target(name, **fields), binding or Binding(128), scope))


def put(store, name, pages, content=None, binding=None, texts=None, **fields):
    original = None
    if content:
        (copy := store.spool / secrets.token_hex(8)).write_bytes(content)
        original = Original(hashlib.sha256(content).hexdigest(), len(content), "text", copy)
    width = next(vectors.shape[1] for vectors in pages if vectors is not None)
    with draft(store, name, binding or Binding(width), **fields) as written:
        for number, vectors in enumerate(pages, 1):
            written.add([page(number, vectors, texts[number - 1] if texts else f"{name} page {number}")])
        return written.commit(original)


def find(store, query, k=10, collection="c", scope=EVERYTHING, where=None, documents=(), **fields):
    search = Search(Selection(collection, scope, where, tuple(documents)), k, query, **fields)
    return [(match.document, match.page) for match in store.search(search)]
