"""Office documents to PDF, through headless LibreOffice."""

import mmap
import os
import shutil
import subprocess
import tempfile
import zipfile
import zlib
from pathlib import Path

from pagelens_gateway.documents.sheets import print_everything
from pagelens_proto.errors import InvalidInput

_PACKAGES = "libreoffice-writer-nogui, libreoffice-calc-nogui and libreoffice-impress-nogui"
_ON_MACOS = "/Applications/LibreOffice.app/Contents/MacOS"
# ZIP, OLE and RTF. LibreOffice goes by content, and would open a web page too, with all that it refers to.
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_SETTINGS = {
    "Common/Security/Scripting": {
        "DisableMacrosExecution": "true",
        "MacroSecurityLevel": "3",
        "DisableActiveContent": "true",
        "BlockUntrustedRefererLinks": "true",  # linked pictures, on disk or on the network
    },
    "Common/Misc": {"UseLocking": "false"},
    "Writer/Content/Update": {"Link": "1"},  # on request, which nobody grants
    "Calc/Content/Update": {"Link": "1"},  # never
    "Calc/Formula/Load": {"OOXMLRecalcMode": "1", "ODFRecalcMode": "1"},  # never: the values as they were saved
    "Common/Filter/PDF/Export": {
        "ExportHiddenSlides": "true",  # so that page 7 is slide 7
        "ExportNotes": "true",  # comments
        "ExportBookmarks": "false",
    },
}
# Otherwise it opens a damaged .doc or .xls as plain text, and prints its bytes.
_NO_PLAIN_TEXT = (
    '<item oor:path="/org.openoffice.TypeDetection.Types/Types"><node oor:name="generic_Text" oor:op="remove"/></item>'
)


def converted(path: Path, suffix: str, folder: Path, *, spreadsheet: bool) -> Path:
    """A PDF in `folder`. The time limit is the worker's, whose process group LibreOffice shares."""
    with path.open("rb") as file:
        if not file.read(8).startswith(_SIGNATURES):
            raise InvalidInput(f"it is damaged, or is not really a {suffix} file; save it again", "UNREADABLE")
    document = Path(shutil.copyfile(path, folder / f"document{suffix}"))
    if spreadsheet:
        print_everything(_convert(document, "fods"), document := folder / "sheets.fods")
    return _convert(document, "pdf")


def _convert(document: Path, kind: str) -> Path:
    program = shutil.which("soffice") or shutil.which("libreoffice") or shutil.which("soffice", path=_ON_MACOS)
    if program is None:
        raise InvalidInput(
            f"Office files need LibreOffice on the gateway; install it (Debian: {_PACKAGES})", "UNSUPPORTED"
        )
    profile = _profile()
    arguments = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--norestore", "--convert-to", kind]
    # A document can ask for the value of a variable, and the gateway's hold its keys.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    finished = subprocess.run(
        [program, *arguments, document.name],
        cwd=document.parent,
        env=environment | {"LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=False,
    )
    if finished.returncode == 0 and (result := document.with_suffix(f".{kind}")).exists():
        return result
    shutil.rmtree(profile, ignore_errors=True)  # a crash may have spoilt it
    if _is_encrypted(document):
        message = "the Office file is encrypted, and --password opens only PDFs; save a copy without its password"
        raise InvalidInput(message, "PASSWORD")
    raise InvalidInput(
        "LibreOffice cannot open it: it is damaged, too large or has a password, or the part of LibreOffice for it "
        "(Writer, Calc or Impress) is not installed; save it as a PDF",
        "UNREADABLE",
    )


def _profile() -> Path:
    """One for each worker: two LibreOffices cannot share one, and making one takes as long as a conversion."""
    profile = Path(tempfile.gettempdir(), f"libreoffice-{os.getpid()}")
    if not profile.exists():
        (profile / "user").mkdir(parents=True)
        items = "".join(
            f'<item oor:path="/org.openoffice.Office.{group}">'
            f'<prop oor:name="{name}" oor:op="fuse"><value>{value}</value></prop></item>'
            for group, values in _SETTINGS.items()
            for name, value in values.items()
        )
        items += _NO_PLAIN_TEXT
        settings = f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
        (profile / "user" / "registrymodifications.xcu").write_text(settings)
    return profile


def _is_encrypted(document: Path) -> bool:
    """By the name of the stream that holds an encrypted DOCX, PPTX or XLSX, or by an OpenDocument's manifest."""
    with document.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find("EncryptedPackage".encode("utf-16-le")) >= 0:
            return True
    try:
        with zipfile.ZipFile(document) as archive, archive.open("META-INF/manifest.xml") as manifest:
            return b"encryption-data" in manifest.read(2**20)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError):
        return False
