"""What reading a file gives, and at what size a model wants its pages."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Source:
    """A file that has been opened once, and that needs no password any more."""

    path: Path
    format: str  # pdf, image or text
    pages: int


@dataclass(frozen=True)
class View:
    """How a model looks at a page: see the Model message. With no pixels, it reads the text."""

    max_pixels: int = 0
    multiple: int = 0
    ocr: bool = False  # read from the pixels whatever the text layer lacks

    def fit(self, width: float, height: float) -> tuple[int, int]:
        """The largest size of about this shape that the model takes as it is."""
        scale = math.sqrt(self.max_pixels / (width * height))
        step = self.multiple if 0 < self.multiple <= scale * min(width, height) else 1
        across, down = (min(max(1, int(side * scale / step) * step), self.max_pixels) for side in (width, height))
        return across, down


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    rgb: bytes


@dataclass(frozen=True)
class ReadPage:
    number: int
    text: str = ""
    boxes: bytes = b""  # see `words`
    picture: Picture | None = None
    note: str = ""  # for the user, if the page could not be read in full


class Reader(Protocol):
    pages: int

    def read(self, number: int, view: View) -> ReadPage: ...

    def close(self) -> None: ...
