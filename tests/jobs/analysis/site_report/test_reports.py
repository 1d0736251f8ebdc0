import json
import os
import re
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from laserscar_pacs.db import sample
from laserscar_pacs.db.tables import uptime
from laserscar_pacs.db.work import contacts
from laserscar_pacs.jobs.analysis.drift import Flag, FlagKind
from laserscar_pacs.jobs.analysis.site_report import keep
from laserscar_pacs.jobs.analysis.site_report.contents import gather
from laserscar_pacs.jobs.analysis.site_report.page import write_page
from laserscar_pacs.jobs.analysis.site_report.period import Kind, Period
from laserscar_pacs.jobs.corrections import masked_reading
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.jobs.operations import doctor
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.model.bundle import shipped_bundle
from laserscar_pacs.rules.triage import EyeVerdict
from tests.support.site import photograph, study
from tests.support.site_reports import LIMITS, ODD_CAMERA, run_trial, start, words

MARCH = date(2026, 3, 1)


def at(month, day, hour=0, minute=0):
    return datetime(2026, month, day, hour, minute, tzinfo=UTC)


def copy(site, number, patient_data=False):
    return keep.copy_of(site.node, number, "officer", patient_data=patient_data)


def go_live(site, **options):
    return copy(site, keep.make_go_live(site.node, "officer", **options))


def march(site):
    return copy(site, keep.make_monthly(site.node, "officer", MARCH))


def test_the_go_live_report_reads_each_limit_and_agrees_with_trial(sqlite_site):
    site = sqlite_site
    start(site, mode="silent", acceptance=LIMITS)
    run_trial(site)
    page = go_live(site)
    assert "Of 3 acceptance limits: 1 not met, 1 with too few cases to tell, 1 met." in words(page)
    for name, rate in site.run("trial", "--format", "json").json["overall"]["accuracy"].items():
        if name not in ("cleared", "precision"):
            shown = words(page, name)
            assert f"{rate['count']} of {rate['of']}" in shown
            ends = map(float, re.search(r"([\d.]+) to ([\d.]+) %", shown).groups())
            assert list(ends) == pytest.approx([100 * rate["low"], 100 * rate["high"]], abs=0.051)
    assert words(page, "lasered_not_absent").endswith("At least 99 % Set 1 Mar 2026 ✕ Not met")
    assert words(page, "specificity").endswith("✓ Met")
    assert words(page, "ungradable").endswith(
        "Too few cases So far it falls short. At this rate it cannot be met."
    )
    assert "Scars 1 1 2 missed 4 No scars 0 1 2 3" in words(page, "accuracy")
    assert "Left out, since the programme gave no grade: 1 eye." in words(page, "accuracy")
    groups = re.findall(r"<bdi>([^<]*)</bdi><small>(\d) eyes?, (\d) scarred", page)
    assert [" ".join(each) for each in groups[2:]] == [
        *("Canon 5 2", "Under 40 2 2", "60 to 74 2 2", "75 and over 2 0", "Not recorded 1 0"),
        *("Female 4 2", "Male 2 2", "Not recorded 1 0"),
    ]
    assert "Canon 1 Mar 2026 to 1 Mar 2026 3 16.7 % 1 of 6" in words(page, "cameras")
    assert "4 studies of this period, with 8 photographs of 4 patients" in words(page, "activity")
    assert "too few studies to tell" in words(page, "drift")
    assert "cleared 2 eyes in which people found scars" in words(page, "concerns")
    assert ODD_CAMERA in words(page, "groups") and ODD_CAMERA not in page
    assert not re.search(r"<script|<link|href=|src=|url\(", page)
    site.do("test-set", "lock", "--patient", site.visit("UNGRADED").patient_id)
    assert "No grade of the programme's can be used" in words(go_live(site, test_set=True))


def test_no_report_keeps_patient_data_so_none_outlives_an_erasure(site):
    headers = run_trial(site)
    number = keep.make_go_live(site.node, "officer")
    whole, plain = copy(site, number, patient_data=True), copy(site, number)
    assert "Patient MISSED-1, right eye" in words(whole) and whole.count("<img") == 2
    assert "OTHER-" not in whole
    assert site.audit("viewed") == [("officer", {"site_report": number})] * 2
    stored = str(site.sql("SELECT * FROM site_reports"))
    named = [text for h in headers for text in (h.accession_number, h.study_instance_uid)]
    for secret in ("MISSED-", "OTHER-", "Doe", "base64", *named):
        assert secret not in plain and secret not in stored

    site.do("patients", "erase", "MISSED-1", "--yes")
    after = copy(site, number, patient_data=True)
    assert "MISSED-1" not in after and headers[0].accession_number not in after
    assert "has been erased: 1 eye" in words(after) and after.count("<img") == 1
    assert copy(site, number) == plain

    site.sql("UPDATE studies SET awaits_review = false")
    site.restart(retention={"max_age_days": 1})
    site.advance(days=2)
    purge(site.node)
    after = copy(site, number, patient_data=True)
    assert "Its photographs are no longer kept" in words(after) and "<img" not in after


