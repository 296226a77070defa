"""Image files to upright RGB pixels, the same way in the gateway and the embedder."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pagelens_proto import limits
from pagelens_proto.errors import InvalidInput, check_limit
from pagelens_proto.v1 import common_pb2

# Named, because Pillow would otherwise hand some files to Ghostscript.
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")


@contextmanager
def _decoding() -> Iterator[None]:
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # the limit here is IMAGE_PIXELS
    try:
        yield
    except Image.DecompressionBombError as error:
        raise InvalidInput(f"the image has over {limits.IMAGE_PIXELS:,} pixels; scale it down", "TOO_LARGE") from error
    except UnidentifiedImageError as error:
        message = f"the image is damaged, or is not {', '.join(_FORMATS)}; save it again in one of them"
        raise InvalidInput(message, "UNREADABLE") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, IndexError, struct.error) as error:
        raise InvalidInput(f"the image is damaged ({error}); save it again", "UNREADABLE") from error


def open_image(source: Path | bytes) -> tuple[Image.Image, int]:
    """The undecoded image and its number of pages. Outside TIFF, further frames are animation or previews."""
    with _decoding():
        image = Image.open(source if isinstance(source, Path) else BytesIO(source), formats=_FORMATS)
        return image, getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def upright_frame(image: Image.Image, frame: int = 0) -> Image.Image:
    """What a viewer shows: turned as its EXIF says, and on white where it is transparent.

    Grey stays grey, at a quarter of the memory of RGB. The result may be `image` itself.
    """
    with _decoding():
        image.seek(frame)
        check_limit(image.width * image.height, limits.IMAGE_PIXELS, "pixels", "scale it down")
        ImageOps.exif_transpose(image, in_place=True)
        across, down = map(float, image.info.get("dpi", (0, 0))) if image.format == "TIFF" else (0, 0)
        if image.mode.startswith(("I", "F")):
            image = _eight_bits(image)
        if image.has_transparency_data:
            image, layer = Image.new("RGB", image.size, "white"), _in_mode(image, "RGBA")
            image.paste(layer, mask=layer)
        image = _in_mode(image, "L" if image.mode in ("1", "L") else "RGB")
        if down and 1.5 < across / down < 2.5:  # a fax, whose pixels are twice as high as they are wide
            image = image.resize((image.width, round(image.height * across / down)), Image.Resampling.BILINEAR)
        return image


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip at 255, which turns a 16-bit scan white. Scanners use any part of the range."""
    values = np.array(image, np.float32)
    clear = values == image.info["transparency"] if "transparency" in image.info else None
    np.nan_to_num(values, copy=False, posinf=0).clip(0, out=values)
    values *= 255 / (values.max() or 1)
    if clear is not None:
        values[clear] = 255
    return Image.fromarray(values.round(out=values).astype(np.uint8))


def decode_input(one: common_pb2.Input) -> Image.Image:
    if one.HasField("pixels"):
        width, height, rgb = one.pixels.width, one.pixels.height, one.pixels.rgb
        if not rgb or len(rgb) != width * height * 3:
            raise InvalidInput(f"{len(rgb):,} bytes are not {width} x {height} RGB pixels; check the size")
        return Image.frombytes("RGB", (width, height), rgb)
    image, pages = open_image(one.image)
    if pages > 1:
        raise InvalidInput(f"the TIFF has {pages} pages; send each as its own input, or index the file", "UNSUPPORTED")
    return _in_mode(upright_frame(image), "RGB")
