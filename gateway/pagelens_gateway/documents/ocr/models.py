"""RapidOCR's two networks: one finds lines of text, and one reads a line.

Its pipeline is not used. That pads lines to the longest of their batch, which costs time and makes a line's reading
depend on its neighbours, and it fetches any model that it misses. These come from its wheel.
"""

import os
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rapidocr.ch_ppocr_det.utils import DBPostProcess

from pagelens_gateway.documents.ocr.ink import Pixels
from pagelens_gateway.documents.words import Points

LINE_HEIGHT = 48  # the reader takes no other
_FINDER_STRIDE = 32
_outlines = DBPostProcess(thresh=0.3, box_thresh=0.5, max_candidates=10_000, unclip_ratio=1.6, use_dilation=True)
cv2.setNumThreads(1)


@dataclass(frozen=True)
class Reading:
    text: str
    extents: Points  # (characters, 2): where each begins and ends, as fractions of the line
    confidence: float


def find_lines(image: Pixels) -> Points:
    """(lines, 4, 2): the corners of each in pixels, clockwise from the top left."""
    height, width, _ = image.shape
    padded = cv2.copyMakeBorder(image, 0, -height % _FINDER_STRIDE, 0, -width % _FINDER_STRIDE, cv2.BORDER_REPLICATE)
    corners, _ = _outlines(_run(_session("PP-OCRv6_det_small"), padded), padded.shape[:2])
    return np.asarray(corners, np.float64).reshape(-1, 4, 2)


def read_line(strip: Pixels) -> Reading:
    (chances,) = _run(_session("PP-OCRv6_rec_small"), strip)  # (steps along the line, alphabet)
    best = chances.argmax(axis=1)
    # A character lasts for one or more steps, and 0 stands between characters.
    steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
    if not len(steps):
        return Reading("", np.empty((0, 2)), 0)
    half = np.median(np.diff(steps)) / 2 if len(steps) > 1 else len(best) / 2
    extents = ((steps[:, None] + 0.5 + np.array([-half, half])) / len(best)).clip(0, 1)
    alphabet = _alphabet()
    return Reading("".join(alphabet[index] for index in best[steps]), extents, chances[steps, best[steps]].mean())


def _run(session: Any, image: Pixels) -> NDArray[np.float32]:
    planes = np.ascontiguousarray(image.transpose(2, 0, 1)[None, ::-1], np.float32)  # blue first
    output: NDArray[np.float32] = session.run(None, {"x": planes / np.float32(127.5) - 1})[0]
    return output


@cache
def _alphabet() -> list[str]:
    listed = _session("PP-OCRv6_rec_small").get_modelmeta().custom_metadata_map["character"]
    return ["", *listed.splitlines(), " "]


@cache
def _session(name: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; official builds report to Microsoft otherwise
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # there is a worker for each core
    options.enable_mem_pattern = False  # a plan would be kept for each size of input
    options.log_severity_level = 4
    model = files("rapidocr") / "models" / f"{name}.onnx"
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
