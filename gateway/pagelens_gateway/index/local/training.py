"""Keeping a collection's shortlist true to its pages. Until a page has a record, every search scans it."""

import logging
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from pagelens_gateway.index.encoding import Integers, Pages, stride
from pagelens_gateway.index.local.catalog import Row
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.shortlist_files import MISFIT, Shortlist
from pagelens_gateway.index.local.table import PageTable, Snapshot

log = logging.getLogger("pagelens.index")

# Below this many vectors, scanning them all takes about as long as a shortlist would.
LEAST_VECTORS = 500_000
_STEP_ROWS = 2**16
# Centroids are trained again when this many times as many pages have come, or when this share of them do not fit.
_GROWTH, _DRIFT = 4, 0.025


def maintain(files: Files, collection: Row, thorough: bool, doubted: bool) -> Iterator[None]:
    """`thorough` codes even a few new pages. `doubted` is the audit's word that searches miss hits."""
    table = files.table(collection["id"])
    if table is None or not (thorough or doubted or table.new_rows >= max(_STEP_ROWS, collection["vectors"] / 1000)):
        return
    with files.catalog.write_lock, files.catalog.reading() as db:  # the bounds must cover the snapshot's pages
        table.new_rows, snapshot = 0, table.snapshot()
        current = db.row("SELECT * FROM collections WHERE id = ?", collection["id"])
    if current is None or not len(snapshot.ids):
        return
    pages, uncoded, shortlist = snapshot.pages(current), np.flatnonzero(snapshot.records == 0), snapshot.shortlist
    if shortlist:
        growth = (shortlist.coded_pages + len(uncoded)) / shortlist.trained_pages
        if growth < (1.01 if doubted else _GROWTH):
            misfits = int((snapshot.records == MISFIT).sum())
            for some in _steps(pages, uncoded):
                coded = shortlist.codebook.code(pages[some])
                with files.catalog.write_lock:
                    ids, records = shortlist.append(snapshot.ids[some], *coded)
                    table.set_records(ids, records)
                misfits += int((records == MISFIT).sum())
                yield
            yield from shortlist.invert()
            if misfits <= max(16, _DRIFT * len(pages)) or growth == 1:
                return
    yield from _train(files, current, table, snapshot)


def _train(files: Files, collection: Row, table: PageTable, snapshot: Snapshot) -> Iterator[None]:
    from pagelens_gateway.index.codebook import train

    pages, fits = snapshot.pages(collection), []
    codebook = yield from train(pages, stride(collection["width"]))
    shortlist = Shortlist.create(files.shortlists, collection["id"], codebook, len(pages))
    for some in _steps(pages, np.arange(len(pages))):
        coded = codebook.code(pages[some])
        shortlist.append(snapshot.ids[some], *coded)
        fits.append(coded[2])
        yield from shortlist.invert()  # while its records are still in memory
        yield
    shortlist.least_fit = _least_fit(np.concatenate(fits))
    with files.catalog.write_lock:
        if files.tables.get(collection["id"]) is table:  # it has not been deleted meanwhile
            shortlist.save(collection["id"])
            table.use(shortlist)
            log.info("trained the shortlist of %s on %d pages", collection["name"], len(pages))
        else:
            shortlist.path.unlink(missing_ok=True)


def _least_fit(fits: Any) -> float:
    """Well below the usual, and low enough that few of these pages are always scanned."""
    lowest, lower, middle = np.quantile(fits, [0.005, 0.25, 0.5])
    return float(min(lowest, middle - max(0.1, 4 * (middle - lower))))


def _steps(pages: Pages, positions: Integers) -> Iterator[Integers]:
    ends = np.flatnonzero(np.diff(pages.rows[positions].cumsum() // _STEP_ROWS)) + 1
    return (positions[start:end] for start, end in pairwise([0, *ends, len(positions)]) if end > start)
