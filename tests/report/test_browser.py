"""The page in a real browser, at a desktop's width and a phone's."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report.support import HOSTILE, draw_hostile, trained
from tests.support import draw_folder, draw_table, train

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def checked(browser, folder):
    """The page at a phone's width with everything unfolded, once it has passed at both widths."""
    file, page, requests, complaints = folder / "report.html", browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # of whatever is blocked
    page.goto(file.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths and min(widths) > 0
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert (complaints, file.stat().st_size < 10_000_000) == ([], True)
    return page


def test_names_and_paths_stay_text(browser, tmp_path, vit):
    trained(draw_hostile(tmp_path / "<i>data"), tmp_path / "run", vit)
    page = checked(browser, tmp_path / "run")
    assert page.title() == "<i>data: IDAPL report"
    assert page.locator("script, b, [onerror], h1 i").count() == 0
    assert set(page.locator("#classes tbody th").all_inner_texts()) == set(HOSTILE)
    suspects = page.locator("#suspects").inner_text()
    assert all(text in suspects for text in (*HOSTILE, r"caf\udce9 <b>.png"))


def test_tags(browser, tmp_path, vit):
    trained(draw_table(tmp_path / "table"), tmp_path / "run", vit)
    assert checked(browser, tmp_path / "run").locator("#classes tbody tr").count() == 3


def test_a_thousand_classes_stay_short_until_unfolded(browser, tmp_path, vit):
    data = draw_folder(tmp_path / "data", [f"kind {n}" for n in range(1000)], 1)
    model = train(draw_folder(tmp_path / "few"), tmp_path / "run", vit, "ZeroshotCLIP")
    page = checked(browser, model.evaluate(data).folder)
    assert page.locator("#classes tbody tr").count() == 1000
    assert page.locator("#classes > table tbody tr").count() == 15
    assert page.locator("img").count() <= 180
