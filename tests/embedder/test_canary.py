"""The canary against small models with one known fault each."""

import subprocess
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from pagelens_embedder import canary
from pagelens_proto.errors import SetupError
from pagelens_proto.v1 import common_pb2
from pagelens_proto.vectors import Embedding

WIDTH = 256


class Hashing:
    """A vector for each word, or for each band of an image. `fault` may rewrite a batch's vectors."""

    def __init__(self, max_pixels=0, fault=lambda batch: batch):
        self.info = common_pb2.Model(name="hashing", device="cpu", width=WIDTH, max_pixels=max_pixels)
        self.fault, self.pages = fault, []

    def prepare(self, content, query):
        self.pages += [] if query else [content]
        if isinstance(content, str):
            parts = [word.strip("?.,").encode() for word in content.lower().split()]
        else:
            parts = [band.tobytes() for band in np.array_split(np.asarray(content), 8)]
        signs = [np.random.default_rng(zlib.crc32(part)).choice([-1, 1], WIDTH) for part in parts]
        return SimpleNamespace(vectors=np.array(signs, np.float32) / WIDTH**0.5, tokens=len(parts))

    def embed(self, batch):
        vectors = self.fault([one.vectors for one in batch])
        return [Embedding(one, np.zeros((len(one), 2), np.int32)) for one in vectors]


@pytest.mark.parametrize("max_pixels", [0, 602_112])
def test_a_sound_model_passes_on_the_kind_of_page_that_it_reads(max_pixels):
    canary.prove(model := Hashing(max_pixels))
    assert {isinstance(page, str) for page in model.pages} == {max_pixels == 0}


@pytest.mark.parametrize("max_pixels", [0, 602_112])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda batch: [one * np.nan for one in batch], "not finite"),
        (lambda batch: [one * 1.1 for one in batch], "unit length"),
        (lambda batch: [np.pad(one, ((len(batch) - 1, 0), (0, 0))) for one in batch], "unit length"),
        (lambda batch: [np.full_like(one, WIDTH**-0.5) for one in batch], "different pages get the same"),
        (lambda batch: [np.roll(one, index, axis=1) for index, one in enumerate(batch)], "batch-mates"),
        (lambda batch: batch[::-1], "batch-mates"),
        (lambda batch: batch[:1], "4 inputs gave 1 results"),
        (lambda batch: [one[:, :64] * 2 for one in batch], "width 64"),
        (lambda batch: batch[9], "IndexError"),
    ],
    ids=["NaN", "not unit", "padding rows", "blind", "depends on place", "reordered", "lost", "narrow", "raises"],
)
def test_a_fault_stops_the_model(max_pixels, fault, message):
    with pytest.raises(SetupError, match=f"hashing failed .*{message}"):
        canary.prove(Hashing(max_pixels, fault))


def test_rank_tells_a_model_that_reads_from_one_that_ties():
    queries = [query for query, _, _ in canary.SAMPLES]
    assert canary.rank(Hashing()) == [(query, True) for query in queries]
    blind = Hashing(fault=lambda batch: [np.full_like(one, WIDTH**-0.5) for one in batch])
    assert canary.rank(blind) == [(query, False) for query in queries]


def test_the_print_stays_on_its_page():
    for _, title, text in canary.SAMPLES:
        ink = np.asarray(canary.render(title, text).convert("L")) < 128
        assert ink.any() and not ink[:, -5:].any() and not ink[-5:].any()


def test_the_canary_does_not_import_torch():
    script = "import sys, pagelens_embedder.canary; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
