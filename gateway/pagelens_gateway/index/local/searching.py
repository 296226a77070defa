"""One search of the local store, against one commit."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pagelens_gateway.index import fusion, rules, scoring, shortlist
from pagelens_gateway.index.encoding import Integers, Pages, encode
from pagelens_gateway.index.local import rows, selections
from pagelens_gateway.index.local.catalog import Database, Row
from pagelens_gateway.index.local.files import Files
from pagelens_gateway.index.local.table import Snapshot
from pagelens_gateway.index.queries import Query
from pagelens_gateway.index.store import Search
from pagelens_gateway.index.threads import Threads
from pagelens_proto.errors import PagelensError
from pagelens_proto.vectors import Floats

# A selection of fewer vectors than this is scanned in full, which takes no longer.
LEAST_VECTORS = 300_000
_AUDIT_STEP_ROWS = 2**20


@dataclass(frozen=True)
class Candidates:
    """The pages that a search may return, ready to be scored."""

    collection: Row
    snapshot: Snapshot
    ids: Integers
    pages: Pages
    records: Integers
    query: Query
    shortlisted: bool

    def best(self, threads: Threads, k: int) -> scoring.Best:
        if self.shortlisted and self.snapshot.shortlist:
            coded, caution = self.snapshot.shortlist.coded, self.collection["caution"]
            return shortlist.best(threads, self.pages, self.records, coded, self.query, k, caution)
        return scoring.exact(threads, self.pages, self.query, k)


def candidates(files: Files, db: Database, search: Search) -> Candidates:
    """Fixes the view of `db`."""
    assert search.vectors is not None
    collection, snapshot = files.pin(db, search.among.collection)
    rules.check_query(search, rows.to_binding(collection))
    audiences = files.audiences.within(db, search.among.scope)
    among = selections.positions(db, collection["id"], snapshot, search.among, audiences)
    chosen = slice(None) if among is None else among
    pages, code_norm = snapshot.pages(collection)[chosen], collection["code_norm"]
    vectors = collection["vectors"] if among is None else pages.rows.sum()
    shortlisted = False
    if snapshot.shortlist and not search.exact and vectors >= LEAST_VECTORS and len(pages) > 8 * search.k:
        shortlisted, code_norm = True, max(code_norm, snapshot.shortlist.codebook.code_norm)
    query = Query(search.vectors, code_norm)
    return Candidates(collection, snapshot, snapshot.ids[chosen], pages, snapshot.records[chosen], query, shortlisted)


def rank(found: Candidates, threads: Threads, k: int, bm25: dict[int, float] | None) -> tuple[Integers, Floats, Floats]:
    """Pages' ids, scores and MaxSim scores. `bm25` is the keyword ranking to fuse with, from the same commit."""
    if bm25 is None:
        best, maxsim = found.best(threads, k)
        return found.ids[best], maxsim, maxsim
    depth = max(k, fusion.CANDIDATES)
    best, maxsim = found.best(threads, depth)
    by_words = np.array(list(bm25)[:depth], np.int64)
    at = np.searchsorted(found.ids, by_words)
    more = np.setdiff1d(at[at < np.searchsorted(found.ids, by_words, "right")], best)
    ids = found.ids[np.append(best, more)]
    maxsim = np.append(maxsim, scoring.rescore(threads, found.pages[more], found.query))
    scores = (
        fusion.fuse(maxsim, np.array([bm25.get(page, 0) for page in ids.tolist()], np.float32)) if len(ids) else maxsim
    )
    order = np.lexsort((ids, -scores))[:k]
    return ids[order], scores[order], maxsim[order]


def measure_recall(
    files: Files, threads: Threads, search: Search
) -> Generator[None, None, tuple[int, int, float] | None]:
    with files.catalog.reading() as db:
        found = candidates(files, db, search)
    if not found.shortlisted:
        return None
    _, ours = found.best(threads, search.k)
    pages, rough = found.pages, []
    step = max(1, int(_AUDIT_STEP_ROWS / pages.rows.mean()))
    for first in range(0, len(pages), step):
        yield
        rough.append(scoring.scan(threads, pages[first : first + step], found.query))
    _, true = scoring.settle(threads, pages, found.query, search.k, np.arange(len(pages)), np.concatenate(rough))
    return found.collection["id"], found.collection["caution"], float((ours >= true[-1]).mean())


def warm(files: Files, threads: Threads, collections: bool) -> None:
    """Load the kernels, or compile them, by scoring a made-up page; and read where each stored page is."""
    page = encode(vectors := np.ones((1, 8), np.float32))
    pages = Pages(
        np.full(2, np.frombuffer(page.data, np.uint8).ctypes.data), np.ones(2, np.int64), page.norm, page.code_norm
    )
    scoring.exact(threads, pages, Query(vectors, page.code_norm), 1)
    if collections:
        shortlist.warm(threads, pages, Query(vectors, page.code_norm))
        with files.catalog.reading() as db:
            names = db.run("SELECT name FROM collections WHERE epoch")
        for (name,) in names:
            with suppress(PagelensError), files.catalog.reading() as db:  # a damaged one fails its own searches
                files.pin(db, name)
