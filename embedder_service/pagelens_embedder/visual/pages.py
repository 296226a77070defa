"""How each family cuts a page into cells, and how a page is brought within what the processors accept."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

Cells = NDArray[np.int32]  # (visual tokens, 2): the row and column of each, or (-1, -1)

_STEEPEST = 200  # Qwen's processor raises beyond this aspect ratio.
_TRAINED_TOKENS = 768
_UNCAPPED_TOKENS = 16_384  # The backbone's own setting, which a checkpoint may have inherited.


def raster(rows: int, columns: int) -> Cells:
    return np.indices((rows, columns), dtype=np.int32).reshape(2, -1).T


class PageLayout(ABC):
    """`settings` is the content of the checkpoint's processor files."""

    max_pixels: int
    max_tokens: int
    pixel_multiple = 0

    def __init__(self, processor: Any, settings: dict[str, Any]) -> None:
        self._images = processor.image_processor

    @abstractmethod
    def cells(self, image: Image.Image) -> Cells:
        """Where each of the image's visual tokens lies, in the model's order."""

    def fit(self, image: Image.Image) -> tuple[Image.Image, tuple[float, float]]:
        """Pad a sliver with white. Also returns the new width and height as multiples of the old."""
        # A side is at least one cell, so a steeper image than the cap would have more cells than the cap.
        steepest = min(_STEEPEST, self.max_tokens)
        if max(image.size) <= steepest * min(image.size):
            return image, (1.0, 1.0)
        # Shrunk first, because padding grows with the square of the long side.
        shrink = min(1.0, math.sqrt(self.max_pixels * steepest) / max(image.size))
        width, height = (max(1, round(side * shrink)) for side in image.size)
        least = math.ceil(max(width, height) / steepest)
        padded = Image.new("RGB", (max(width, least), max(height, least)), "white")
        padded.paste(image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3.0))
        return padded, (padded.width / width, padded.height / height)


class QwenLayout(PageLayout):
    """The page keeps its shape, in as many cells as the cap allows."""

    def __init__(self, processor: Any, settings: dict[str, Any]) -> None:
        super().__init__(processor, settings)
        self.pixel_multiple = self._images.patch_size * self._images.merge_size
        cell = self.pixel_multiple**2
        # The library ignores the first of these in a file, and `size.longest_edge` can contradict the second.
        stated = settings.get("max_num_visual_tokens") or (settings.get("max_pixels") or 0) // cell
        self.max_tokens = stated if 0 < stated < _UNCAPPED_TOKENS else _TRAINED_TOKENS
        self.max_pixels = self._images.size["longest_edge"] = self.max_tokens * cell

    def shape(self, image: Image.Image) -> tuple[int, int]:
        """Rows and columns of cells."""
        least, side = self._images.size["shortest_edge"], self.pixel_multiple
        height, width = smart_resize(image.height, image.width, side, least, self.max_pixels)
        return height // side, width // side

    def cells(self, image: Image.Image) -> Cells:
        return raster(*self.shape(image))


class PaliLayout(PageLayout):
    """The page is squashed to a square."""

    def __init__(self, processor: Any, settings: dict[str, Any]) -> None:
        super().__init__(processor, settings)
        self.max_tokens = processor.image_seq_length
        # Twice the square, so that the short side of a page up to 2:1 is not rendered coarser than it is read.
        self.max_pixels = 2 * self._images.size["height"] * self._images.size["width"]

    def cells(self, image: Image.Image) -> Cells:
        side = math.isqrt(self.max_tokens)
        return raster(side, side)


class TiledLayout(PageLayout):
    """The page is stretched over square tiles, which are read one by one, and then seen whole in one more."""

    def __init__(self, processor: Any, settings: dict[str, Any]) -> None:
        super().__init__(processor, settings)
        longest = self._images.size["longest_edge"]
        self._side = math.isqrt(processor.image_seq_len)
        self.max_pixels = longest**2
        self.max_tokens = (math.ceil(longest / self._images.max_image_size["longest_edge"]) ** 2 + 1) * self._side**2

    def cells(self, image: Image.Image) -> Cells:
        _, rows, columns = self._images.get_number_of_image_patches(image.height, image.width, {})
        within = raster(self._side, self._side)
        if rows * columns <= 1:
            return within
        tiles = raster(rows, columns)[:, None] * self._side + within
        return np.concatenate([tiles.reshape(-1, 2), np.full_like(within, -1)])
