from io import BytesIO

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from laserscar_pacs.db.work import heartbeats, report_requests
from laserscar_pacs.jobs.analysis.site_report import requested
from tests.support.site_reports import LIMITS, run_trial, start
from tests.support.web import served
from tests.web.browser import LAPTOP, PHONE, Person


@pytest.mark.parametrize("database_url", [None])
def test_an_administrator_makes_reports_and_a_viewer_reads_them(site, visit):
    run_trial(site)
    admin, viewer = visit("administrator"), visit("viewer")
    form = admin.get("/reports")
    assert admin.submit("/reports/go-live", form, since="", until="").status_code == 303
    assert admin.submit("/reports/monthly", form, month="2026-03").status_code == 303
    assert admin.submit("/reports/monthly", form, month="March").status_code == 422
    assert admin.submit("/reports/go-live", form, since="0001-01-01").status_code == 422
    assert admin.submit("/reports/go-live", form, csrf="old").status_code == 403
    assert site.count("site_reports") == 0
    requested.make_requested(site.node)
    listing = viewer.get("/reports")
    assert "Monthly report 2" in listing.text and "Make a" not in listing.text
    assert viewer.submit("/reports/go-live", listing).status_code == 403
    assert site.count("site_reports") == 2

    assert "MISSED-1" not in viewer.get("/reports/1").text and site.audit("viewed") == []
    saved = viewer.get("/reports/1?patient_data=true&save=true")
    assert "MISSED-1" in saved.text and len(site.audit("viewed")) == 2
    assert saved.headers["content-disposition"] == 'attachment; filename="go-live-report-1.html"'
    assert "<script" not in saved.text and "Content-Security-Policy" in saved.text
    assert saved.headers["cache-control"] == "no-store"
    assert viewer.get("/reports/3").status_code == 404
    for stranger in (visit(), visit("photographer")):
        for path in ("/reports", "/reports/1?patient_data=true"):
            assert stranger.get(path).status_code in (303, 403)


def test_the_page_shows_the_last_report_while_a_worker_makes_the_next(site, visit, monkeypatch):
    run_trial(site)
    admin, seen, gather = visit("administrator"), [], requested.gather
    assert "has not begun" in admin.act("/reports/monthly", admin.get("/reports"), month="2099-01")
    admin.act("/reports/monthly", admin.get("/reports"), month="2026-02")
    requested.make_requested(site.node)
    admin.act("/reports/go-live", admin.get("/reports"))
    assert "no worker is running" in admin.get("/reports").text
    with site.database.write() as tx:
        heartbeats.beat(tx, "reporter", None)
    assert "is waiting to be made" in admin.get("/reports").text

    def watched(*arguments, **options):
        requested.make_requested(site.node)  # a second worker finds nothing to do
        seen.append(admin.get("/reports").text)
        return gather(*arguments, **options)

    monkeypatch.setattr(requested, "gather", watched)
    requested.make_requested(site.node)
    [meanwhile], afterwards = seen, admin.get("/reports").text
    assert "is being made" in meanwhile and "Monthly report 1" in meanwhile
    assert "is being made" not in afterwards and "Go-live report 2" in afterwards
    assert [actor for actor, _ in site.audit("site_report_made")] == ["administrator"] * 2


def test_a_report_outlasts_one_crash_and_a_failure_is_shown(site, visit):
    admin = visit("administrator")

    def page_after(crashes):
        admin.act("/reports/go-live", admin.get("/reports"))
        for _ in range(crashes):
            with site.database.write() as tx:
                assert report_requests.claim(tx, requested.LEASE_SECONDS)
            site.advance(minutes=2)
        requested.make_requested(site.node)
        return admin.get("/reports").text

    assert "could not be made: the worker was interrupted 2 times" in page_after(crashes=2)
    page = page_after(crashes=1)
    assert "could not be made" not in page and "Go-live report 1" in page
    assert (site.count("site_reports"), site.count("site_report_requests")) == (1, 0)


def test_a_report_shows_and_prints_in_a_browser(sqlite_site, program):
    start(sqlite_site, acceptance=LIMITS)
    run_trial(sqlite_site)
    with served(sqlite_site) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        person, refused = Person(page := browser.new_page()), []
        page.on("console", lambda line: "Policy" in line.text and refused.append(line.text))
        page.goto(f"{address}/reports")
        person.log_in("administrator")
        person.click("Make a go-live report")
        person.reads("no worker is running", "#requests")
        person.check_page(PHONE, LAPTOP)
        requested.make_requested(sqlite_site.node)
        person.reads("Go-live report 1", "table")  # the page has loaded itself again
        person.check_page(PHONE, LAPTOP)
        person.click("2, with patient data", "link")
        page.wait_for_url("**/reports/1?*")
        assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [400, 400]
        assert refused == []
        assert not (faults := Axe().run(page)).violations_count, faults.generate_report()
        sheets = [each.extract_text() for each in PdfReader(BytesIO(page.pdf(format="A4"))).pages]
        page.evaluate("window.print = () => { document.title = 'printed'; }; 0")
        person.click("Print")
        assert page.title() == "printed"
        person.click("All reports", "link")
        person.reads("Go-live report 1", "table")
        browser.close()
    assert "All reports" not in sheets[0]
    assert "Not met" in sheets[0] and "Signature" in sheets[-2]
    assert ["MISSED-1" in each for each in sheets] == [False] * (len(sheets) - 1) + [True]
