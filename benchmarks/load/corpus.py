"""Made-up report pages, and questions about them. They have a real page's size, and say nothing of ranking quality."""

import random
from io import BytesIO
from textwrap import wrap

import pypdfium2
from reportlab.lib.pagesizes import letter
from reportlab.pdfgen.canvas import Canvas

_MEASURES = ["revenue", "gross margin", "headcount", "energy use", "inventory", "churn", "capital spending", "debt"]
_UNITS = ["retail", "logistics", "software", "mining", "insurance", "dairy", "shipping", "textile", "hotel"]
_PLACES = ["Brazil", "Norway", "Kenya", "Japan", "Canada", "Poland", "India", "Chile", "Egypt", "Vietnam"]
_CAUSES = ["freight prices", "a new plant", "exchange rates", "a product recall", "wage talks", "a dry summer"]
_FACTS = [
    "In {year}, {measure} of the {unit} business in {place} rose {change}% on the back of {cause}.",
    "The {unit} division blames {cause} for a {change}% fall in {measure} across {place} during {year}.",
    "Auditors put {measure} for {place} within {change}% of the {year} plan, despite {cause}.",
]
_QUESTIONS = [
    "{place} {measure} {year}",
    "why did {measure} fall in the {unit} business in {year}?",
    "how much did {cause} change {measure} in {place} in {year}, and what did the {unit} division say about it?",
]
_FACTS_A_PAGE = 16  # about 300 words
_PAGE_PIXELS = (672, 868)  # what ColQwen2.5 makes of a Letter page


def _fill(forms: list[str], rng: random.Random) -> str:
    words = {"measure": _MEASURES, "unit": _UNITS, "place": _PLACES, "cause": _CAUSES}
    chosen = {name: rng.choice(some) for name, some in words.items()}
    return rng.choice(forms).format(year=rng.randint(1990, 2025), change=rng.randint(2, 40), **chosen)


def passage(number: int) -> str:
    rng = random.Random(number)
    return " ".join(_fill(_FACTS, rng) for _ in range(_FACTS_A_PAGE))


def questions(count: int) -> list[str]:
    """Short, middling and long, and no two alike."""
    rng, found = random.Random("questions"), dict[str, None]()
    while len(found) < count:
        found[_fill(_QUESTIONS, rng)] = None
    return list(found)


def pdf(pages: range) -> bytes:
    """The same bytes each time, so seeding again embeds nothing."""
    canvas = Canvas(buffer := BytesIO(), pagesize=letter, invariant=True)
    for number in pages:
        for row, line in enumerate(wrap(passage(number), 80)):
            canvas.drawString(72, 720 - 24 * row, line)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def png(number: int) -> bytes:
    with pypdfium2.PdfDocument(pdf(range(number, number + 1))) as document:
        image = document[0].render(scale=_PAGE_PIXELS[0] / letter[0]).to_pil().crop((0, 0, *_PAGE_PIXELS))
    image.save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()
