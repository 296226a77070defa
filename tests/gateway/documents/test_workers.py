import asyncio
import os
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from PIL import Image

from pagelens_gateway.documents.pages import Source
from pagelens_gateway.documents.turns import Turns
from pagelens_gateway.documents.workers import Workers
from pagelens_proto.errors import InvalidInput, StorageError, Unavailable
from tests.gateway.documents.files import OCR, TEXT, VISUAL, drawn
from tests.support.fleets import until
from tests.support.samples import encoded, pdf

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's memory limit or its /proc")


def slow_pages(count, layers):
    """A few kilobytes that take PDFium long to draw: a translucent sheet, laid over itself many times."""

    def draw(canvas):
        canvas.setFillAlpha(0.01)
        for _ in range(layers):
            canvas.circle(300, 400, 600, stroke=0, fill=1)

    return drawn(*[draw] * count)


@pytest.fixture(scope="module")
def endless():
    return slow_pages(1, 10_000)


async def started(workers, read):
    """The process of a pool's first worker."""
    before = set(psutil.Process().children())
    await read(b"warm", "a.txt", using=workers)
    (process,) = set(psutil.Process().children()) - before
    return process


def has_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def test_a_crash_fails_only_its_own_file(read, spool, endless):
    with closing(Workers(1)) as workers:
        process = await started(workers, read)
        doomed = asyncio.create_task(workers.read(Source(spool(endless), "pdf", 1), range(1, 2), VISUAL))
        await until(lambda: any("spool" in file.path for file in process.open_files()))
        others = asyncio.gather(*(read(pdf(f"file {number}"), using=workers) for number in range(15)))
        process.send_signal(signal.SIGSEGV)
        with pytest.raises(InvalidInput, match="crashed its decoder"):
            await doomed
        assert [page.text for (page,) in await others] == [f"file {number}" for number in range(15)]


async def test_the_time_limit_is_for_a_page_and_not_for_a_file(read, endless):
    with closing(Workers(1, seconds=2)) as workers:
        with pytest.raises(InvalidInput, match="took over") as refusal:
            await read(endless, view=VISUAL, using=workers)
        assert refusal.value.reason == "TOO_LARGE"
        pages = await read(slow_pages(8, 150), view=VISUAL, using=workers)
        assert [page.number for page in pages if page.picture] == list(range(1, 9))


async def test_a_converter_that_hangs_is_ended(read, monkeypatch, tmp_path):
    (program := tmp_path / "soffice").write_text(f'#!/bin/sh\nsleep 600 &\necho $! "$TMPDIR" >{tmp_path}/child\nwait\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with closing(Workers(1, seconds=0.5)) as workers, pytest.raises(InvalidInput, match="took over"):
        await read(b"PK\x03\x04", "a.docx", using=workers)
    child, scratch = (tmp_path / "child").read_text().split()
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(child))
        await until(lambda: has_gone(process))
    assert not Path(scratch).exists()


@on_linux
async def test_a_file_too_large_for_memory_is_refused(read):
    large = encoded(Image.new("1", (12_000, 12_000)))
    with closing(Workers(1, memory_bytes=256 * 2**20)) as workers:
        with pytest.raises(InvalidInput, match=r"more memory.*256 MiB"):
            await read(large, "map.png", VISUAL, using=workers)
        assert [page.text for page in await read(pdf("small"), view=VISUAL, using=workers)] == ["small"]


@on_linux
async def test_a_worker_loads_only_what_its_files_need(read):
    def table(canvas):
        canvas.drawString(80, 690, "Revenue")
        canvas.grid(range(72, 540, 40), range(400, 720, 20))

    with closing(Workers(1)) as workers:
        process = await started(workers, read)
        assert not [region for region in process.memory_maps() if "pdfium" in region.path or "numpy" in region.path]
        pages = await read(drawn(table, lambda canvas: None), view=OCR, using=workers)
        assert [page.text for page in pages] == ["Revenue", ""]
        assert not [region for region in process.memory_maps() if "onnxruntime" in region.path]
        await until(lambda: not any("spool" in file.path for file in process.open_files()))


async def test_a_small_file_overtakes_a_long_one(read, spool):
    with closing(Workers(1)) as workers:
        source = await workers.inspect(spool(slow_pages(40, 150)), "long.pdf", "")
        runs = [asyncio.create_task(workers.read(source, range(at, at + 2), VISUAL)) for at in range(1, 41, 2)]
        await asyncio.sleep(0)
        await read(pdf("memo"), using=workers)
        assert sum(run.done() for run in runs) < 5
    ends = await asyncio.gather(*runs, return_exceptions=True)
    assert isinstance(ends[-1], Unavailable)


def test_new_files_do_not_starve_a_long_one():
    turns, order = Turns(), []
    for page in range(10):
        turns.put("long", page, page)
    for number in range(12):
        turns.put(number, 0, "small")
        file, job = turns.take()
        turns.done(file, 1)
        order.append(job)
    assert [job for job in order if job != "small"][:3] == [0, 1, 2]


async def test_a_missing_copy_is_the_disks_fault(workers, tmp_path):
    with pytest.raises(StorageError, match="check its disk"):
        await workers.read(Source(tmp_path / "gone", "pdf", 1), range(1, 2), TEXT)


GATEWAY = """
import asyncio, pathlib, sys
from pagelens_gateway.documents.pages import Source, View
from pagelens_gateway.documents.workers import Workers

asyncio.run(Workers(1).read(Source(pathlib.Path(sys.argv[1]), "pdf", 1), range(1, 2), View(6_000_000)))
"""


async def test_a_busy_worker_does_not_outlive_a_killed_gateway(spool, endless, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    path = spool(endless)
    with psutil.Popen([sys.executable, "-c", GATEWAY, path], env=os.environ | {"TMPDIR": str(scratch)}) as gateway:
        await until(gateway.children)
        (worker,) = gateway.children()
        await until(lambda: str(path) in [file.path for file in worker.open_files()])
        gateway.kill()
    await until(lambda: has_gone(worker))
    assert not list(scratch.iterdir())
