"""kill -9 at random moments. PAGELENS_TEST_KILLS sets how many."""

import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import pagelens
from pagelens import Client
from tests.support.processes import wait_until


def content(name, version):
    return "\f".join(f"{name} v{version} page{page}" for page in range(1, 2 + version * 7 % 20)).encode()


def test_nothing_acknowledged_is_lost_and_no_document_is_partial(servers):
    rng, versions, kills = random.Random(0), itertools.count(1), int(os.environ.get("PAGELENS_TEST_KILLS", 5))
    gateway = servers.gateway([servers.pod("--text-only").ready()])
    possible = {name: {None} for name in "abcd"}  # versions; None is deleted
    acknowledged = 0

    def write(lens, name):
        nonlocal acknowledged
        with pytest.raises(pagelens.Unavailable):
            while True:
                possible[name].add(version := None if rng.random() < 0.2 else next(versions))
                lens.upload(name, content(name, version), metadata={"v": version}) if version else lens.delete(name)
                possible[name] = {version}
                acknowledged += 1

    for _ in range(kills + 1):
        with Client(gateway.ready().address, retry=False) as lens, ThreadPoolExecutor() as threads:
            assert lens.check().damage == []
            stored = {one.document: one for one in lens.documents()} if lens.collections() else {}
            for name in possible:
                version = stored[name].metadata["v"] if name in stored else None
                assert version in possible[name]
                possible[name] = {version}
                if version:
                    hits = sorted(lens.search(name, mode="maxsim", documents=[name], k=99), key=lambda hit: hit.page)
                    assert "\f".join(hit.snippet for hit in hits).encode() == content(name, version)
            writers, before = [threads.submit(write, lens, name) for name in possible], acknowledged
            wait_until(lambda before=before: acknowledged > before + 4)
            time.sleep(rng.uniform(0, 0.3))
            gateway.stop()
            for writer in writers:
                writer.result()
        gateway.start()


def test_an_interrupted_upload_embeds_only_the_rest(servers):
    gateway = servers.gateway([servers.pod("--page-ms=20", "--text-only").ready()]).ready()
    book, seen = "\f".join(f"page{number}" for number in range(400)).encode(), []
    with Client(gateway.address, retry=False) as lens, ThreadPoolExecutor() as threads:
        (path := gateway.data.parent / f"{gateway.data.name}.txt").write_bytes(book)
        servers.callback(path.unlink)
        first = threads.submit(lens.index, path, progress=seen.append)
        wait_until(lambda: seen and seen[-1].pages_done >= 320)
        gateway.stop()
        assert isinstance(first.exception(), pagelens.Unavailable)
    with Client(gateway.start().ready().address) as lens:
        assert lens.collections() == []
        (again,) = lens.index(path).documents
        assert again.pages == 400
        assert again.pages_reused >= 64
        assert [lens.search(f"page{number}", k=1)[0].page for number in (0, 200, 399)] == [1, 201, 400]
