"""A simulated pod: the real embedder server around a model that only sleeps. Run it with `python -m tests.support.pod`.

Its vectors are a function of the input alone, so a result that is lost, repeated or misplaced shows. Texts that share
words match. An image gets as many vectors as ColQwen2.5 gives a Letter page.
"""

import argparse
import asyncio
import os
import random
import re
import signal
import time
import zlib
from dataclasses import dataclass

import numpy as np
import uvloop

from pagelens_embedder.server import Embedder
from pagelens_proto.errors import InvalidInput
from pagelens_proto.inputs import KNOWN_GOOD_TEXT
from pagelens_proto.serving.insight import observed
from pagelens_proto.serving.server import Listener
from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding

WIDTH, GRID = 128, (31, 24)
_TABLE = np.random.default_rng(0).standard_normal((16384, WIDTH), dtype=np.float32)
_TABLE /= np.linalg.norm(_TABLE, axis=1, keepdims=True)
_CELLS = np.indices(GRID, np.int32).reshape(2, -1).T.copy()


def text_embedding(text):
    words = list(re.finditer(r"\w+", text)) or [re.search(r"\S", text)]
    rows = [zlib.crc32(word[0].lower().encode()) % len(_TABLE) for word in words]
    return Embedding(_TABLE[rows], np.array([word.span() for word in words], np.int32))


def image_embedding(image):
    key = zlib.crc32(image.crop((0, 0, min(image.width, 256), min(image.height, 128))).tobytes())
    first = key % (len(_TABLE) - len(_CELLS))
    grid = common_pb2.Grid(rows=GRID[0], columns=GRID[1], extent_x=1, extent_y=1)
    return Embedding(_TABLE[first : first + len(_CELLS)], _CELLS, grid)


@dataclass
class Prepared:
    text: str
    query: bool
    tokens: int
    embedding: Embedding


class SimulatedModel:
    def __init__(self, name="simulated", page_seconds=0.0, query_seconds=0.0, visual=True, batch_tokens=8 * 768):
        self.info = common_pb2.Model(
            name=name,
            fingerprint=f"{zlib.crc32(name.encode()):08x}",
            width=WIDTH,
            max_pixels=602_112 * visual,
            pixel_multiple=28 * visual,
            device="cpu",
            runtime="simulated",
            batch_tokens=batch_tokens,
        )
        self.page_seconds, self.query_seconds = page_seconds, query_seconds
        self.before_batch = lambda batch: None
        self.batches = []  # the texts of each; "" for an image

    @property
    def seen(self):
        return [text for batch in self.batches for text in batch if text != KNOWN_GOOD_TEXT]

    def prepare(self, content, query):
        if isinstance(content, str):
            return Prepared(content, query, max(32, len(content) // 4), text_embedding(content))
        if not self.info.max_pixels:
            raise InvalidInput("this model reads only text; use a visual model", "UNSUPPORTED")
        return Prepared("", query, 768, image_embedding(content))

    def embed(self, batch):
        self.before_batch(batch)
        if any(one.text == "crash the pod" for one in batch):
            os._exit(1)
        time.sleep(self.query_seconds if batch[0].query else self.page_seconds * len(batch))
        self.batches.append([one.text for one in batch])
        return [one.embedding for one in batch]

    def device_load(self):
        return None


def _set_vectors(reply, change):
    message = reply.results[-1].embedding.vectors
    changed = change(np.frombuffer(message.data, np.float32).reshape(message.rows, -1).copy())
    message.data, (message.rows, message.width) = changed.tobytes(), changed.shape


def _reorder(reply):
    """Each result keeps its id, so only their order is wrong. A lone one gets another's id."""
    reply.results.reverse()
    reply.results[0].id += len(reply.results) == 1


def _one_bad_row(value):
    return lambda reply: _set_vectors(reply, lambda rows: np.vstack([rows[1:], np.full((1, WIDTH), value, np.float32)]))


MALFORMED = {
    "an item missing": lambda reply: reply.results.pop(0),
    "out of order": _reorder,
    "NaN": _one_bad_row(np.nan),
    "a row of zeros": _one_bad_row(0),
    "no rows": lambda reply: _set_vectors(reply, lambda rows: rows[:0]),
    "the wrong width": lambda reply: _set_vectors(reply, lambda rows: rows[:, :64]),
    "another model": lambda reply: setattr(reply, "fingerprint", "other"),
}


class Pod:
    """`before` (a coroutine function of the request) and `after` (a function of the reply) inject faults."""

    def __init__(self, model, queue_inputs=1024, watched=True):
        self.model, self.before, self.after = model, None, None
        self.embedder = Embedder(lambda: model, 1, queue_inputs)
        self.queued = []  # the future of each input that has been prepared and handed to the model's thread
        runner = self.embedder._runner
        embed, submit = self.embedder.service.Embed, runner.submit

        def noting(*arguments):
            self.queued.append(future := submit(*arguments))
            return future

        async def faulty(request):
            if self.before:
                await self.before(request)
            reply = await embed(request)
            if self.after:
                self.after(reply)
            return reply

        self.embedder.service.Embed = faulty
        if watched:
            runner.submit = noting

    async def start(self, address="127.0.0.1:0", drain_seconds=10, **access):
        self.address = await self.embedder.start(Listener(address, **access))
        self.serving = asyncio.create_task(self.embedder.serve(drain_seconds))
        return self

    async def stop(self):
        self.embedder.server.stopping.set()
        await self.serving


async def _serve(arguments):
    model = SimulatedModel(arguments.name, arguments.page_ms / 1000, arguments.query_ms / 1000, not arguments.text_only)
    pod, rng = Pod(model, watched=False), random.Random(0)

    def toggle_malformed_replies():
        pod.after = None if pod.after else lambda reply: rng.choice(list(MALFORMED.values()))(reply)

    def freeze_once(batch):
        if any(arguments.freeze_at in one.text for one in batch):
            model.before_batch = lambda batch: None
            signal.raise_signal(signal.SIGSTOP)

    if arguments.freeze_at:
        model.before_batch = freeze_once
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, toggle_malformed_replies)
    pod.embedder.server.stop_on_signals()
    await pod.start(arguments.listen)
    await pod.serving


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--listen", required=True)
    parser.add_argument("--name", default="simulated")
    parser.add_argument("--page-ms", type=float, default=0)
    parser.add_argument("--query-ms", type=float, default=0)
    parser.add_argument("--text-only", action="store_true")
    parser.add_argument("--freeze-at", metavar="TEXT", help="stop at the first input that holds this, until SIGCONT")
    parser.add_argument("--otlp")
    arguments = parser.parse_args()
    with observed("embedder", "info", None, arguments.otlp):
        uvloop.run(_serve(arguments))
    os._exit(0)
