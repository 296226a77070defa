import asyncio
import shutil
import sys
import threading
import zipfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import docx
import numpy as np
import openpyxl
import pptx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image

from pagelens_gateway.documents.pages import Source
from pagelens_gateway.documents.workers import Workers
from pagelens_proto.errors import InvalidInput
from tests.gateway.documents.files import VISUAL, picture_of
from tests.support.samples import encoded

needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
RED = encoded(Image.new("RGB", (200, 200), "red"))


def saved(document):
    document.save(buffer := BytesIO())
    return buffer.getvalue()


def letter(*pages):
    document = docx.Document()
    for number, text in enumerate(pages):
        document.add_paragraph(text).paragraph_format.page_break_before = number > 0
    return document


@needs_libreoffice
async def test_documents_convert_at_once_and_the_same_each_time(workers, spool):
    content = saved(letter("Dear Ada", "Yours, Charles"))
    paths = [spool(content), spool(content)]
    sources = await asyncio.gather(*(workers.inspect(path, "Letter.DOCX", "") for path in paths))
    assert sources == [Source(path, "pdf", 2) for path in paths]
    assert sorted(paths[0].parent.iterdir()) == sorted(paths)
    one, other = [await workers.read(source, range(1, 3), VISUAL) for source in sources]
    assert [page.text for page in one] == ["Dear Ada", "Yours, Charles"]
    assert one == other


