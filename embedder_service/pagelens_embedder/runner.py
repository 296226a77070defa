"""The one thread that owns the model: it loads it, runs batches, and tells a bad input from a dead device."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from PIL import Image

from pagelens_embedder import metrics
from pagelens_embedder.batches import Batches, Waiting
from pagelens_embedder.model import Model, Prepared
from pagelens_proto.errors import InvalidInput, PagelensError
from pagelens_proto.inputs import KNOWN_GOOD_TEXT, lane_name
from pagelens_proto.vectors import Embedding

log = logging.getLogger("pagelens.embedder")

# A batch that takes this long has hung the device.
STUCK_SECONDS = 600


class Runner:
    def __init__(self, load: Callable[[], Model[Any]]) -> None:
        self.loaded: Future[Model[Any]] = Future()
        self.loaded.set_running_or_notify_cancel()
        self._batches = Batches(0)
        self._changed = threading.Condition()
        self._closed = False
        self._dead = False
        self._running_since: float | None = None
        threading.Thread(target=self._main, args=(load,), name="model", daemon=True).start()

    @property
    def alive(self) -> bool:
        since = self._running_since
        return not self._dead and (since is None or time.monotonic() - since < STUCK_SECONDS)

    def submit(self, prepared: Prepared, query: bool) -> Future[Embedding]:
        """Cancelling the future drops the input, unless its batch has begun."""
        waiting = Waiting(prepared, query, time.monotonic())
        with self._changed:
            self._batches.add(waiting)
            self._changed.notify()
        return waiting.result

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _main(self, load: Callable[[], Model[Any]]) -> None:
        try:
            self._model = load()
        except Exception as error:  # noqa: BLE001 - raised again by whoever waits for `loaded`
            self.loaded.set_exception(error)
            return
        self._batches.budget = self._model.info.batch_tokens
        self.loaded.set_result(self._model)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._batches or self._closed)
                if self._closed:
                    return
                batch = self._batches.take()
            if batch:
                self._run_timed(batch)

    def _run_timed(self, batch: list[Waiting]) -> None:
        lane = lane_name(batch[0].query)
        self._running_since = began = time.monotonic()
        self._run(batch)
        self._running_since, seconds = None, time.monotonic() - began
        self._batches.ran(batch[0].query, seconds)
        metrics.BATCH_INPUTS.labels(lane).observe(len(batch))
        metrics.STAGE_SECONDS.labels("model", lane).observe(seconds)
        for waiting in batch:
            metrics.STAGE_SECONDS.labels("wait", lane).observe(began - waiting.since)

    def _run(self, batch: list[Waiting], blamed: bool = False) -> None:
        outcome = self._attempt([waiting.prepared for waiting in batch])
        if isinstance(outcome, list):
            self._dead = False
            metrics.INPUTS.labels(lane_name(batch[0].query)).inc(len(batch))
            for waiting, embedding in zip(batch, outcome, strict=True):
                waiting.result.set_result(embedding)
        elif not self._works():
            self._dead = True
            for waiting in batch:
                waiting.result.set_exception(PagelensError(f"the model fails on good inputs too: {outcome}"))
        elif len(batch) > 1:
            metrics.SPLITS.inc()
            self._run(batch[: len(batch) // 2])
            self._run(batch[len(batch) // 2 :])
        elif not blamed:
            self._run(batch, blamed=True)
        else:
            message = f"the model fails on this input and not on others ({outcome}); leave it out or convert it"
            batch[0].result.set_exception(InvalidInput(message, "POISON_INPUT"))

    def _works(self) -> bool:
        """On a full page too: a card that is short of memory, or whose vision kernels fail, still embeds a query."""
        side = math.isqrt(self._model.info.max_pixels)
        good: list[str | Image.Image] = [KNOWN_GOOD_TEXT]
        if side:
            good.append(Image.new("RGB", (side, side), "white"))
        return all(isinstance(self._attempt([self._model.prepare(one, True)]), list) for one in good)

    def _attempt(self, batch: Sequence[Prepared]) -> list[Embedding] | str:
        """The embeddings, or what went wrong. Not the exception, whose frames would pin the device's memory."""
        try:
            embeddings = self._model.embed(batch)
            if len(embeddings) != len(batch) or not all(np.isfinite(one.vectors).all() for one in embeddings):
                raise ValueError("vectors are missing or not finite")
        except Exception as error:
            log.warning("a batch of %d failed", len(batch), exc_info=True)
            return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        return embeddings
