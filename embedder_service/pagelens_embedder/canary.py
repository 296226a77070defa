"""Known inputs that show whether a loaded model, of any kind, gives vectors that can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pagelens_embedder.model import Model
from pagelens_proto.errors import SetupError
from pagelens_proto.vectors import Floats

# A query, then the title and the text of the page that answers it.
SAMPLES = [
    ("how long should bread bake?", "Baking bread", "Bake the loaf for forty minutes in a hot oven."),
    ("which planet has rings of ice?", "The planet Saturn", "Its rings are made of ice and orbit the planet."),
    ("why did company revenue fall?", "Quarterly revenue", "Sales fell because two large customers left."),
    ("how to fix a flat bicycle tyre", "Bicycle repair", "Take off the wheel, patch the tube and pump up the tyre."),
]
# bfloat16 rounds differently in batches of different shapes. Inputs that leak into each other fall far lower.
SAME_COSINE = 0.98
_LEAST_DIFFERENCE = 1e-4


def render(title: str, text: str, size: tuple[int, int] = (336, 448)) -> Image.Image:
    """A page with a heading and a few lines of large print."""
    page = Image.new("RGB", size, "white")
    words, unit = text.split(), min(size) / 14
    lines = "\n".join(" ".join(words[start : start + 3]) for start in range(0, len(words), 3))
    draw = ImageDraw.Draw(page)
    draw.text((unit, unit), title, "navy", ImageFont.load_default(1.3 * unit))
    draw.multiline_text((unit, 4 * unit), lines, "black", ImageFont.load_default(unit), spacing=unit / 2)
    return page


def mean_cosine(ours: Floats, theirs: Floats) -> float:
    """Of unit vectors, row by row. 0 if they do not pair up."""
    return float((ours * theirs).sum(axis=1).mean()) if ours.shape == theirs.shape else 0.0


def prove(model: Model[Any]) -> None:
    """Raise SetupError unless vectors are finite and of unit length, follow the page, and ignore batch-mates."""
    page, other = (_page(model, *sample[1:]) for sample in SAMPLES[:2])
    # Of another length, and ahead of the page, so that the page is neither first nor without padding.
    longer = _page(model, SAMPLES[3][1], SAMPLES[3][2], size=(448, 364))
    (alone,) = _embed(model, [(page, False)])
    *_, mixed, different = _embed(model, [(SAMPLES[0][0], True), (longer, False), (page, False), (other, False)])
    if (same := mean_cosine(alone, mixed)) < SAME_COSINE:
        raise _failure(model, f"a page's vectors change with its batch-mates (mean cosine {same:.3f})")
    if _maxsim(mixed, different) > 1 - _LEAST_DIFFERENCE:
        raise _failure(model, "two different pages get the same vectors")


def rank(model: Model[Any]) -> list[tuple[str, bool]]:
    """Each sample query, and whether its own page scored above all the others."""
    pages = [_embed(model, [(_page(model, title, text), False)])[0] for _, title, text in SAMPLES]
    ranked = []
    for own, (query, _, _) in enumerate(SAMPLES):
        (vectors,) = _embed(model, [(query, True)])
        scores = [_maxsim(vectors, page) for page in pages]
        ranked.append((query, scores.pop(own) > max(scores)))
    return ranked


def _page(model: Model[Any], title: str, text: str, size: tuple[int, int] = (336, 448)) -> str | Image.Image:
    return render(title, text, size) if model.info.max_pixels else f"{title}. {text}"


def _maxsim(query: Floats, page: Floats) -> float:
    """Per query vector, so that 1 means that each has its equal on the page."""
    return float((query @ page.T).max(axis=1).mean())


def _embed(model: Model[Any], inputs: Sequence[tuple[str | Image.Image, bool]]) -> list[Floats]:
    try:
        embeddings = model.embed([model.prepare(content, query) for content, query in inputs])
    except Exception as error:
        raise _failure(model, f"{type(error).__name__}: {' '.join(str(error).split())}") from error
    if len(embeddings) != len(inputs):
        raise _failure(model, f"{len(inputs)} inputs gave {len(embeddings)} results")
    for embedding in embeddings:
        rows, width = embedding.vectors.shape
        if not rows or width != model.info.width or embedding.origins.shape != (rows, 2):
            raise _failure(model, f"it gave {rows} vectors of width {width} and {len(embedding.origins)} origins")
        if not np.allclose(np.linalg.norm(embedding.vectors, axis=1), 1, atol=1e-3):
            raise _failure(model, "its vectors are not finite and of unit length")
    return [embedding.vectors for embedding in embeddings]


def _failure(model: Model[Any], fault: str) -> SetupError:
    info = model.info
    return SetupError(
        f"{info.name} failed its start-up check on {info.device}: {fault}; check the model and the driver"
    )
