"""The scores that sentence-transformers' test suite expects of vidore/colqwen2.5-v0.2 in float32.

Set COLQWEN_WEIGHTS to that model's folder or hub name, and COLQWEN_PAGES to a folder with doc1.jpg to doc4.jpg of
the data set sentence-transformers/example-documents, at revision 49f05727. It needs about 20 GB of memory.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pagelens_embedder import canary, visual
from pagelens_proto.cores import usable_cores
from tests.embedder.visual.reference import embed

WEIGHTS, PAGES = os.environ.get("COLQWEN_WEIGHTS"), os.environ.get("COLQWEN_PAGES")
PUBLISHED = {
    "What is the variable represented on the y-axis of the graph?": [13.86088, 12.41194, 12.14236, 11.15379],
    "Total outlay is maximum in which year?": [7.20549, 14.63949, 6.95723, 7.01793],
}


@pytest.mark.skipif(not (WEIGHTS and PAGES), reason="needs the real weights: set COLQWEN_WEIGHTS and COLQWEN_PAGES")
@pytest.mark.parametrize("path", ["stock", "tuned"])
def test_real_weights_give_the_published_scores(path):
    model = visual.load(WEIGHTS, "cpu", usable_cores(), path=path)
    images = [Image.open(Path(PAGES, f"doc{number}.jpg")).convert("RGB") for number in range(1, 5)]
    pages = [embed(model, (image, False))[0].vectors for image in images]
    for query, published in PUBLISHED.items():
        vectors = embed(model, (query, True))[0].vectors
        np.testing.assert_allclose([(vectors @ page.T).max(axis=1).sum() for page in pages], published, rtol=1e-3)
    assert all(first for _, first in canary.rank(model))
