import numpy as np
import pytest

from pagelens_gateway.index.local import keywords
from pagelens_gateway.index.store import EVERYTHING, Binding, Search, Selection
from tests.support.samples import unit_vectors
from tests.support.stores import put


def test_skipping_pages_of_common_words_changes_no_result(store, monkeypatch):
    rng, vectors = np.random.default_rng(0), unit_vectors(0, 1)
    shares = 1 / np.arange(1, 301)

    def words(count):
        return [f"w{rank}" for rank in rng.choice(300, count, p=shares / shares.sum())]

    for name in "abc":
        texts = [" ".join(words(rng.integers(1, 40))) for _ in range(200)]
        put(store, name, [vectors] * 200, None, Binding(128, "model", "f"), texts)
    ranked, pruned = keywords._ranked, []
    monkeypatch.setattr(keywords, "_ranked", lambda *given: pruned.append(len(given) > 5) or ranked(*given))
    for _ in range(200):
        among = Selection("c", EVERYTHING, documents=("b",) * (rng.random() < 0.3))
        query = [*dict.fromkeys(words(rng.integers(2, 8))), *["absent", "☃"] * (rng.random() < 0.2)]
        results = []
        for few in (0, 10**9):
            monkeypatch.setattr(keywords, "_PAGES_A_HIT", few)
            results.append(store.search(Search(among, 1 + len(query) ** 2, words=query)))
        assert [(one.document, one.page) for one in results[0]] == [(one.document, one.page) for one in results[1]]
        assert [one.score for one in results[0]] == pytest.approx([one.score for one in results[1]])
    assert sum(pruned) > 100
