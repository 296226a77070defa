"""Token pooling: a page's most alike vectors are replaced by their mean, by Ward's clustering."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from pagelens_proto.vectors import Floats

# Clustering is quadratic, so a longer page is pooled in parts.
_PART_ROWS = 1100


def pool(vectors: Floats, factor: int) -> Floats:
    """At most 1 / factor as many vectors, each as long as its members are on average."""
    return np.vstack([_pool(part, factor) for part in np.array_split(vectors, -(-len(vectors) // _PART_ROWS))])


def _pool(vectors: Floats, factor: int) -> Floats:
    if len(vectors) < 2:
        return vectors
    products = vectors @ vectors.T
    squares = products.diagonal()
    distances = np.sqrt(squareform(squares[:, None] + squares - 2 * products, checks=False).clip(0))
    labels = fcluster(linkage(distances, "ward"), -(-len(vectors) // factor), "maxclust")
    members = (np.unique(labels)[:, None] == labels).astype(np.float32)
    sums, lengths = members @ vectors, members @ np.sqrt(squares) / members.sum(axis=1)
    pooled: Floats = sums * (lengths / np.linalg.norm(sums, axis=1).clip(1e-20))[:, None]
    return pooled
