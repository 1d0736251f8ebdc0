"""Each kind of action from a stale page, twice, and after the login ended, in real Chromium."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.corrections.review import review
from laserscar_pacs.jobs.lifecycle import models, rescore
from laserscar_pacs.jobs.pipeline import sampling
from laserscar_pacs.rules.triage import EyeVerdict, Side
from tests.jobs.pipeline.test_rejection import note
from tests.support.fields import field_photograph, gate_with_fields
from tests.support.site import BLACK, DOUBTFUL, SCARRED, photograph, read, study
from tests.support.web import served
from tests.web.browser import PHONE, Person, tls_proxy

pytestmark = pytest.mark.parametrize(
    "database_url", ["postgresql", "sqlite"], ids=["postgresql", "behind-tls"], indirect=True
)


@pytest.fixture
def address(site, pacs, database_url, program, tmp_path):
    site.send_to(pacs)
    site.restart(rescoring={"approval_above_studies": 0})
    with ExitStack() as stack:
        plain = stack.enter_context(served(site, proxies=[] if database_url else ["127.0.0.1"]))
        proxy = None if database_url else tls_proxy(program("nginx"), plain, tmp_path / "proxy")
        yield stack.enter_context(proxy) if proxy else plain


def test_a_grader(site, address, sit_down):
    first, second = study("P1"), study("P2")
    suspicious = photograph(first, "L", DOUBTFUL)
    site.settle(photograph(first, "R"), photograph(first, "L"), suspicious)
    site.settle(photograph(second, "L", DOUBTFUL), unknown := photograph(second, "U", BLACK))
    grader = sit_down(f"{address}/studies/{first.study_instance_uid}", "grader")
    page = grader.page
    grader.looks_at("Left eye, image 2 of 2")
    grader.press("ArrowUp")
    grader.looks_at("Left eye, image 1 of 2")

    # The page follows a move, and still refuses the verdict that was meant for the old images.
    correct.set_side(site.node, suspicious.SOPInstanceUID, Side.RIGHT, "bob")
    grader.reads("bob has set an image to the right eye")
    grader.press("1")
    grader.reads("Your review was not saved, because the images of the left eye have changed.")
    grader.check_page(PHONE)
    page.get_by_role("button", name="Left eye: No scars").dblclick()
    grader.reads("Saved already. Left eye: No scars.")
    assert site.count("reviews") == 1

    # A late scarred image takes the green line away, and the open history follows too.
    grader.press("h")
    site.settle(photograph(first, "L", SCARRED))
    grader.reads("the left eye now reads “Scars”")
    expect(page.locator("#notice.warning")).not_to_contain_text("Saved")
    grader.reads("bob set an image to the right eye", "#history[open]")
    grader.reads("Revision 2", "#history[open]")
    grader.press("h", "Escape")

    # "Not saved" outlasts an earlier save's answer, and holds N back once.
    grader.press("ArrowDown")
    grader.looks_at("Left eye, image 2 of 2")
    with grader.slow_answer("**/reviews"):
        page.get_by_role("button", name="Left eye, image 2 of 2: Scars").click()
        page.get_by_role("button", name="Right eye: Scars").click()
    grader.reads("Saved. Left eye, image 2 of 2: Scars.")
    grader.press("n")
    grader.reads("Press N again")
    grader.reads("Not saved: “Right eye: Scars”, because you had not seen every image.")
    page.get_by_role("button", name="Left eye: Scars").focus()
    grader.press("n")
    grader.reads("P2", ".banner")
    grader.reads("You left the previous study with something not saved.")
    assert page.evaluate("document.activeElement.tagName") == "BODY"

    # Another person's side is not overwritten, and their review blocks only its own eye.
    grader.press("u", "c")
    grader.reads("no verdict to confirm")
    with grader.slow_answer("**/side"):
        grader.press("m", "l")
        grader.reads("Saving")
        correct.set_side(site.node, unknown.SOPInstanceUID, Side.RIGHT, "bob")
        review(site.node, second.study_instance_uid, Side.RIGHT, EyeVerdict.UNDETERMINED, "ann")
    grader.reads("The side was not saved, because bob has set an image to the right eye.")
    grader.reads("ann has reviewed the right eye as “Cannot judge”")
    grader.press("l")
    grader.looks_at("Left eye, image 1 of 1")
    site.advance(minutes=31)
    grader.reads("Your login has ended")
    grader.press("2")
    grader.reads("The form is kept", ".login")
    grader.log_in("grader")
    grader.reads("Saved. Left eye: No scars.")
    grader.reads("The side was not saved")

    # A masked reading outlasts its login, and Enter on another button does not save it.
    site.settle(photograph(study("P3"), "R"))
    sampling.draw(site.node, 1, "bob", others=0)
    page.goto(f"{address}/audit")
    grader.looks_at("Right eye, image 1 of 1")
    grader.press("2")
    grader.click("Red-free")
    grader.press("Enter")
    expect(page.locator("[data-switch=red-free]")).to_have_attribute("aria-pressed", "false")
    site.advance(minutes=31)
    grader.press("2", "Enter")
    grader.reads("Your reading was not saved", ".login")
    assert site.count("masked_readings") == 0
    grader.log_in("grader")
    grader.reads("Your reading is saved.", "#outcome")
    assert site.sql("SELECT reader, verdict FROM masked_readings") == [("grader", "absent")]


def test_a_key_is_not_used_when_its_meaning_has_just_changed(site, address, sit_down):
    site.gate, header = gate_with_fields, study()
    left = field_photograph(header, "L", "disc")
    site.settle(field_photograph(header, "R", "macular"), left)
    grader = sit_down(f"{address}/studies/{header.study_instance_uid}", "grader")
    grader.looks_at("Right eye, image 1 of 1")
    grader.press("l")
    grader.looks_at("Left eye, image 1 of 1")
    grader.reads("Centred on the optic disc", ".now.chosen")

    # The chosen eye loses its image, so the viewer moves to the other eye.
    site.settle(note(left))
    grader.looks_at("Right eye, image 1 of 1")
    grader.press("1")
    grader.reads("the eye that you had chosen has no image left")

    # The verdict that C would confirm changes, although the images do not.
    site.visit(day="20250301", right=SCARRED)
    grader.reads("the right eye now reads “Undetermined”")
    grader.press("c")
    grader.reads("this eye's verdict has changed")

    # Another person logs in from another tab, and the page does not go on under the first name.
    other_tab = Person(grader.page.context.new_page())
    other_tab.page.goto(f"{address}/login")
    other_tab.log_in("administrator")
    grader.reads("administrator, administrator", ".account")
    assert site.count("reviews") == 0


def test_an_administrator(site, pacs, address, sit_down):
    right = study("P1", accession_number="A1")
    wrong = study("P2", accession_number="A1", patient_name="Roe^Rita")
    site.settle(photograph(right, "L"), photograph(wrong, "L"))
    held = f"{address}/operations/held/{right.study_instance_uid}"
    admin = sit_down(held, "administrator")
    page, old_tab = admin.page, Person(admin.page.context.new_page())
    old_tab.page.goto(held)

    # The study that is withdrawn is the one that the button names, whichever page it is on.
    admin.confirm("Withdraw the study of Roe, Rita (P2), with receipt 2")
    admin.reads("Withdrawn, as correction 1", "#outcome")
    old_tab.confirm("Withdraw the study of Doe, Jane (P1), with receipt 1")
    old_tab.reads("because the study is no longer held", "#outcome")
    site.settle()
    assert [read(each).patient_id for each in pacs.received] == ["P1"]
    admin.click("Open the study", "link")
    admin.reads("Left eye, 1 image: its study was withdrawn.", ".left-out")
    page.wait_for_load_state()
    admin.press("h")
    admin.confirm("Undo correction 1")
    admin.reads("Correction 1 is undone.")
    admin.click("Resolve it", "link")
    site.advance(minutes=31)
    admin.confirm("Keep receipt 1, of Doe, Jane (P1)")
    admin.log_in("administrator")
    admin.reads("Resolved", "#outcome")

    def run_that_waits():
        models.activate(site.node, site.new_model(lambda _: SCARRED), "bob")
        rescore.start_by_hand(site.node, Filters(), "bob")
        site.finish_runs()

    site.settle()
    run_that_waits()
    page.reload()
    run_that_waits()
    admin.confirm("Approve run 1")
    admin.reads("Nothing was approved, because approval is now needed for run 2", "#outcome")
    assert site.audit("rescoring_approved") == []

    with admin.twice("**/operations/rescore"):
        admin.confirm("Start a rescoring")
    admin.reads("Run 3 has started", "#outcome")
    page.goto(f"{address}/reports")
    with admin.twice("**/reports/monthly"):
        admin.click("Make a monthly report")
    admin.reads("The node will now make the monthly report", "#outcome")
    assert (len(site.runs()), site.count("site_report_requests")) == (3, 1)
