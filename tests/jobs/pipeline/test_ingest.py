import copy
import hashlib
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from io import BytesIO

import pytest
from pydicom import uid

from laserscar_pacs.db.work import backfills
from laserscar_pacs.dicom.reading.digests import digests
from laserscar_pacs.errors import DatabaseError, RefusedObjectError
from laserscar_pacs.jobs.operations.verify import verify_store
from laserscar_pacs.jobs.pipeline import ingest
from tests.support.site import SCARRED, photograph, read, study


def stored_files(site):
    return sorted(site.settings.data_dir.glob("images/*/*"))


def as_bytes(dataset):
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def test_the_bytes_are_kept_as_received_and_the_image_is_queued(site):
    content = as_bytes(photograph(study(), "L"))
    site.receive(content)
    [file] = stored_files(site)
    assert file.read_bytes() == content
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700
    [image] = site.rows("image")
    assert (image["patient_id"], image["laterality"], image["verdict"]) == ("P1", "L", None)
    assert site.count("queue") == 1


def test_the_file_and_its_folders_are_synced_before_the_row_is_committed(site, monkeypatch):
    synced, real_fsync = [], os.fsync

    def fsync(descriptor):
        real_fsync(descriptor)
        synced.append((os.fstat(descriptor).st_ino, site.count("objects")))

    monkeypatch.setattr(os, "fsync", fsync)
    site.receive(photograph(study(), "L"))
    [file] = stored_files(site)
    assert synced[-3:] == [(path.stat().st_ino, 0) for path in (file, file.parents[1], file.parent)]


def test_the_hashes_are_of_the_whole_file_even_if_it_moves_before_they_start(site, monkeypatch):
    moved, move_in, sha256_of_open = (
        threading.Event(),
        site.node.store.move_in,
        ingest.sha256_of_open,
    )
    monkeypatch.setattr(site.node.store, "move_in", lambda *a: (move_in(*a), moved.set()))
    monkeypatch.setattr(ingest, "sha256_of_open", lambda f: moved.wait(60) and sha256_of_open(f))
    site.receive(photograph(study(), "L"))
    [file] = stored_files(site)
    kept = site.sql("SELECT sha256, dataset_sha256, pixels_sha256 FROM objects, receipts")
    assert kept == [(hashlib.sha256(file.read_bytes()).hexdigest(), *astuple(digests(file)))]


def test_a_resend_changes_nothing_not_even_the_quiet_timer(site):
    image = photograph(study(), "R")
    site.receive(image)
    before = site.sql("SELECT * FROM studies"), site.sql("SELECT * FROM audit_events")
    site.advance(30)
    site.receive(image)
    assert (site.sql("SELECT * FROM studies"), site.sql("SELECT * FROM audit_events")) == before
    assert len(stored_files(site)) == site.count("queue") == 1


def test_a_resend_reencoded_by_a_router_is_kept_and_changes_no_result(site):
    header = study()
    image = photograph(header, "R")
    site.settle(image)
    before = site.rows("image"), site.rows("study")
    image.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    image.InstitutionName = "added on the way"
    site.settle(image)
    assert (site.rows("image"), site.rows("study")) == before
    assert len(stored_files(site)) == 2


def test_a_resend_compressed_without_loss_is_the_same_image(site):
    header = study()
    image = photograph(header, "R")
    site.settle(image)
    image.compress(uid.RLELossless, generate_instance_uid=False)
    site.settle(image)
    assert len(site.rows("image")) == 1
    assert (site.study(header)["pathway"], site.study(header)["revision"]) == ("dr_grading", 1)
    assert site.problems() == []


def test_equal_pixels_under_another_uid_are_another_image(site):
    header = study()
    site.receive(photograph(header, "R"), photograph(header, "R"))
    assert len(site.rows("image")) == 2


def test_one_object_from_many_senders_at_once_is_filed_once(site):
    header = study()
    same = as_bytes(photograph(header, "R"))
    others = [as_bytes(photograph(header, "L")) for _ in range(6)]
    with ThreadPoolExecutor(12) as senders:
        list(senders.map(site.receive, [same] * 6 + others))
    assert (len(stored_files(site)), site.count("queue"), site.count("studies")) == (7, 7, 1)


def test_corrected_demographics_reach_the_pacs_in_a_revision(site, pacs):
    site.send_to(pacs)
    header = study(accession_number="A1")
    right, left = photograph(header, "R"), photograph(header, "L")
    site.settle(right, left)
    left.PatientName, left.AccessionNumber = "Doe^Janet", "A2"
    site.settle(left)
    assert [read(report).accession_number for report in pacs.received] == ["A1", "A2"]
    assert b"Doe^Janet" in pacs.received[1]
    assert (len(site.rows("image")), len(stored_files(site))) == (2, 3)


