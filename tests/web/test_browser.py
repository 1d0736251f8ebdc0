"""The pages in real Chromium. Each test is one person's sitting, since a browser is costly."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from laserscar_pacs.jobs.corrections.review import review
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs
from laserscar_pacs.rules.triage import EyeVerdict, Side
from tests.support.site import BLACK, CLEAR, DOUBTFUL, SCARRED, photograph, read, study
from tests.support.web import Visitor, served
from tests.web.browser import (
    LAPTOP,
    NARROW,
    PHONE,
    TABLET,
    Person,
    camera_photograph,
    tls_proxy,
)

LINES_OF_TEXT = """element => {
  const range = document.createRange();
  range.selectNode(element.firstChild);
  return range.getClientRects().length;
}"""


def page_of(header):
    return f"/studies/{header.study_instance_uid}"


def assert_on_one_screen(page, least_width):
    height = page.viewport_size["height"]
    assert page.evaluate("document.documentElement.scrollHeight") <= height
    for each in page.locator(".eye .review button, .thumbnail, .now.chosen .photograph").all():
        expect(each).to_be_in_viewport(ratio=0.99)
    box = page.locator(".now.chosen .photograph").bounding_box()
    assert box["width"] >= least_width
    assert box["width"] / box["height"] == pytest.approx(1.5, abs=0.01)


def middle_of_viewer(page):
    picture = np.asarray(Image.open(BytesIO(page.locator(".now.chosen .frame").screenshot())))
    rows, columns, _ = picture.shape
    return picture[rows // 4 : -rows // 4, columns // 3 : -columns // 3, :3].astype(int)


def test_a_decision_lands_on_what_the_grader_saw(sqlite_site, pacs, sit_down):
    site = sqlite_site
    site.send_to(pacs)
    first, second = study("P1"), study("P2", accession_number="A2")
    site.settle(camera_photograph(first, "R"), camera_photograph(first, "L", DOUBTFUL))
    images = [("R", SCARRED), ("R", CLEAR), ("L", CLEAR), ("U", DOUBTFUL)]
    site.settle(*(photograph(second, *each) for each in images))

    with served(site) as address:
        grader = sit_down(address, "grader")
        page = grader.page
        grader.click("P1", "link")
        grader.looks_at("Left eye, image 1 of 1")
        assert_on_one_screen(page, 800)

        # An image arrives after a review: it is announced, and a verdict waits until it is seen.
        grader.press("c")
        grader.reads("no verdict to confirm")
        grader.press("2")
        grader.reads("Saved. Left eye: No scars.")
        site.receive(camera_photograph(first, "L", DOUBTFUL))
        grader.reads("A new image has arrived: Left eye, image 2 of 2.")
        grader.press("ArrowDown")
        grader.reads("being scored", ".now.chosen")
        site.score()
        grader.looks_at("Left eye, image 2 of 2")

        # One that the page has not heard of makes a conflict. A key typed ahead does not clear it.
        with grader.slow_answer("**/reviews"):
            grader.press("1", "1")
            grader.reads("Saving")
            site.settle(camera_photograph(first, "L", DOUBTFUL))
        grader.reads("because the page had just changed")
        grader.reads("not saved, because the images of the left eye have changed")
        grader.press("ArrowDown")
        grader.looks_at("Left eye, image 3 of 3")
        assert site.count("reviews") == 1
        grader.press("1")
        grader.reads("Saved. Left eye: Scars.")
        grader.reads("Stability check", "#pathway")
        grader.looks_at("Left eye, image 3 of 3")  # and not the fellow eye
        assert page.reload().status == 200

        site.settle()
        grader.looks_at("Right eye, image 1 of 1")
        with grader.slow_answer("**/next"):
            grader.press("n", "2")
            grader.reads("was not used")
        grader.reads("P2", ".banner")
        grader.reads("was not used")

        grader.press("u")
        grader.looks_at("Unknown side, image 1 of 1")
        grader.press("3", "2")
        grader.reads("Saved. Unknown side: Cannot judge.")
        expect(page.locator("#eye-U .review button")).to_have_count(3)
        grader.press("m", "l")
        grader.looks_at("Left eye, image 2 of 2")

        # A verdict on an eye waits for each of its images.
        grader.press("r")
        grader.looks_at("Right eye, image 1 of 2")
        grader.press("Shift+Digit1")
        grader.reads("Saved. Right eye, image 1 of 2: Scars.")
        grader.press("2")
        grader.reads("you had not seen every image")
        grader.looks_at("Right eye, image 2 of 2")
        grader.press("2")
        grader.reads("It replaces the marks on single images (1).")
        grader.press("l")
        grader.looks_at("Left eye, image 1 of 2")
        grader.press("3", "1")
        grader.reads("could not judge it: too dark", "#eye-L")
        site.settle()
        grader.press("n")
        grader.reads("Nothing waits for review", "main")

    assert site.eyes(first) == {"R": "absent", "L": "present"}
    assert site.eyes(second) == {"R": "absent", "L": "undetermined"}
    reasons = site.sql("SELECT reason FROM reviews ORDER BY id")
    assert [each for (each,) in reasons] == [None, None, "blurred", None, None, "dark"]
    assert [read(each).pathway for each in pacs.received[-2:]] == [
        "stability_check",
        "manual_review",
    ]


def test_a_masked_reading_that_disagrees_goes_to_a_third(sqlite_site, sit_down):
    site, header = sqlite_site, study()
    site.restart(triage={"sample_share": 1})
    site.settle(camera_photograph(header, "L", DOUBTFUL), camera_photograph(header, "L"))
    review(site.node, header.study_instance_uid, Side.LEFT, EyeVerdict.ABSENT, "ann")
    site.settle()

    with served(site) as address:
        grader = sit_down(address, "grader")
        page = grader.page
        grader.click("Audit 1 waiting", "link")
        grader.looks_at("Left eye, image 1 of 2")
        assert_on_one_screen(page, 800)
        grader.press("2", "Enter")
        grader.reads("you had not seen every image")
        grader.looks_at("Left eye, image 2 of 2")
        grader.check_page(PHONE, TABLET)
        grader.press("z")
        expect(page.locator(".chosen .photograph")).to_have_js_property("naturalWidth", 3504)
        grader.press("1", "Enter")
        grader.reads("No eye waits for you", "main")
        site.settle()
        assert site.eyes(header) == {"L": "undetermined"}

        third = sit_down(address, "administrator")
        third.reads("two people disagree", "table")
        third.click("P1", "link")
        third.reads("grader: Scars, in the masked audit", "#eye-L")
        third.looks_at("Left eye, image 1 of 2")
        third.press("ArrowDown")
        third.looks_at("Left eye, image 2 of 2")
        third.press("2")
        third.reads("needs your reason")
        third.press("Escape")
        third.reads("Nothing was saved")
        third.press("1")
        third.reads("it decides between two people")
        third.page.keyboard.type("3 pigmented burns")
        third.check_page()
        third.press("Enter")
        third.reads("Saved. Left eye: Scars.")
        third.reads("Stability check", "#pathway")
    assert site.sql("SELECT reviewer, role, why FROM reviews WHERE id > 1 ORDER BY id") == [
        ("grader", "disputes", None),
        ("administrator", "decides", "3 pigmented burns"),
    ]


def test_the_viewer_on_a_laptop_a_tablet_and_a_phone(sqlite_site, sit_down):
    site = sqlite_site
    earlier, today = study(study_date="20250301", accession_number="A0"), study()
    site.settle(camera_photograph(earlier, "L", SCARRED))
    site.settle(*(camera_photograph(today, side, DOUBTFUL) for side in "LRR"))

    with served(site) as address:
        grader = sit_down(address + page_of(today), "grader", has_touch=True)
        page = grader.page
        grader.press("l")
        grader.looks_at("Left eye, image 1 of 1")
        outline = page.locator(".now.chosen .outline")
        expect(outline).to_be_visible()
        page.wait_for_load_state("networkidle")
        assert outline.evaluate("image => image.naturalWidth") > 0
        grader.press("o")
        expect(outline).to_be_hidden()

        colour = middle_of_viewer(page)
        grader.press("g")
        red_free = middle_of_viewer(page)
        assert np.abs(red_free - colour[..., 1:2]).max() <= 2
        grader.press("k")
        assert middle_of_viewer(page).std() > 1.5 * red_free.std()
        grader.press("g", "k", "e")
        grader.reads("Earlier visit: 2025-03-01", ".then.chosen")
        now, then = (each.bounding_box() for each in page.locator(".chosen .frame").all())
        assert now["x"] + now["width"] <= then["x"] and now["height"] == then["height"]
        grader.check_page()
        grader.press("e", "h")
        grader.reads("2025-03-01", "dialog[open]")
        grader.check_page(PHONE)
        grader.press("Escape")

        for (width, height), least in ((LAPTOP, 800), (NARROW, 600), (TABLET, 700)):
            page.set_viewport_size({"width": width, "height": height})
            assert_on_one_screen(page, least)

        picture = page.locator(".now.chosen .photograph")
        fingers = page.context.new_cdp_session(page)
        whole = picture.bounding_box()
        page.locator(".now.chosen .frame").tap()
        zoomed = picture.bounding_box()
        assert zoomed["width"] == pytest.approx(3 * whole["width"], abs=2)
        for kind, x in (("Start", 400), ("Move", 350), ("Move", 300), ("End", None)):
            touch = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": 400}] if x else []}
            fingers.send("Input.dispatchTouchEvent", touch)
        assert picture.bounding_box()["x"] == pytest.approx(zoomed["x"] - 100, abs=3)
        expect(picture).to_have_js_property("naturalWidth", 3504)


def test_logins_and_searches_behind_a_tls_proxy(sqlite_site, sit_down, program, tmp_path):
    site, name = sqlite_site, "Featherstonehaugh-Cholmondeley^Alexandrina Wilhelmina"
    header = site.visit(
        "1234567890", left=DOUBTFUL, accession_number="Acc20260301", patient_name=name
    )
    site.visit("X" * 64, right=BLACK, accession_number="Y" * 16, patient_name="Z" * 64)

    with (
        served(site, proxies=["127.0.0.1"]) as behind,
        tls_proxy(program("nginx"), behind, tmp_path / "proxy") as address,
    ):
        grader = sit_down(f"{address}/?pathway=manual_review", "grader")
        page = grader.page
        expect(page).to_have_url(f"{address}/?pathway=manual_review")
        for width in (900, 1024):
            page.set_viewport_size({"width": width, "height": 600})
            for text in ("1234567890", "Acc20260301", "2026-03-01"):
                assert page.get_by_text(text).first.evaluate(LINES_OF_TEXT) == 1, text
        grader.check_page(NARROW, TABLET, PHONE)

        page.get_by_role("searchbox").fill("aCC20260301")
        grader.press("Enter")
        grader.reads("Studies of", "h1")
        assert "20260301" not in page.url
        grader.click("1234567890", "link")
        grader.looks_at("Left eye, image 1 of 1")
        page.go_back()
        grader.click("1234567890", "link")
        grader.looks_at("Left eye, image 1 of 1")

        old_tab = Person(page.context.new_page())
        old_tab.page.goto(address)
        site.advance(minutes=31)
        grader.press("1")
        grader.reads("The form is kept", ".login")
        grader.check_page(PHONE)
        grader.log_in("grader")
        grader.reads("Saved. Left eye: Scars.")
        expect(page).to_have_url(address + page_of(header))
        assert site.sql("SELECT reviewer, verdict FROM reviews") == [("grader", "present")]

        [first_cookie] = page.context.cookies()
        assert first_cookie["secure"]
        page.goto(f"{address}/login")
        grader.log_in("administrator")
        [second_cookie] = page.context.cookies()
        old_tab.click("Log out")
        old_tab.reads("Log in", "h1")
        for cookie in (first_cookie, second_cookie):
            with Visitor(behind, headers={"Cookie": "{name}={value}".format(**cookie)}) as copy:
                assert copy.get("/").status_code == 303


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_an_administrator_on_postgresql(site, pacs, sit_down):
    pacs.status = 0xA700
    site.send_to(pacs)
    held, seated = study("P1"), study("P3", accession_number="A3", patient_name="Roe^Rita")
    site.settle(photograph(held, "R"), photograph(held, "L", PatientID="OTHER"))
    site.visit("P2", left=DOUBTFUL, accession_number="A2")
    site.advance(hours=2)
    newer = site.new_model(lambda _: SCARRED)

    with served(site) as address:
        site.receive(photograph(seated, "R"))
        site.score()
        admin = sit_down(f"{address}/operations", "administrator")
        admin.reads("Doe, Jane (OTHER)", "#problems")
        admin.click("Resolve", "link")
        admin.check_page(NARROW, PHONE)
        admin.confirm("Keep receipt 1, of Doe, Jane (P1)")
        admin.reads("Resolved", "#outcome")
        admin.click("Test: pacs")
        admin.reads("pacs answers", "#outcome")
        pacs.status = 0
        admin.click("Retry now: pacs")
        admin.reads("will try again now: 1", "#outcome")
        site.settle()
        assert len(pacs.received) == 3

        models.activate(site.node, newer, "engineer")
        admin.confirm("Start a rescoring")
        admin.reads("has become active", "#outcome")  # the page had named another model
        admin.confirm("Start a rescoring")
        admin.reads("has started", "#outcome")
        advance_runs(site.node)
        admin.page.reload()
        admin.reads("0 of 3 studies", "#run-1")
        admin.check_page(NARROW, TABLET, PHONE)
        admin.click("Stop: run 1")
        admin.reads("Stopped by hand", "#run-1")
        admin.confirm("Roll back")
        admin.reads("is active again", "#outcome")
        admin.check_page()

    for action in (
        "study_resolved",
        "destination_checked",
        "resend_requested",
        "rescoring_stopped",
        "model_rolled_back",
    ):
        assert [actor for actor, _ in site.audit(action)] == ["administrator"], action
