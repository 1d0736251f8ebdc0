import json
import threading
from datetime import date
from io import BytesIO

import pytest
from pydicom import dcmread, uid

from laserscar_pacs.config import load_settings
from laserscar_pacs.db import audit
from laserscar_pacs.db.work import reconciliations, uptime
from laserscar_pacs.dicom.network.search import Search
from laserscar_pacs.errors import ConflictError, SettingsError
from laserscar_pacs.jobs.corrections.erase import erase
from laserscar_pacs.jobs.corrections.patients import PatientReference
from laserscar_pacs.jobs.lifecycle import backfill
from laserscar_pacs.jobs.lifecycle.fetch import open_archive
from laserscar_pacs.jobs.lifecycle.reconcile import Reconciler, give_up, reconcile_now
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.jobs.operations.reconciliation import advice_on_reconciling, try_archive
from laserscar_pacs.jobs.operations.status import read_status
from tests.support.command import laserscar
from tests.support.peers import PATIENCE, free_port
from tests.support.reconciling import compare, photographed, start, told
from tests.support.site import photograph, study

ONE_SERIES = {"SeriesInstanceUID": "1.2.3"}


def kinds(site):
    return [problem.kind for problem in site.problems()]


def test_dropped_photographs_are_fetched_and_reported_as_live_work(site, archive, pacs):
    start(site, archive, pacs)
    whole, half, _ = (photographed(archive, each) for each in ("WHOLE", "HALF", "NONE"))
    site.settle(*whole, half[0])
    assert told(pacs) == {"WHOLE": "stability_check", "HALF": "dr_grading"}

    assert compare(site) == (3, 3, 3)
    assert told(pacs) == dict.fromkeys(["WHOLE", "HALF", "NONE"], "stability_check")
    assert {row["origin"] for row in site.rows("study")} == {"live"}
    assert (compare(site), len(archive.sent), len(pacs.received)) == ((3, 3, 0), 3, 4)
    assert (kinds(site), read_status(site.node).reconciliation.difference) == ([], 0)


def test_an_image_that_replaced_another_is_missed_by_no_count(live, archive):
    right, left = photographed(archive, "P1", **ONE_SERIES)
    deleted = photograph(study(), "L", **ONE_SERIES)
    for keyword in ("StudyInstanceUID", "AccessionNumber", "StudyTime"):
        deleted[keyword] = right[keyword]
    live.settle(right, deleted)
    assert (compare(live), archive.sent) == ((1, 1, 1), [left.SOPInstanceUID])


def test_what_the_node_should_not_have_is_neither_counted_nor_fetched(live, archive, pacs):
    start(live, archive, pacs, modalities=["op", "OT", "XC", "SR", "DOC"])
    live.restart(destinations=[pacs.destination(content=["report", "overlays", "pdf"])])
    purged, withdrawn = photographed(archive, "PURGED"), photographed(archive, "WITHDRAWN")
    live.settle(*purged, withdrawn[0])
    live.do("studies", "withdraw", withdrawn[0].StudyInstanceUID)
    live.advance(days=10_000)  # the command used the real clock
    live.settle()
    live.advance(days=-10_000)
    archive.objects += [dcmread(BytesIO(each)) for each in pacs.received]
    photographed(archive, "OCT", Modality="OPT")
    for each in photographed(archive, "RAW"):
        each.SOPClassUID = uid.RawDataStorage
    live.restart(retention={"max_gigabytes": 1e-9})
    purge(live.node)
    assert (live.files(), compare(live), archive.sent) == ([], (1, 1, 0), [])


