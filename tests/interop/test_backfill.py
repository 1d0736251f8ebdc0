import pytest
from pydicom import uid

from laserscar_pacs.dicom.network.search import Search
from laserscar_pacs.jobs.lifecycle import backfill
from laserscar_pacs.jobs.lifecycle.fetch import open_archive, store_fetched
from tests.support.live import LiveNode
from tests.support.network import part10
from tests.support.peers import Orthanc, free_port
from tests.support.photographs import as_compressed_dicom, encode, healthy_eye
from tests.support.site import SCARRED, photograph, study

DAYS = ["20240105", "20240105", "20240105", "20240105", "20240620", "20250301"]
FAST = ("--rate", 60000)


@pytest.fixture(scope="module")
def orthanc(program, tmp_path_factory):
    """It gives at most three answers to a search, and four studies share one second."""
    with Orthanc(program, tmp_path_factory.mktemp("orthanc"), {"LimitFindResults": 3}) as archive:
        for number, day in enumerate(DAYS):
            header = study(f"P{number}", study_date=day, accession_number=f"A{number}")
            archive.rest("/instances", part10(photograph(header, "L", SCARRED)))
        eye = healthy_eye(400)
        same = {"StudyInstanceUID": header.study_instance_uid, "PatientID": header.patient_id}
        jpeg = as_compressed_dicom(eye, encode(eye), ImageLaterality="R", **same)
        archive.rest("/instances", part10(jpeg))
        scan = photograph(header, "R", Modality="OPT", SeriesInstanceUID="1.2.3")
        archive.rest("/instances", part10(scan))
        chest = photograph(study("CHEST", study_date="20240620"), "R", Modality="CR")
        archive.rest("/instances", part10(chest))
        yield archive


def source(orthanc):
    return ("backfill", "--from", f"{orthanc.ae_title}@127.0.0.1:{orthanc.port}", *FAST)


def test_a_capped_archive_is_fetched_whole_behind_live_work_and_nothing_is_sent(
    site, orthanc, pacs
):
    site.send_to(pacs)
    command = (*source(orthanc), "--since", "2024-01-01", "--method", "get")
    assert "to fetch: 6" in site.run(*command, "--dry-run").out
    assert site.files() == []
    ran = site.run(*command)
    assert (ran.code, "6/6" in ran.err, len(site.files())) == (0, True, 7)
    assert ("1.2.840.10008.1.2.4.50",) in site.sql("SELECT transfer_syntax_uid FROM objects")

    site.advance(days=10_000)  # the command used the real clock
    site.settle(photograph(study("LIVE"), "R"))
    assert site.sql("SELECT study_id FROM scores WHERE id = 1") == [(7,)]
    fetched = {(r["origin"], r["delivery"], r["pathway"]) for r in site.rows("study")[:6]}
    assert (fetched, len(pacs.received)) == ({("backfill", "not_sent", "stability_check")}, 1)


def test_lists_of_patients_and_accessions_with_reports_on_request(sqlite_site, orthanc, pacs):
    site = sqlite_site
    site.send_to(pacs)
    (file := site.folder / "wanted.csv").write_text("Wanted\nAccession Number;Note\nA1;x\nA9;\n")
    wanted = ("--accessions", file, "--patient", "P4", "--method", "get", "--send")
    ran = site.run(*source(orthanc), *wanted)
    assert (ran.code, "matched nothing: 1" in ran.err) == (0, True)
    site.advance(days=10_000)
    site.settle()
    assert ([r["patient_id"] for r in site.rows("study")], len(pacs.received)) == (["P1", "P4"], 2)


