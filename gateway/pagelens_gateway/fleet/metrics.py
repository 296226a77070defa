"""The fleet's Prometheus counters; `report` has its gauges. A lane is "query" or "page"."""

from prometheus_client import Counter, Histogram

from pagelens_proto.serving.insight import SECONDS

WAIT_SECONDS = Histogram("pagelens_queue_wait_seconds", "From accepted to sent.", ["model", "lane"], buckets=SECONDS)
BATCH_INPUTS = Histogram(
    "pagelens_batch_inputs", "Inputs in a batch.", ["model", "lane"], buckets=(1, 2, 4, 8, 16, 32, 64, 128)
)
INPUTS = Counter("pagelens_embedded_inputs", "Inputs that the fleet answered.", ["model", "lane"])
RETRIES = Counter("pagelens_retries", "Batches sent again: after each kind of failure, or as a duplicate.", ["cause"])
