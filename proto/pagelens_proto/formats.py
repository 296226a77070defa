"""The files that the gateway reads, by extension. A client picks a folder's files by it."""

from pathlib import PurePosixPath

FORMATS = {
    ".pdf": "pdf",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif"), "image"),
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
    **dict.fromkeys((".docx", ".docm", ".doc", ".odt", ".rtf"), "office"),
    **dict.fromkeys((".pptx", ".pptm", ".ppsx", ".ppt", ".pps", ".odp"), "office"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "spreadsheet"),
}
SUPPORTED = "PDF, an image, an Office document or plain text"


def extension(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
