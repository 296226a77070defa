"""The files that the gateway reads, by extension. A client picks a folder's files by it."""

from pathlib import PurePosixPath

FORMATS = {
    ".pdf": "pdf",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif"), "image"),
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
}
SUPPORTED = "PDF, an image or plain text"


def extension(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