def test_an_erased_patient_is_never_fetched_back(site, archive, pacs):
    start(site, archive, pacs)
    site.settle(*photographed(archive, "GONE"), *photographed(archive, "KEPT"))
    photographed(archive, "GONE")  # it never came here
    erase(site.node, PatientReference("GONE"), "admin")
    assert (compare(site), archive.sent) == ((1, 1, 0), [])
    with open_archive(site.node, archive.destination(), ["OP"], "get") as source:
        assert backfill.make_plan(site.node, source, [Search(patient_id="GONE")]).studies == []
    assert "GONE" not in str(site.sql("SELECT * FROM erased_patients"))

    photographed(archive, "GONE", PatientBirthDate="19991231")  # somebody else has that ID
    site.advance(days=2)
    photographed(archive, "GONE", "20260303")  # and the patient comes for a new visit
    assert compare(site) == (3, 3, 4)


def test_an_erasure_during_a_fetch_holds(live, archive):
    photographed(archive, "GONE", **ONE_SERIES)
    archive.on_send = lambda: archive.sent and erase(live.node, PatientReference("GONE"), "admin")
    compare(live)
    assert (len(archive.sent), live.count("studies"), live.files()) == (2, 0, [])
    assert "not_fetched" not in kinds(live)


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_image_that_was_erased_from_anothers_study_stays_erased(live, archive, is_listed):
    right, left = photographed(archive, "KEPT", **ONE_SERIES)
    left.PatientID = "GONE"
    live.settle(right, left)
    [(receipt,)] = live.sql("SELECT object_id FROM receipts WHERE patient_id = 'KEPT'")
    live.do("resolve", right.StudyInstanceUID, "--keep", receipt)
    erase(live.node, PatientReference("GONE"), "admin")
    archive.objects.reverse()
    archive.refused = set() if is_listed else {"IMAGE"}
    compare(live)
    assert (archive.sent, "not_fetched" in kinds(live)) == ([], not is_listed)


@pytest.mark.parametrize(
    "shortcoming",
    [
        {"caps": {"STUDY": 2}},
        {"caps": {"SERIES": 2}},
        {"caps": {"IMAGE": 2}},
        {"counts": False},
        {"counts": False, "caps": {"STUDY": 2, "SERIES": 2, "IMAGE": 2}},
        {"refused": {"IMAGE"}},
        {"refused": {"IMAGE"}, "counts": False},
    ],
    ids=str,
)
def test_an_archive_that_says_too_little_hides_nothing(live, archive, shortcoming):
    vars(archive).update(shortcoming)
    long_series, many_series = study("P1", study_time="09"), study("P2", study_time="08")
    archive.objects += [photograph(long_series, "R", **ONE_SERIES) for _ in range(3)]
    archive.objects += [photograph(many_series, "R", SeriesInstanceUID=f"1.{n}") for n in range(3)]
    live.receive(*archive.objects[:2], *archive.objects[3:5])
    photographed(archive, "P3")
    assert (compare(live), len(live.files()), kinds(live)) == ((3, 3, 4), 8, [])


def test_answers_that_cannot_be_shown_to_be_whole_are_a_problem(live, archive):
    archive.caps = {"STUDY": 2}
    archive.objects += [photograph(study("P1"), "R") for _ in range(3)]
    compare(live)
    assert ["cuts its answers short" in each.detail for each in live.problems()] == [True]


@pytest.mark.parametrize("fault", ["down", "refuses", "shows nothing", "unknown attribute"])
def test_a_comparison_that_fails_is_a_problem_and_not_a_zero(live, archive, pacs, fault):
    live.settle(*photographed(archive, "P1"))
    held, archive.objects = archive.objects, [] if fault == "shows nothing" else archive.objects
    archive.refused = {"STUDY"} if fault == "refuses" else set()
    if fault == "down":
        live.restart(reconciliation={"archive": f"PACS@127.0.0.1:{free_port()}", "method": "get"})
    if fault == "unknown attribute":
        start(live, archive, pacs, only={"protocol_name": ["*"]})
    in_archive, _, _ = compare(live)
    assert (in_archive, kinds(live)) == (
        0 if fault == "shows nothing" else None,
        ["not_reconciled"],
    )
    assert "The comparison failed" in live.run("status").out

    archive.objects, archive.refused = held, set()
    start(live, archive, pacs)
    assert (compare(live), kinds(live)) == ((1, 1, 0), [])


