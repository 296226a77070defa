"""How fast files become pages, through the gateway's own workers.

uv run python benchmarks/page_preparation.py visual FOLDER   against 150 DPI, PNG and base64
uv run python benchmarks/page_preparation.py text FOLDER     with and without OCR
uv run python benchmarks/page_preparation.py long            time and memory against a PDF's length
"""

import argparse
import asyncio
import base64
import shutil
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from io import BytesIO
from multiprocessing import get_context
from pathlib import Path

import psutil
import pypdfium2 as pdfium
from reportlab.pdfgen.canvas import Canvas

from pagelens_gateway.documents.pages import Source, View
from pagelens_gateway.documents.workers import Workers
from pagelens_proto.cores import usable_cores

VISUAL = View(602_112, 28)  # ColQwen2.5's budget of 768 tokens
RUN_PAGES, RUNS = 8, 32  # as ingest reads a file


def runs_of(pages: int) -> list[range]:
    return [range(first, min(first + RUN_PAGES, pages + 1)) for first in range(1, pages + 1, RUN_PAGES)]


async def prepare(workers: Workers, files: Sequence[Path], view: View) -> int:
    """Every page's text, word boxes and pixels, delivered to this process. Returns the number of pages."""
    turns = asyncio.Semaphore(RUNS)

    async def run(source: Source, numbers: range) -> int:
        async with turns:
            return len(await workers.read(source, numbers, view))

    async def file(path: Path) -> int:
        source = await workers.inspect(path, path.name, "")
        return sum(await asyncio.gather(*(run(source, numbers) for numbers in runs_of(source.pages))))

    return sum(await asyncio.gather(*map(file, files)))


def as_base64(path: Path, numbers: range) -> int:
    """The usual way. It extracts no text, and is spared sending its result anywhere."""
    with pdfium.PdfDocument(path) as document:
        for number in numbers:
            document[number - 1].render(150 / 72).to_pil().save(buffer := BytesIO(), "PNG")
            base64.b64encode(buffer.getbuffer())
    return len(numbers)


def time_usual(files: Sequence[Path], cores: int) -> tuple[int, float]:
    jobs = []
    for path in files:
        with pdfium.PdfDocument(path) as document:
            jobs += [(path, numbers) for numbers in runs_of(len(document))]
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        list(pool.map(as_base64, *zip(*jobs[: 2 * cores], strict=True)))
        began = time.perf_counter()
        return sum(pool.map(as_base64, *zip(*jobs, strict=True))), time.perf_counter() - began


async def time_ours(files: Sequence[Path], cores: int, view: View) -> tuple[int, float, float]:
    """Pages, seconds, and the largest worker's peak memory in MiB. As for the baseline, start-up is left out."""
    with closing(Workers(cores)) as workers:
        source = await workers.inspect(files[0], files[0].name, "")
        await asyncio.gather(*(workers.read(source, range(1, 2), view) for _ in range(2 * cores)))
        processes, peak = psutil.Process().children(), 0
        began, work = time.perf_counter(), asyncio.create_task(prepare(workers, files, view))
        while not work.done():
            await asyncio.wait([work], timeout=0.1)
            peak = max(peak, *(process.memory_info().rss for process in processes))
        return work.result(), time.perf_counter() - began, peak / 2**20


def report(what: str, pages: int, seconds: float, peak: float | None = None) -> None:
    memory = f", {peak:.0f} MiB a worker" if peak else ""
    print(f"{what}: {pages:,} pages in {seconds:.1f} s, {pages / seconds:,.1f} pages/s{memory}", flush=True)


def write_long(path: Path, pages: int) -> Path:
    canvas = Canvas(str(path))
    for page in range(pages):
        text = canvas.beginText(60, 780)
        text.textLines([f"Clause {page}.{line} binds the buyer and the seller to the schedule" for line in range(48)])
        canvas.drawText(text)
        canvas.showPage()
    canvas.save()
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["visual", "text", "long"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("examples/docs"), help="of PDFs")
    parser.add_argument("--cores", type=int, default=usable_cores())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # Copies, since inspecting a file may rewrite it.
        files = [Path(shutil.copyfile(path, Path(scratch, path.name))) for path in sorted(options.folder.glob("*.pdf"))]
        if options.what == "visual":
            report("pagelens", *(ours := asyncio.run(time_ours(files, options.cores, VISUAL))))
            report("150 DPI, PNG, base64", *(usual := time_usual(files, options.cores)))
            print(f"{usual[1] / ours[1]:.1f} times faster")
        elif options.what == "text":
            report("text layer", *asyncio.run(time_ours(files, options.cores, View())))
            report("with OCR", *asyncio.run(time_ours(files, options.cores, View(ocr=True))))
        else:
            for pages in (500, 5000):
                file = write_long(Path(scratch, f"{pages}.pdf"), pages)
                for name, view in (("text", View(ocr=True)), ("visual", VISUAL)):
                    report(name, *asyncio.run(time_ours([file], options.cores, view)))


if __name__ == "__main__":
    main()
