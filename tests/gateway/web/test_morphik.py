import base64
import json
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest

from tests.gateway.web.sites import start_site
from tests.support.pod import image_embedding, text_embedding
from tests.support.processes import free_address, wait_until
from tests.support.samples import encoded, noise


def post(site, kind, inputs, path="/embeddings"):
    return site.request("POST", path, json.dumps({"input_type": kind, "inputs": inputs}), "any-key")


def embed(site, kind, inputs, path="/embeddings"):
    """Read as Morphik reads it, with pickles off."""
    reply = post(site, kind, inputs, path)
    assert reply.status == 200, reply.body
    arrays = np.load(BytesIO(reply.body))
    assert (int(arrays["count"]), str(arrays["input_type"])) == (len(inputs), kind)
    found = [arrays[f"emb_{index}"] for index in range(len(inputs))]
    assert all(one.dtype == np.float32 for one in found)
    return found


def pngs(seeds):
    return [base64.b64encode(encoded(noise(seed))).decode() for seed in seeds]


def metric(site, start):
    lines = site.request("GET", "/metrics").body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(start))


def test_texts_keep_their_places_and_only_short_ones_take_the_query_lane(site):
    def lanes():
        return [metric(site, f'pagelens_embedded_inputs_total{{lane="{lane}"') for lane in ("query", "page")]

    before, texts = lanes(), ["a question", "chunk one " * 600, "another question", "chunk two " * 600, "three " * 1000]
    for text, vectors in zip(texts, embed(site, "text", texts), strict=True):
        assert np.array_equal(vectors, text_embedding(text).vectors)
    assert np.subtract(lanes(), before).tolist() == [2, 3] and embed(site, "text", []) == []


def test_requests_wait_for_a_pod_and_for_room(servers):
    site = start_site(servers, [address := free_address()], "--queue-inputs=16", "--model=simulated")
    batches = [range(first, first + 16) for first in range(0, 96, 16)]
    with ThreadPoolExecutor(len(batches)) as threads:
        replies = threads.map(lambda seeds: embed(site, "image", pngs(seeds)), batches)
        wait_until(lambda: metric(site, "pagelens_backlog_inputs"))
        servers.pod("--page-ms=2", address=address)
        for seeds, found in zip(batches, replies, strict=True):
            assert np.array_equal(found, [image_embedding(noise(seed)).vectors for seed in seeds])


@pytest.mark.parametrize(
    ("kind", "inputs", "status", "cause"),
    [
        ("image", [*pngs([0]), "bm8gaW1hZ2U=", *pngs([1])], 400, "input 1: the image is damaged"),
        ("image", ["data:image/png;base64,AAAA"], 400, "not base64"),
        ("text", ["words", 5], 400, "inputs[1].text must be a JSON string"),
        ("audio", [], 400, "input_type"),
        ("text", ["a"] * 1025, 413, "1,024"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_one_bad_input_fails_the_whole_request(site, kind, inputs, status, cause):
    reply = post(site, kind, inputs, "/models/visual/embeddings")
    assert reply.status == status and cause in reply.json["error"]["message"]