def test_a_corrected_side_moves_the_finding_to_the_other_eye(site):
    header = study()
    image = photograph(header, "R", SCARRED)
    site.settle(image)
    corrected = copy.deepcopy(image)
    corrected.ImageLaterality = "L"
    site.settle(corrected, corrected)
    assert site.eyes(header) == {"L": "present"}
    assert site.study(header)["revision"] == 2


def test_an_image_with_a_gap_in_its_header_blanks_nothing(site):
    header = study(accession_number="A1")
    site.settle(photograph(replace(header, accession_number=""), "R"), photograph(header, "L"))
    site.settle(photograph(replace(header, accession_number="", birth_date=""), "L"))
    assert site.study(header)["accession_number"] == "A1"


def test_our_own_report_echoed_back_starts_no_loop(site, pacs):
    site.send_to(pacs)
    site.settle(photograph(study(), "R"))
    site.settle(pacs.received[0])
    assert (len(pacs.received), len(site.rows("image"))) == (1, 1)


@pytest.mark.parametrize("damage", [os.remove, lambda file: file.write_bytes(b"rot")])
def test_a_resend_repairs_a_lost_file(site, damage):
    header = study()
    image = photograph(header, "R")
    site.receive(image)
    damage(stored_files(site)[0])
    site.score()
    assert [found.sop_instance_uid for found in verify_store(site.node)] == [image.SOPInstanceUID]
    site.settle(image)
    assert site.study(header)["pathway"] == "dr_grading"
    assert list(verify_store(site.node)) == site.problems() == []


def test_a_failed_transaction_leaves_neither_rows_nor_a_file(site, monkeypatch):
    def fail(*_):
        raise DatabaseError("gone")

    monkeypatch.setattr(ingest, "refresh_arrival", fail)
    with pytest.raises(DatabaseError):
        site.receive(photograph(study(), "R"))
    assert (stored_files(site), site.count("objects"), site.count("studies")) == ([], 0, 0)


def test_an_orphan_file_is_listed_and_left(site):
    site.receive(photograph(study(), "R"))
    orphan = stored_files(site)[0].with_name("orphan.dcm")
    orphan.write_bytes(b"never acknowledged")
    assert [
        (found.kind, site.node.store.path(found.file)) for found in verify_store(site.node)
    ] == [("orphan", orphan)]
    assert orphan.exists()


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_no_uid_becomes_part_of_a_path(site):
    image = photograph(study(), "R", SeriesInstanceUID="../../../escaped", PatientID="../x")
    site.receive(image)
    [file] = stored_files(site)
    assert file.stem.isalnum()
    assert not list(site.folder.parent.glob("**/escaped*"))


def test_an_object_that_cannot_be_filed_is_refused_and_shown(site):
    image = photograph(study(), "R")
    del image.StudyInstanceUID
    file = site.folder / "arriving"
    image.save_as(file)
    with pytest.raises(RefusedObjectError):
        ingest.Intake(site.node).store(file, "CAMERA")
    [problem] = site.problems()
    assert (problem.kind, "CAMERA" in problem.detail) == ("object_refused", True)
    site.advance(hours=25)
    assert site.problems() == []


def test_a_refusal_stops_being_a_problem_when_the_object_arrives(site):
    image = photograph(study(), "R")
    ingest.Intake(site.node).refused("CAMERA", image.SOPInstanceUID, "the disk is full")
    assert [problem.kind for problem in site.problems()] == ["object_refused"]
    site.receive(image)
    assert site.problems() == []


def test_a_correction_that_is_put_back_is_a_conflict(site):
    header = study()
    image = photograph(header, "R", SCARRED)
    for sent, comment, side in [("R", "first", "R"), ("L", "second", "L"), ("R", "third", "U")]:
        image.ImageLaterality, image.ImageComments = sent, comment
        site.settle(image)
        assert site.eyes(header) == {side: "present"}


def test_an_archives_stale_copy_does_not_undo_a_correction(site):
    header = study()
    image = photograph(header, "R", SCARRED)
    site.settle(image)
    image.ImageLaterality = "L"
    site.settle(image)
    with site.node.database.write() as tx:
        backfills.begin(tx, header.study_instance_uid, sends=True)
    image.ImageLaterality, image.ImageComments = "R", "added by the archive"
    site.settle(image)
    assert site.eyes(header) == {"L": "present"}


def test_verify_lists_what_a_replaced_listener_left_half_received(sqlite_site):
    site, folder = sqlite_site, sqlite_site.node.store.root / "incoming/old-host"
    folder.mkdir()
    for name, hours in (("old.part", 25), ("arriving.part", 0)):
        (folder / name).touch()
        os.utime(folder / name, (site.now.timestamp() - 3600 * hours,) * 2)
    assert [each.file for each in verify_store(site.node)] == ["incoming/old-host/old.part"]
