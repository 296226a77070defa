"""The scan's rounding must not decide a search."""

import numpy as np

from tests.support.stores import find, put


def test_a_page_that_wins_only_by_what_rounding_drops_is_found(store):
    """In bytes, the query's second component is 0. The page that then leads is scored exactly, so shows no gap."""
    query, leads, wins, far = (
        np.array([[first, second, 0, 0, 0, 0, 0, 0]], np.float32)
        for first, second in [(1, 0.003), (1, 0), (0.999, 0.9), (-1, 0)]
    )
    put(store, "doc", [leads, wins, far])
    assert find(store, query, k=1) == [("doc", 2)]