def test_a_study_that_cannot_be_fetched_stays_a_problem_until_a_person_gives_it_up(live, archive):
    _, left = photographed(archive, "P1")
    archive.lost = {left.SOPInstanceUID}
    assert compare(live) == (1, 0, 1)
    shown = live.run("status", "--format", "json").json["reconciliation"]
    assert [shown[name] for name in ("studies_in_archive", "studies_here", "difference")] == [
        1,
        0,
        1,
    ]
    for _ in range(2):  # until it is far from recent
        live.advance(days=30)
        compare(live)
    [problem] = live.problems()
    assert (problem.study_instance_uid, "1 of 2 images" in problem.detail) == (
        left.StudyInstanceUID,
        True,
    )
    give_up(live.node, [left.StudyInstanceUID], "admin")
    assert (kinds(live), compare(live), kinds(live)) == ([], (0, 0, 0), [])


def test_an_image_that_is_refused_here_is_missing_until_the_cause_is_removed(live, archive):
    _, left = photographed(archive, "P1")
    left.add_new("EncapsulatedDocument", "OB", bytes(2 << 20))
    live.restart(listener={"max_object_megabytes": 2})
    assert (compare(live), "not_fetched" in kinds(live)) == ((1, 0, 1), True)
    live.restart(listener={})
    assert compare(live) == (1, 1, 1)


def test_a_site_limits_it_to_what_it_routes(live, archive, pacs):
    only = {"station_name": ["fundus*", "van [1]"], "patient_id": ["S*"]}
    start(live, archive, pacs, only=only, modalities=["OP", "XC"])
    photographed(archive, "S1", StationName="FUNDUS2")
    photographed(archive, "S2", StationName="VAN [1]", Modality="XC")
    photographed(archive, "S3", StationName="CLINIC")
    photographed(archive, "RESEARCH", StationName="FUNDUS2")
    assert (compare(live), set(told(pacs))) == ((2, 2, 4), {"S1", "S2"})


def test_no_study_from_before_the_node_was_installed_or_went_live_is_reported(site, archive, pacs):
    photographed(archive, "BEFORE", "20260228")
    start(site, archive, pacs, "silent")
    photographed(archive, "TRIAL", "20260301")
    site.advance(days=2)
    assert (compare(site), site.rows("study")[0]["origin"]) == ((1, 1, 2), "silent")

    photographed(archive, "LATE IN THE TRIAL", "20260302")
    start(site, archive, pacs)
    photographed(archive, "LIVE", "20260303")
    compare(site)
    assert set(told(pacs)) == {"LIVE"}
    reconcile_now(site.node, since=date(2026, 3, 2))
    site.settle()
    assert set(told(pacs)) == {"LIVE", "LATE IN THE TRIAL"}


def test_an_outage_of_any_length_and_a_late_upload_are_covered(live, archive, pacs):
    compare(live)
    photographed(archive, "EARLY IN THE OUTAGE", "20260302")
    live.advance(days=40)
    live.receive(photographed(archive, "UPLOADED LATE", "20250101")[0])
    assert (compare(live), set(told(pacs).values())) == ((2, 2, 3), {"stability_check"})


