"""Small documents and vectors, made on the spot."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from reportlab.lib.pagesizes import letter
from reportlab.pdfgen.canvas import Canvas

from tests.support.processes import ROOT

SHARED = ROOT.parent / "shared" / "data"
needs_public_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data is not beside this checkout")


def pdf(*pages, **options):
    """One page for each text, which starts an inch from the top left corner."""
    canvas = Canvas(buffer := BytesIO(), **{"pagesize": letter, "invariant": True} | options)
    for text in pages:
        for number, line in enumerate(text.splitlines()):
            canvas.drawString(72, 720 - 16 * number, line)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def noise(seed, size=(64, 48)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def encoded(image, format="PNG", **options):
    image.save(buffer := BytesIO(), format, **options)
    return buffer.getvalue()


def unit_vectors(seed, rows, width=128):
    vectors = np.random.default_rng(seed).standard_normal((rows, width), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def maxsim(query, page):
    return float((page.astype(np.float64) @ query.astype(np.float64).T).max(axis=0).sum())
