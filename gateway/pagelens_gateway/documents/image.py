"""Image files as pages: one, or each frame of a TIFF."""

from pathlib import Path

import numpy as np
from PIL import Image

from pagelens_gateway.documents import ocr
from pagelens_gateway.documents.pages import Picture, ReadPage, View
from pagelens_gateway.documents.words import Words
from pagelens_proto.errors import InvalidInput
from pagelens_proto.images import open_image, upright_frame


class ImageReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._image, self.pages = open_image(path)

    def read(self, number: int, view: View) -> ReadPage:
        try:
            return self._read(number, view)
        except InvalidInput as error:
            if self.pages == 1 or error.reason != "UNREADABLE":
                raise
            self._reopen()  # Pillow would hand out the half-decoded frame next time
            return ReadPage(number, note=str(error))
        finally:
            if self.pages == 1:
                self._reopen()  # which lets go of the pixels

    def close(self) -> None:
        self._image.close()

    def _reopen(self) -> None:
        self.close()
        self._image, _ = open_image(self._path)

    def _read(self, number: int, view: View) -> ReadPage:
        image = upright_frame(self._image, number - 1)  # for a text model too, so that a broken file is refused
        words, note, picture = Words(), "", None
        if view.max_pixels:
            size = view.fit(*image.size) if image.width * image.height > view.max_pixels else image.size
            picture = Picture(*size, _resized(image, size).tobytes())
        if view.ocr:
            words, note = ocr.read(lambda *size: np.asarray(_resized(image, size)), image.size, words, enlarge=2)
        return ReadPage(number, words.text, words.packed(), picture, note)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2).convert("RGB")
