"""The embedder's Prometheus metrics. A lane is "query" or "page"."""

from prometheus_client import Counter, Gauge, Histogram

from pagelens_proto.serving.insight import SECONDS

INPUTS = Counter("pagelens_embedder_inputs", "Inputs embedded.", ["lane"])
QUEUED = Gauge("pagelens_embedder_queue_inputs", "Inputs accepted and not yet answered.", ["lane"])
STAGE_SECONDS = Histogram(
    "pagelens_embedder_stage_seconds",
    "An input's time to prepare and to wait, and a batch's time in the model.",
    ["stage", "lane"],
    buckets=SECONDS,
)
BATCH_INPUTS = Histogram(
    "pagelens_embedder_batch_inputs", "Inputs in a batch.", ["lane"], buckets=(1, 2, 4, 8, 16, 32, 64, 128)
)
SPLITS = Counter("pagelens_embedder_batch_splits", "Batches halved because the model failed on them.")
FALLBACK = Gauge("pagelens_embedder_fallback", "1 if the model is not on its fastest path.")
GPU_MEMORY = Gauge("pagelens_embedder_gpu_memory_bytes", "GPU memory in use; 0 with no GPU.")
GPU_USE = Gauge("pagelens_embedder_gpu_use_ratio", "The GPU's busy share of recent time; 0 with no GPU.")