def test_a_limit_that_is_eased_after_the_grades_says_so(sqlite_site):
    site = sqlite_site
    start(site, acceptance=LIMITS)
    run_trial(site)
    file = site.folder / "report.html"
    eased = {"LASERSCAR_ACCEPTANCE": json.dumps(LIMITS | {"min_lasered_not_absent": 0.01})}
    command = [sys.executable, "-X", "importtime", "-m", "laserscar_pacs", "report", "go-live"]
    environment = os.environ | site.environment() | eased
    ran = subprocess.run([*command, "--output", file], env=environment, capture_output=True)
    assert ran.returncode == 0 and not re.search(rb"\| +torch", ran.stderr)
    page = file.read_text()
    assert page.count("<img") == 2 and b"The file holds patient data" in ran.stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "not beforehand" in words(page, "lasered_not_absent")
    assert "not beforehand" not in words(page, "specificity")
    assert "1 limit was set or changed after grades were stored" in words(page, "concerns")
    assert words(page, "limit-changes").endswith("Scars not missed 99 % 1 %")

    site.now = datetime.now(UTC)  # commands go by the real clock
    start(site, triage={"absent_below": 0.01})
    assert "A threshold was changed after grades" in words(go_live(site), "concerns")

    site.do("report", "save", "1", "--no-patient-data", "--output", file)
    assert "MISSED-" not in file.read_text()
    _, listed = site.run("report", "list", "--format", "json").json
    assert (listed["limits"], listed["missed_scars"]) == ("met (2), too few cases (1)", 2)


def test_the_monthly_report_shows_the_audit_outages_and_changes(site, pacs):
    site.now = at(2, 20)
    start(site, acceptance={"max_audit_missed": 0.01}, destinations=[pacs.destination(name="pacs")])
    site.visit("FEBRUARY", "20260228")
    site.now = at(3, 2)
    start(site, triage={"sample_share": 1, "min_gradable_images": 1})
    site.visit("AUDITED", "20260302")
    for verdict in (EyeVerdict.PRESENT, EyeVerdict.ABSENT):
        with site.database.read() as tx:
            token = sample.next_for(tx, "ann")
        masked_reading.record_reading(site.node, token, verdict, "ann")
    site.settle()
    site.now = at(3, 10)
    second = models.activate(site.node, site.new_model(), "engineer")
    site.receive(photograph(study("WAITING", study_date="20260331"), "R"))
    for site.now, error in ((at(3, 20, 9), "refused"), (at(3, 20, 9, 45), None)):
        with site.database.write() as tx:
            contacts.note(tx, "pacs", error)
    with site.database.write() as tx:
        for process in ("listener", "scorer"):
            tx.insert(uptime, process=process, started_at=at(2, 20), seen_at=at(3, 15, 22))
            tx.insert(uptime, process=process, started_at=at(3, 16, 0, 30), seen_at=at(4, 7))
    site.now = at(4, 7)
    number = keep.make_monthly(site.node, "officer")
    page = copy(site, number, patient_data=True)

    assert "50.0 % 1 of 2" in words(page, "audit_missed")
    assert words(page, "audit_missed").endswith("Set 20 Feb 2026 ✕ Not met")
    assert words(page, "year").endswith("50.0 % 1 of 2 5.5 to 94.5 % 1 % ✕ Not met")
    assert "ann 0 2 0 2" in words(page, "graders")
    assert re.search("Patient AUDITED.* the masked audit.* scars, by a person", words(page))
    assert "Reported within 1 h: 1 of 2" in words(page, "activity")
    assert "later changed the next step of 1" in words(page, "activity")
    assert "No report has been made for 1 study" in words(page, "concerns")
    outages = words(page, "outages")
    assert "15 Mar 2026, 22:00 UTC 2 h 30 min Analysing, Receiving" in outages
    assert "20 Mar 2026, 09:00 UTC 45 min Link to pacs" in outages
    assert "Receiving 2 h 30 min 99.7 %" in outages and "pacs 2 0 0 s" in outages
    assert f"10 Mar 2026, 00:00 UTC {second} engineer" in words(page, "changes")
    assert "2 Mar 2026, 00:00 UTC Share drawn at random for the audit 0 1" in words(page, "changes")


