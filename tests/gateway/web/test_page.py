"""The web page, in headless Chromium."""

import base64
import re
import shutil
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.gateway.ask.language_model import saying
from tests.support.samples import encoded, pdf

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)>"
REPORT = pdf("The board met twice.", f"Freight\n\n\n{MARKUP} cut the margin.", "Outlook")
SEND = """([type, name, data]) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name, {type: "image/png"}));
    dispatchEvent(type === "drop" ? new DragEvent(type, {dataTransfer: files})
                                  : new ClipboardEvent(type, {clipboardData: files}));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS, "--disable-sync", "--no-first-run"])


@pytest.fixture
def page(browser):
    """Any error in the console fails the test, unless the test takes it off `page.errors`."""
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        page = context.new_page()
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        assert page.errors == [] and page.locator("img[src=x]").count() == 0


def send(page, how, name, content):
    page.evaluate(SEND, [how, name, base64.b64encode(content).decode()])


def test_upload_search_look_ask_and_delete(page, site, stack, lens, collection):
    page.goto(f"{site.url}?collection={collection}")
    expect(page.get_by_text("There is nothing to search yet")).to_be_visible()
    send(page, "drop", name := f"{MARKUP}.pdf", REPORT)
    expect(page.locator("#uploads")).to_contain_text(f"{name}Indexed 3 pages")
    expect(page.get_by_text("Search 3 pages in 1 document")).to_be_visible()

    page.get_by_role("searchbox").fill("freight margin")
    page.keyboard.press("Enter")
    expect(hit := page.locator("a.hit").first).to_contain_text(re.compile(f"{re.escape(name)}Page 2.*<img src=x"))
    expect(hit.locator("img")).to_be_visible()
    hit.press("Enter")
    expect(page.locator(".heat i")).to_have_count(2)
    page.get_by_role("button", name="freight").click()
    page.get_by_role("button", name="Zoom").click()
    shot = np.asarray(Image.open(BytesIO(page.locator(".sheet").screenshot())).convert("RGB")).astype(int)
    orange = np.argwhere(shot[..., 0] - shot[..., 2] > 60) / shot.shape[:2] * (792, 612)
    # "Freight" is 38 points wide in 12-point Helvetica, and stands on a line an inch from the corner.
    assert [*orange.min(axis=0), *orange.max(axis=0)] == pytest.approx([62, 71, 76, 111], abs=5)

    shared = page.url
    page.keyboard.press("ArrowRight")
    expect(page.get_by_alt_text("Page 3 of")).to_be_visible()
    page.keyboard.press("Escape")
    expect(hit).to_be_focused()
    page.goto(shared)
    expect(page.locator(".heat i")).to_have_count(2)
    page.get_by_role("button", name="Close").click()

    stack.model.will(saying(f"{MARKUP} Freight [", "1], not [9]."))
    page.get_by_role("button", name="Ask").click()
    expect(answer := page.locator("#answer .text")).to_have_text(f"{MARKUP} Freight [1], not [9].")
    expect(answer.get_by_role("link")).to_have_text(["[1]"])
    answer.get_by_role("link").click()
    expect(page.locator("#position")).to_have_text("Page 2 of 3")
    page.go_back()

    stack.model.will(["overloaded"], 503)
    page.get_by_role("searchbox").press("Control+Enter")
    expect(page.locator("#answer")).to_contain_text("answered 503 (overloaded)")
    expect(page.locator("a.hit")).to_have_count(3)

    page.get_by_role("link", name="Fleet").click()
    expect(page.locator(".state")).to_have_text(["healthy", "healthy"])
    page.get_by_role("link", name="Documents").click()
    page.get_by_role("button", name=f"Delete {name}").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No documents yet")).to_be_visible()
    assert lens.documents() == []


def test_plain_text_and_filters_on_a_phone(page, site, lens, collection):
    lens.upload("long" * 40 + ".txt", f"😀😀 {MARKUP} freight rose".encode(), metadata={MARKUP: MARKUP, "year": 2024})
    lens.upload("old.txt", b"freight fell", metadata={"year": 2020})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.url}?collection={collection}&q=freight&where=year>2022")
    expect(page.locator("a.hit")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("a.hit").click()
    expect(page.locator(".prose mark")).to_have_text(["freight"])
    expect(page.locator(".prose")).to_have_text(f"😀😀 {MARKUP} freight rose")
    page.keyboard.press("Escape")
    page.get_by_label("Metadata filter").fill("year >")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("Cannot read the filter")
    assert "400" in page.errors.pop()
    page.get_by_role("link", name="Documents").click()
    expect(page.locator(".tag").first).to_have_text(f"{MARKUP}: {MARKUP}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_key_is_asked_for_and_a_pasted_image_searches(page, keyed, collection):
    red = encoded(Image.new("RGB", (300, 200), "red"))
    with keyed.client(collection=collection, api_key="admin-key", model="visual") as lens:
        lens.upload("report.pdf", REPORT)
        lens.upload("red.png", red)
    page.goto(f"{keyed.url}?collection={collection}")
    for key, hint in [("wrong", "until this tab closes"), ("legal-key", "not accepted")]:
        expect(page.locator("#key-dialog")).to_contain_text(hint)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.get_by_text("Search 4 pages in 2 documents")).to_be_visible()
    assert ["401" in page.errors.pop() for _ in range(2)] == [True, True]
    send(page, "paste", "pasted.png", red)
    expect(hit := page.locator("a.hit").first).to_contain_text("red.png")
    hit.click()
    expect(page.locator(".heat.cells i").first).to_be_visible()
    assert "key" not in page.url


def test_an_upload_takes_readers_and_a_locked_pdf_asks_for_its_password(page, site, collection):
    page.goto(f"{site.url}?collection={collection}&view=documents")
    locked = {"name": "locked.pdf", "mimeType": "application/pdf", "buffer": pdf("Secret", encrypt="a b%")}
    page.get_by_label("Readers").fill("legal, Domain Users")
    page.locator("#files").set_input_files(locked)
    page.get_by_label("The PDF's password").fill("a b%")
    page.keyboard.press("Enter")
    expect(page.locator("#documents")).to_contain_text("locked.pdf")
    expect(page.locator("#documents .tag")).to_have_text(["readers: Domain Users", "readers: legal"])
    page.errors[:] = [error for error in page.errors if "400" not in error]
