"""kill -9 at random moments. PAGELENS_TEST_KILLS sets how many."""

import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import pagelens
from pagelens import Client
from tests.support.fleets import frozen
from tests.support.processes import wait_until


def content(name, version):
    return "\f".join(f"{name} v{version} page{page}" for page in range(1, 2 + version * 7 % 20)).encode()


def test_nothing_acknowledged_is_lost_and_no_document_is_partial(servers):
    rng, versions, kills = random.Random(0), itertools.count(1), int(os.environ.get("PAGELENS_TEST_KILLS", 3))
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

    for kills_left in reversed(range(kills + 1)):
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
            if not kills_left:
                return
            writers, before = [threads.submit(write, lens, name) for name in possible], acknowledged
            wait_until(lambda before=before: acknowledged > before + 4)
            time.sleep(rng.uniform(0, 0.3))
            gateway.stop()
            for writer in writers:
                writer.result()
        gateway.start()


def test_an_interrupted_upload_embeds_only_the_rest(servers, tmp_path):
    """The pages in flight are bounded, so many are done when the last is sent. They are large enough to be staged."""
    pod = servers.pod("--text-only", "--freeze-at=page399")
    gateway = servers.gateway([pod]).ready()
    pod.ready()
    (path := tmp_path / "book.txt").write_text("\f".join(f"page{number}" + " a" * 1200 for number in range(400)))
    with Client(gateway.address, retry=False) as lens, ThreadPoolExecutor() as threads:
        first = threads.submit(lens.index, path)
        wait_until(lambda: frozen(pod), 120)
        gateway.stop()
        pod.send(signal.SIGCONT)
        assert isinstance(first.exception(), pagelens.Unavailable)
    with Client(gateway.start().ready().address) as lens:
        assert lens.collections() == []
        (again,) = lens.index(path).documents
        assert again.pages == 400
        assert again.pages_reused >= 64
        assert [lens.search(f"page{number}", k=1)[0].page for number in (0, 200, 399)] == [1, 201, 400]