def test_a_destination_is_not_called_working_while_the_node_was_silent(sqlite_site, pacs):
    site = sqlite_site
    start(site, mode="silent", destinations=[pacs.destination(name="pacs")])
    site.now = at(4, 2)
    start(site, mode="live")
    with site.database.write() as tx:
        tx.insert(uptime, process="listener", started_at=at(3, 1), seen_at=site.now)
        contacts.note(tx, "pacs")
    outages = words(march(site), "outages")
    assert "There was no outage" in outages and "pacs" not in outages


def test_the_schedule_makes_each_month_once_and_catches_up(site):
    def months_after(moment):
        site.now = moment
        with ThreadPoolExecutor(2) as workers:
            list(workers.map(keep.make_scheduled, [site.node] * 2))
        with site.database.read() as tx:
            return [each.since.month for each in reversed(keep.list_reports(tx))]

    assert months_after(at(4, 8)) == []
    start(site, site_reports={"monthly_cron": "0 6 7 * *", "timezone": "Asia/Tokyo"})
    assert months_after(at(3, 8)) == []  # the node did not exist in February
    assert months_after(at(4, 6, 20, 59)) == []
    assert months_after(at(4, 6, 21)) == months_after(at(5, 1)) == [3]
    assert months_after(at(6, 8)) == [3, 4, 5]


def test_a_report_on_nothing_claims_nothing(sqlite_site):
    for page in (go_live(sqlite_site), march(sqlite_site)):
        assert "No acceptance limit was stated" in words(page)
        assert "accuracy is not measured" in words(page, "concerns")
        assert "Not known" in words(page, "accuracy") and "Not known" in words(page, "outages")
    assert "The month is not over" in words(page)


def test_drift_is_named_on_the_first_page_and_explained_later(sqlite_site):
    report = gather(sqlite_site.node, Kind.MONTHLY, Period(MARCH, date(2026, 3, 31)))
    flags = [
        Flag(FlagKind.SCORES_DRIFTED, None, MARCH, "it rose"),
        Flag(FlagKind.QUIET, "Canon", MARCH, ""),
    ]
    cameras = replace(report.cameras, flags=flags, could_drift=True)
    page = write_page(replace(report, cameras=cameras), "officer")
    assert "The results drifted for all cameras. Gone quiet: Canon." in words(page, "concerns")
    assert "All cameras Week to 1 Mar 2026 It rose Canon After 1 Mar" in words(page, "drift")
    assert "No drift" not in page


def test_a_mistake_is_named_and_stores_nothing(sqlite_site):
    for arguments, cause in [
        ("monthly --month 2026-13", "write a month as 2026-01"),
        ("monthly --month 2999-01", "has not begun"),
        ("go-live --since 2026-02-01 --until 2026-01-01", "wrong way round"),
        ("go-live --since 2999-01-01", "has not come yet"),
        ("go-live --output report.pdf", "For a PDF, print it"),
        ("go-live --output no/such/report.html", "there is no folder"),
        ("go-live --test-set", "no patient is locked"),
        ("save 7", "there is no report 7"),
    ]:
        ran = sqlite_site.run("report", *arguments.split())
        assert (ran.code, cause in ran.err) == (2, True), ran.err
    assert sqlite_site.count("site_reports") == 0


def test_doctor_warns_of_a_node_without_limits_whatever_its_grades(sqlite_site):
    site = sqlite_site

    def warnings():
        checks = [each for each in doctor.examine(site.node) if each.passed and each.fix]
        return [each.name for each in checks if each.name not in ("SQLite", "fields")]

    assert warnings() == ["evidence"]
    inherited = shipped_bundle().manifest.training_images[:1]
    models.activate(site.node, site.new_model(training_images=inherited), "engineer")
    assert warnings() == ["evidence"]
    site.restart(mode="silent")
    assert warnings() == ["acceptance limits"]
    run_trial(site)
    assert "research and evaluation only" in words(go_live(site), "concerns")
    site.restart(mode="live")
    assert warnings() == ["evidence"]
    site.restart(acceptance={"min_specificity": LIMITS["min_specificity"]})
    assert warnings() == []


def test_neither_a_rescoring_nor_removing_a_limit_hides_a_bad_month(sqlite_site):
    site = sqlite_site
    start(site, acceptance=LIMITS)
    run_trial(site)
    site.do("models", "activate", site.new_model(lambda painted: 0.5))
    site.run("rescore", "--no-wait"), site.finish_runs()
    site.advance(days=1)
    start(site, acceptance={"min_specificity": LIMITS["min_specificity"]})
    concerns = words(march(site), "concerns")
    assert "cleared 2 eyes in which people found scars" in concerns
    assert "leaves out 2 of those missed scars" in concerns
    assert "“Scars not missed” was removed after the month began" in concerns
