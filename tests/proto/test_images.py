import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from pagelens_proto.errors import InvalidInput
from pagelens_proto.images import decode_input
from pagelens_proto.v1.common_pb2 import Input
from tests.support.samples import encoded, noise

Turn = Image.Transpose


def decoded(image, format="PNG", **options):
    return decode_input(Input(image=encoded(image, format, **options)))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, Turn.FLIP_LEFT_RIGHT), (3, Turn.ROTATE_180), (6, Turn.ROTATE_90), (8, Turn.ROTATE_270)],
)
def test_exif_orientation_is_applied(format, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert decoded(noise(1).transpose(stored), format, exif=exif, lossless=True).tobytes() == noise(1).tobytes()


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (Image.new("RGBA", (2, 2)), {}),
        (Image.new("LA", (2, 2)), {}),
        (Image.new("P", (2, 2)), {"transparency": 0}),
        (Image.new("RGB", (2, 2)), {"transparency": (0, 0, 0)}),
        (Image.new("I;16", (2, 2)), {"transparency": 0}),
    ],
)
def test_what_is_transparent_is_white(image, options):
    assert decoded(image, **options).getcolors() == [(4, (255, 255, 255))]


def test_half_transparent_ink_is_blended():
    assert decoded(Image.new("RGBA", (1, 1), (0, 0, 255, 128))).getpixel((0, 0)) == (127, 127, 255)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("white", [65535, 4095])
def test_sixteen_bits_keep_their_shades(format, white):
    image = Image.fromarray(np.array([[0, white // 5, white]], np.uint16))
    assert np.asarray(decoded(image, format))[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_keeps_its_colour(format):
    pixel = decoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), format).getpixel((4, 4))
    assert pixel == pytest.approx((255, 0, 0), abs=3)


@pytest.mark.parametrize(("dpi", "size"), [((204, 98), (204, 204)), ((204, 196), (204, 98))])
def test_a_fax_gets_square_pixels(dpi, size):
    assert decoded(Image.new("1", (204, 98)), "TIFF", dpi=dpi).size == size


@pytest.mark.parametrize("side", [13_100, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = encoded(Image.new("1", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    with pytest.raises(InvalidInput, match="scale it down") as refusal:
        decode_input(Input(image=content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]))
    assert refusal.value.reason == "TOO_LARGE"


@pytest.mark.parametrize(
    "content", [b"not an image", encoded(noise(1))[:999], encoded(noise(1), "JPEG")[:999], encoded(noise(1), "EPS")]
)
def test_a_broken_image_is_refused(content):
    with pytest.raises(InvalidInput, match="damaged"):
        decode_input(Input(image=content))


def test_an_input_is_one_page():
    with pytest.raises(InvalidInput, match="2 pages"):
        decoded(noise(1), "TIFF", save_all=True, append_images=[noise(2)])
