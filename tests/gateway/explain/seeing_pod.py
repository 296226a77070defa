"""A simulated visual pod that can see one thing: a patch cell with red ink in it means the word "red"."""

import os
import sys
from dataclasses import replace

import numpy as np
import uvloop

from tests.support.pod import GRID, Pod, SimulatedModel, text_embedding


def red_pixels(image):
    pixels = np.asarray(image.convert("RGB")).astype(int)
    return (pixels[..., 0] > 200) & (pixels[..., 1] < 90) & (pixels[..., 2] < 90)


class SeeingModel(SimulatedModel):
    def prepare(self, content, query):
        prepared = super().prepare(content, query)
        if not isinstance(content, str):
            ys, xs = np.nonzero(red_pixels(content))
            vectors = prepared.embedding.vectors.copy()
            cells = ys * GRID[0] // content.height * GRID[1] + xs * GRID[1] // content.width
            vectors[cells] = text_embedding("red").vectors[0]
            prepared.embedding = replace(prepared.embedding, vectors=vectors)
        return prepared


async def _serve(address):
    pod = Pod(SeeingModel("visual"))
    pod.embedder.server.stop_on_signals()
    await pod.start(address)
    await pod.serving


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[-1]))
    os._exit(0)
