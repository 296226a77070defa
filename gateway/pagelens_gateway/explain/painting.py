"""Pixels to image files, with or without a heat map on them."""

from collections.abc import Sequence
from io import BytesIO

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from pagelens_gateway.documents.pages import Picture
from pagelens_proto.v1 import gateway_pb2 as pb

_INK, _OPACITY = (255, 138, 0), 0.62
_JPEG_SIDE = 65_500  # the longest that the format holds


def to_jpeg(picture: Picture) -> bytes:
    image = _image(picture)
    image.thumbnail((_JPEG_SIDE, _JPEG_SIDE))
    image.save(file := BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def paint(picture: Picture, regions: Sequence[pb.Region]) -> bytes:
    """A PNG. `regions` come heaviest first."""
    image = _image(picture)
    mask = Image.new("L", image.size)
    pen, cell = ImageDraw.Draw(mask), 0.0
    for region in reversed(regions):
        box, margin = region.box, image.width / 500 if region.end else 0
        left, right = box.left * image.width - margin, box.right * image.width + margin
        top, bottom = box.top * image.height - margin, box.bottom * image.height + margin
        pen.rectangle((left, top, right, bottom), round(255 * _OPACITY * region.weight))
        cell = 0 if region.end else right - left
    if cell:  # a cell's edges mean nothing, unlike a word's
        mask = mask.filter(ImageFilter.GaussianBlur(cell / 5))
    # Mostly multiplied, so that dark print stays dark, and a little laid over, so that it shows on a dark slide.
    ink = Image.new("RGB", image.size, _INK)
    image.paste(Image.blend(ImageChops.multiply(image, ink), ink, 0.35), mask=mask)
    image.save(file := BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _image(picture: Picture) -> Image.Image:
    return Image.frombytes("RGB", (picture.width, picture.height), picture.rgb)
