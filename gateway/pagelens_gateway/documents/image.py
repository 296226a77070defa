"""Image files as pages: one, or each frame of a TIFF."""

from pathlib import Path

from PIL import Image

from pagelens_gateway.documents.pages import Picture, ReadPage, View
from pagelens_proto.images import decode_frame, open_image


class ImageReader:
    def __init__(self, path: Path) -> None:
        self._image, self.pages = open_image(path)

    def read(self, number: int, view: View) -> ReadPage:
        image = decode_frame(self._image, number - 1)  # for a text model too, so that a broken file is refused
        if not view.max_pixels:
            return ReadPage(number)
        if image.width * image.height > view.max_pixels:
            image = image.resize(view.fit(*image.size), Image.Resampling.BICUBIC)
        return ReadPage(number, picture=Picture(*image.size, image.tobytes()))