def test_it_keeps_to_its_rate_and_goes_on_where_it_stopped(sqlite_site, orthanc):
    node, waits = sqlite_site.node, []
    searches = [Search(patient_id=f"P{number}") for number in (3, 4, 5)]
    with open_archive(node, orthanc.destination(), ["OP"], "get") as archive:
        wanted = backfill.make_plan(node, archive, searches).studies
        pace = {"per_minute": 6, "clock": lambda: sum(waits), "sleep": waits.append}
        fetching = backfill.fetch_all(node, archive, wanted, sends=False, actor="admin", **pace)
        assert [next(fetching)[0].patient_id for _ in range(2)] == ["P5", "P4"]
        left = backfill.make_plan(node, archive, searches)
    assert waits == [0, 10]
    assert ([each.patient_id for each in left.studies], left.here_already) == (["P3"], 2)

    sqlite_site.run("patients", "erase", "P4", "--yes")
    sqlite_site.run("restore", "--in-place")  # P5 may now be incomplete, and P4 must stay erased
    with open_archive(node, orthanc.destination(), ["OP"], "get") as archive:
        again = backfill.make_plan(node, archive, searches).studies
    assert [each.patient_id for each in again] == ["P5", "P3"]


def test_again_completes_a_study_that_arrived_in_part(sqlite_site, orthanc):
    site, command = sqlite_site, (*source(orthanc), "--patient", "P5", "--method", "get")
    query = {"Level": "Instance", "Query": {"PatientID": "P5", "Modality": "OP"}}
    first, _ = orthanc.rest("/tools/find", query)
    store_fetched(site.node, "ORTHANC", orthanc.rest(f"/instances/{first}/file"))
    assert ("Already on the node: 1" in site.run(*command).out, len(site.files())) == (True, 1)
    assert (site.run(*command, "--again").code, len(site.files())) == (0, 2)
    assert (site.sql("SELECT origin FROM image_results"), site.problems()) == ([("live",)] * 2, [])


def test_c_move_to_the_running_listener(tmp_path, tiny_bundle, orthanc):
    with LiveNode(tmp_path, tiny_bundle, roles=["listener"]) as node:
        orthanc.know("node", "LASERSCAR", free_port())
        ran = node.run(*source(orthanc), "--patient", "P5")
        assert (ran.returncode, node.sql("SELECT * FROM backfill_studies")) == (1, [])
        orthanc.know("node", "LASERSCAR", node.port)
        ran = node.run(*source(orthanc), "--patient", "P5")
        assert ran.returncode == 0, ran.stderr
        assert node.sql("SELECT origin FROM image_results") == [("backfill",)] * 2


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("", 2, "say which studies"),
        ("--patient P*", 2, "other patients"),
        ("--patient P1", 2, "running listener"),
        ("--patient P1 --method get", 1, "refused"),
    ],
)
def test_what_cannot_work_is_one_line(sqlite_site, arguments, code, cause):
    nobody = f"PACS@127.0.0.1:{free_port()}"
    ran = sqlite_site.run("backfill", "--from", nobody, *arguments.split())
    assert (ran.code, cause in ran.err, ran.err.count("\n")) == (code, True, 1)


def test_short_times_other_classes_and_two_modalities_lose_nothing(sqlite_site, program, tmp_path):
    with Orthanc(program, tmp_path, {"LimitFindResults": 5}) as archive:
        for number in range(9):
            header = study(f"P{number}", study_time=f"101{number}" if number else "10")
            image = photograph(header, "L", Modality="XC" if number == 8 else "OP")
            archive.rest("/instances", part10(image))
            if number == 0:
                for series in (image.SeriesInstanceUID, "1.2.3"):
                    other = photograph(header, "L", SeriesInstanceUID=series)
                    other.SOPClassUID = other.file_meta.MediaStorageSOPClassUID = uid.RawDataStorage
                    archive.rest("/instances", part10(other))
        wanted = ("--since", "2026-03-01", "--modality", "OP", "--modality", "XC")
        ran = sqlite_site.run(*source(archive), *wanted, "--method", "get")
    assert (ran.code, sqlite_site.count("studies"), len(sqlite_site.files())) == (0, 9, 9), ran.err