def test_when_a_comparison_is_due(site, archive, pacs):
    start(site, archive, pacs)
    listener = Reconciler(site.node, threading.Event())

    def runs_after(reconciler=listener, **time):
        site.advance(**time)
        before = site.count("reconciliations")
        reconciler.run_if_due()
        return site.count("reconciliations") > before

    assert (runs_after(), runs_after(hours=12), runs_after(hours=2)) == (True, False, True)
    other_machine = Reconciler(site.node, threading.Event())
    assert (runs_after(other_machine, seconds=5), runs_after(seconds=5)) == (True, False)
    with site.database.write() as tx:  # as when the database is back
        uptime.note_running(tx, "listener")
    assert (runs_after(seconds=1), runs_after(seconds=1)) == (True, False)
    with site.database.write() as tx:
        audit.record(tx, audit.Action.DESTINATION_BACK, destination="pacs")
    assert (runs_after(minutes=1), runs_after(minutes=5), runs_after(hours=1)) == (
        False,
        True,
        False,
    )

    archive.refused = {"STUDY"}
    assert [runs_after(days=1), *(runs_after(seconds=30) for _ in range(3))] == [
        True,
        True,
        False,
        True,
    ]
    archive.refused = set()
    assert (runs_after(minutes=2), runs_after(hours=2), kinds(site)) == (True, False, [])
    site.advance(days=1, hours=3)
    assert kinds(site) == ["not_reconciled"]


def test_one_machine_compares_at_a_time_and_another_takes_over_from_a_dead_one(site, archive, pacs):
    start(site, archive, pacs)
    survivor = Reconciler(site.node, threading.Event())
    survivor.run_if_due()
    with site.database.write() as tx:
        reconciliations.begin(tx, "pacs", tx.now.date())
    photographed(archive, "P1")
    survivor.run_if_due()
    with pytest.raises(ConflictError):
        reconcile_now(site.node)
    assert archive.sent == []
    site.advance(reconciliations.LEASE_SECONDS)
    survivor.run_if_due()
    assert len(archive.sent) == 2


def test_a_stop_does_not_wait_for_a_stalled_archive(live, archive):
    stopping = threading.Event()
    archive.on_find = lambda: stopping.set() or archive.closing.wait(PATIENCE)
    Reconciler(live.node, stopping).run_if_due()
    assert (read_status(live.node).reconciliation, kinds(live)) == (None, [])
    with live.database.read() as tx:
        assert reconciliations.was_cut_off(tx)


def test_no_answer_is_lost_when_the_librarys_thread_runs_during_a_search(live, archive):
    photographed(archive, "P1")
    with open_archive(live.node, archive.destination(), ["OP"], "get") as source:
        dimse = source._association().dimse
        dimse.msg_queue.put((1, "an answer"))
        assert (dimse.get_msg(block=False), dimse.get_msg(block=True)) == (
            (None, None),
            (1, "an answer"),
        )


def test_the_starter_settings_reconcile_and_doctor_warns_of_a_node_that_does_not(
    live, archive, pacs
):
    laserscar("init", file := live.folder / "laserscar.toml")
    assert (load_settings(file).reconciliation.enabled, load_settings().reconciliation.enabled) == (
        True,
        False,
    )
    assert (advice_on_reconciling(live.node), "allows C-GET" in try_archive(live.node)) == (
        None,
        True,
    )
    start(live, archive, pacs, enabled=False)
    checks = json.loads(live.run("doctor", "--format", "json").out)
    assert [
        c["passed"] and "[reconciliation]" in c["fix"]
        for c in checks
        if c["name"] == "reconciliation"
    ] == [True]
    start(live, archive, pacs, "silent", enabled=False)
    assert advice_on_reconciling(live.node) is None


def test_settings_that_cannot_work_are_named(live, archive, pacs):
    live.restart(destinations=[pacs.destination(), archive.destination()], reconciliation={})
    assert "pacs or archive" in live.problems()[0].remedy
    live.restart(reconciliation={"archive": "archive"}, listener={"allowed_callers": ["CAMERA"]})
    with pytest.raises(SettingsError, match="ARCHIVE in listener"):
        try_archive(live.node)
    (file := live.folder / "wrong.toml").write_text("[reconciliation]\nonly = {station = ['A']}")
    with pytest.raises(SettingsError, match=r"station is none of .* station_name"):
        load_settings(file)