@needs_libreoffice
async def test_a_hidden_slide_keeps_its_number(read):
    deck = pptx.Presentation()
    for title in ("Plan", "Backup", "Results"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    deck.slides[1].element.set("show", "0")
    assert [page.text for page in await read(saved(deck), "deck.pptx")] == ["Plan", "Backup", "Results"]


@needs_libreoffice
async def test_a_sheet_loses_no_text(read):
    sentence = "The supplier in Rotterdam delivered late because the harbour was closed"
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append([sentence, "neighbour", 1234567890.25, "=6*7", *(f"column{number}" for number in range(30))])
    sheet["C1"].number_format = "#,##0.00"
    sheet.row_dimensions[1].height = 12
    sheet["A40"], sheet.print_area = "outside", "A1:B1"
    book.create_sheet("Second").append(["essay " * 3000, "elsewhere"])
    first, second = await read(saved(book), "book.xlsx")
    expected = {*sentence.split(), "neighbour", "1,234,567,890.25", "42", "column0", "column29", "outside"}
    assert expected <= set(first.text.split())
    assert "elsewhere" in second.text
    assert second.text.count("essay") == 3000


@pytest.fixture
def site():
    """A server on loopback that answers anything with a red picture, and lists what it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(RED)))
            self.end_headers()
            self.wfile.write(RED)

        def log_request(self, *_):
            asked.append(self.requestline)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@needs_libreoffice
async def test_a_documents_links_are_not_followed(read, site, tmp_path):
    (address, asked), document = site, letter("Links")
    (picture := tmp_path / "private.png").write_bytes(RED)
    (text := tmp_path / "private.txt").write_text("confidential")
    for target in (picture.as_uri(), f"{address}/picture.png"):
        (blip,) = document.add_picture(BytesIO(RED))._inline.xpath(".//a:blip")
        del blip.attrib[qn("r:embed")]
        blip.set(qn("r:link"), document.part.relate_to(target, RELATIONSHIP_TYPE.IMAGE, is_external=True))
    for command in (f'INCLUDETEXT "{text}"', f'INCLUDEPICTURE "{address}/field.png" \\d'):
        document.add_paragraph()._p.append(parse_xml(f"<w:fldSimple {nsdecls('w')} w:instr='{command}'/>"))
    (page,) = await read(saved(document), "links.docx", VISUAL)
    pixels = np.asarray(picture_of(page), int)
    assert (pixels[..., 0] - pixels[..., 1] > 200).sum() < 500
    assert "Links" in page.text
    assert "confidential" not in page.text
    assert not asked


@needs_libreoffice
async def test_a_sheets_links_are_not_followed(read, site, tmp_path):
    (address, asked), book = site, openpyxl.Workbook()
    (table := tmp_path / "private.csv").write_text("confidential\n")
    book.active.append(["Links", f'=_xlfn.WEBSERVICE("{address}/cell")', f"='{table.as_uri()}'#$private.A1"])
    (page,) = await read(saved(book), "links.xlsx")
    assert "Links" in page.text
    assert "confidential" not in page.text
    assert not asked


NAMESPACE = 'xmlns:{0}="urn:oasis:names:tc:opendocument:xmlns:{0}:1.0"'
NAMESPACES = " ".join(map(NAMESPACE.format, ("office", "text", "script", "manifest")))
MACRO = "vnd.sun.star.script:Standard.Module.Mark?language=Basic&amp;location=document"


def open_document(body, basic):
    """An ODT whose Basic code is to run when it is opened."""
    scripts, libraries = 'xmlns:s="http://openoffice.org/2000/script"', 'xmlns:l="http://openoffice.org/2000/library"'
    kind = "application/vnd.oasis.opendocument.text"
    files = {
        "content.xml": f"""<office:document-content {NAMESPACES} xmlns:xlink="http://www.w3.org/1999/xlink"
            xmlns:dom="http://www.w3.org/2001/xml-events" xmlns:ooo="http://openoffice.org/2004/office"
            office:version="1.2"><office:scripts><office:event-listeners>
            <script:event-listener script:language="ooo:script" script:event-name="dom:load" xlink:href="{MACRO}"/>
            </office:event-listeners></office:scripts>
            <office:body><office:text>{body}</office:text></office:body></office:document-content>""",
        "Basic/script-lc.xml": f'<l:libraries {libraries}><l:library l:name="Standard" l:link="false"/></l:libraries>',
        "Basic/Standard/script-lb.xml": f"""<l:library {libraries} l:name="Standard">
            <l:element l:name="Module"/></l:library>""",
        "Basic/Standard/Module.xml": f'<s:module {scripts} s:name="Module" s:language="StarBasic">{basic}</s:module>',
    }
    entry = '<manifest:file-entry manifest:full-path="{}" manifest:media-type="{}"/>'.format
    entries = entry("/", kind) + "".join(entry(name, "text/xml") for name in files)
    manifest = f'<manifest:manifest {NAMESPACES} manifest:version="1.2">{entries}</manifest:manifest>'
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        for name, content in {"mimetype": kind, **files, "META-INF/manifest.xml": manifest}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@needs_libreoffice
async def test_a_macro_does_not_run_and_a_linked_section_is_not_fetched(read, site, tmp_path):
    (address, asked), mark = site, tmp_path / "mark"
    (private := tmp_path / "private.txt").write_text("confidential")
    section = '<text:section text:name="{0}"><text:section-source xlink:href="{0}"/><text:p>old</text:p></text:section>'
    body = "<text:p>Macros</text:p>" + "".join(map(section.format, (private.as_uri(), f"{address}/section.txt")))
    content = open_document(body, f'Sub Mark\nMkDir "{mark}"\nEnd Sub')
    (page,) = await read(content, "macro.odt")
    assert (page.text.split(), mark.exists(), asked) == (["Macros", "old", "old"], False, [])


@needs_libreoffice
async def test_encrypted_and_damaged_files_are_told_apart(read):
    content = saved(letter("Salaries"))
    OOXMLFile(BytesIO(content)).encrypt("sesame", encrypted := BytesIO())
    locked, cut = await asyncio.gather(
        read(encrypted.getvalue(), "a.docx"), read(content[:3000], "a.docx"), return_exceptions=True
    )
    assert isinstance(locked, InvalidInput)
    assert (locked.reason, cut.reason) == ("PASSWORD", "UNREADABLE")
    assert "without its password" in str(locked)


@needs_libreoffice
async def test_a_damaged_file_in_an_old_format_is_not_read_as_plain_text(read):
    with pytest.raises(InvalidInput, match="damaged"):
        await read(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1 the rest was lost", "a.xls")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere LibreOffice is found without PATH")
async def test_without_libreoffice_the_message_names_it(read, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with closing(Workers(1)) as bare, pytest.raises(InvalidInput, match=r"LibreOffice.*libreoffice-writer"):
        await read(saved(letter("Dear Ada")), "a.docx", using=bare)
