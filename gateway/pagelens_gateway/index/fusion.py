"""One ranking from MaxSim's and BM25's."""

import numpy as np

from pagelens_proto.vectors import Floats

# Each ranking puts forward this many pages, or k if that is more, and every one of them is scored both ways.
CANDIDATES = 30
KEYWORD_WEIGHT = 0.3
# A page ranked lower than this by its words counts as having none of them.
KEYWORD_DEPTH = 1000


def fuse(maxsim: Floats, bm25: Floats) -> Floats:
    """A weighted sum of standardised scores. Ranks would lose that only one page has a rare code."""

    def standardised(scores: Floats) -> Floats:
        spread = scores.std(dtype=np.float64)
        return np.asarray((scores - scores.mean()) / spread if spread else 0 * scores, np.float32)

    return (1 - KEYWORD_WEIGHT) * standardised(maxsim) + KEYWORD_WEIGHT * standardised(bm25)
