"""The review page in real Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.site import DOUBTFUL, SCARRED, photograph, read, study
from tests.support.web import PASSWORD, served

expect.set_options(timeout=30_000)

LINES_OF_TEXT = """element => {
  const range = document.createRange();
  range.selectNode(element.firstChild);
  return range.getClientRects().length;
}"""


@pytest.fixture
def page(program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page, complaints = browser.new_page(viewport={"width": 1440, "height": 900}), []
        page.on("pageerror", complaints.append)
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("request", lambda r: "//127.0.0.1:" in r.url or complaints.append(r.url))
        yield page
        browser.close()
    assert complaints == []


def log_in(page, address):
    page.goto(address)
    page.get_by_label("Name").fill("administrator")
    page.get_by_label("Password").fill(PASSWORD)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def test_a_grader_works_through_the_list_from_the_keyboard(sqlite_site, pacs, page):
    site = sqlite_site
    site.send_to(pacs)
    first, second = site.visit("P1", left=DOUBTFUL), study("P2")
    site.settle(photograph(second, "R", SCARRED), photograph(second, "R"))
    site.settle(photograph(second, "L", DOUBTFUL))

    def press(*keys):
        """The last one loads a page."""
        for key in keys[:-1]:
            page.keyboard.press(key)
        with page.expect_event("load"):
            page.keyboard.press(keys[-1])

    with served(site) as address:
        log_in(page, address)
        with page.expect_event("load"):
            page.get_by_role("link", name="P1").click()
        right, left = (page.locator(f"#eye-{side} img").bounding_box() for side in "RL")
        assert right["x"] + right["width"] < left["x"] and right["width"] > 300

        outline = page.locator("#eye-L polygon").first
        expect(outline).to_be_visible()
        page.keyboard.press("o")
        expect(outline).to_be_hidden()
        page.keyboard.press("z")
        assert page.locator("#eye-L img").bounding_box()["width"] == pytest.approx(
            3 * left["width"]
        )

        press("c", "1")  # doubt cannot be confirmed, so only the 1 counts
        expect(page.locator("#pathway")).to_contain_text("Stability check")
        press("c")  # the right eye is chosen next
        site.settle()
        press("n")
        expect(page.locator(".banner")).to_contain_text("P2")
        press("ArrowLeft", "Shift+Digit2")
        press("l", "3")
        site.settle()
        press("n")
        expect(page.locator("main")).to_contain_text("Nothing waits for review")
        page.get_by_role("link", name="Operations").click()
        expect(page.locator(".chart rect").first).to_be_visible()

    assert site.eyes(first) == {"R": "absent", "L": "present"}
    assert site.eyes(second) == {"R": "absent", "L": "undetermined"}
    assert site.count("reviews") == 4
    assert [read(each).pathway for each in pacs.received[-2:]] == [
        "stability_check",
        "manual_review",
    ]


def test_identifiers_stay_on_one_line_in_a_crowded_worklist(sqlite_site, page):
    name = "Featherstonehaugh-Cholmondeley^Alexandrina Wilhelmina"
    sqlite_site.visit(
        "1234567890", left=DOUBTFUL, accession_number="ACC20260301", patient_name=name
    )
    page.set_viewport_size({"width": 900, "height": 600})
    with served(sqlite_site) as address:
        log_in(page, address)
        for text in ("1234567890", "ACC20260301", "2026-03-01"):
            assert page.get_by_text(text).evaluate(LINES_OF_TEXT) == 1, text
