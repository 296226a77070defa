"""The gateway's Prometheus metrics, beside the fleet's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prometheus_client import Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily

from pagelens_gateway.index.store import Store
from pagelens_proto.errors import PagelensError
from pagelens_proto.serving import insight

STAGE_SECONDS = Histogram(
    "pagelens_stage_seconds",
    "A search's embed_query and score; a run of pages' read, embed_pages and write; a document's commit.",
    ["stage"],
    buckets=insight.SECONDS,
)
INDEXED_PAGES = Counter("pagelens_indexed_pages", "Pages committed.")
FREE_DISK = Gauge("pagelens_free_disk_bytes", "Free space where the data folder is.")
DISK = Gauge("pagelens_disk_bytes", "The size of the volume where the data folder is.")


@contextmanager
def stage(name: str) -> Iterator[None]:
    began = time.perf_counter()
    with insight.span(name):
        yield
    STAGE_SECONDS.labels(name).observe(time.perf_counter() - began)


class Collections:
    def __init__(self, store: Store) -> None:
        self._store = store

    def describe(self) -> list[Metric]:
        return []  # or registering would call the store

    def collect(self) -> list[Metric]:
        meanings = {
            "pages": "Pages stored.",
            "recall": "The share of the exact search's hits that recent audited searches found.",
            "audited_queries": "Searches audited since the gateway started.",
            "caution": "How many times the audit has had to deepen searches.",
        }
        collections, families = [], list[Metric]()
        with suppress(PagelensError):  # the other metrics matter most while the store is down
            collections = self._store.collections()
        for field, meaning in meanings.items():
            families.append(family := GaugeMetricFamily(f"pagelens_collection_{field}", meaning, labels=["collection"]))
            for one in collections:
                if field != "recall" or one.HasField("recall"):
                    family.add_metric([one.name], getattr(one, field))
        return families
