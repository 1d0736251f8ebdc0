import json
import os
from datetime import date
from pathlib import Path

import pytest
from pydicom import dcmread
from pydicom.encaps import generate_frames

from laserscar_pacs.config import Folder
from laserscar_pacs.errors import StorageError
from laserscar_pacs.jobs.sources import watch
from laserscar_pacs.jobs.sources.files import NotTaken, examine
from laserscar_pacs.jobs.sources.listing import FolderEntry
from tests.support.network import part10
from tests.support.photographs import encode, healthy_eye
from tests.support.share import PATTERN, Share
from tests.support.site import CLEAR, SCARRED, painted, photograph, study
from tests.support.validators import assert_valid_objects


def test_every_kind_of_file_goes_in_once_and_none_is_touched(site):
    share, jpeg = Share(site), encode(painted(SCARRED))
    share.put("P1/2026-03-01_OS_macula.JPG", jpeg)
    share.put("P1/20260301_right.png", encode(painted(CLEAR), "PNG"))
    share.put("P1/Thumbs.db", b"junk"), share.put("P1/._20260301_R.jpg", b"junk")
    share.put("export/IM0001", part10(photograph(study("P2"), "L")))
    before = {file: file.read_bytes() for file in share.path.glob("*/*")}
    share.wait()
    assert share.eyes() == {("P1", "L"): "present", ("P1", "R"): "absent", ("P2", "L"): "absent"}
    assert (site.count("studies"), site.problems()) == (2, [])
    assert any(jpeg in site.node.store.path(name).read_bytes() for name in site.files())

    share.restart(), share.wait()
    site.do("ingest", share.path, "--pattern", PATTERN)
    assert (site.count("receipts"), site.count("reports")) == (3, 2)
    assert {file: file.read_bytes() for file in share.path.glob("*/*")} == before
    assert "P1" not in str(site.sql("SELECT * FROM folder_files"))
    site.do("patients", "erase", "P1", "--yes")
    share.restart(), share.wait()
    assert share.eyes() == {("P2", "L"): "absent"}


def test_wrapped_pictures_are_valid(share, program):
    eye = healthy_eye(401)
    files = {
        "baseline.jpg": encode(eye, subsampling="4:2:0"),
        "full.jpg": encode(eye, subsampling="4:4:4"),
        "progressive.jpg": encode(eye, progressive=True),
        "plain.tif": encode(eye, "TIFF"),
    }
    for name, content in files.items():
        share.put(f"Zoë 1/2026-03-01_{'U' if 'full' in name else 'L'}_{name}", content)
    share.wait()
    stored = [share.site.node.store.path(name) for name in share.site.files()]
    assert_valid_objects(program, stored)
    kept = [each for each in map(dcmread, stored) if each.file_meta.TransferSyntaxUID.is_compressed]
    streams = {next(generate_frames(each.PixelData)).rstrip(b"\0") for each in kept}
    assert (len(stored), streams) == (4, {files["baseline.jpg"], files["full.jpg"]})
    for dataset in map(dcmread, stored):
        assert not {"BurnedInAnnotation", "PixelSpacing", "ContentTime"} & set(dataset.dir())
    assert sorted(dcmread(each).get("ImageLaterality", "") for each in stored) == ["", *"LLL"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "DICOM"])
def test_it_waits_for_a_copy_that_stalls(share, kind):
    whole = part10(photograph(study(), "L")) if kind == "DICOM" else encode(painted(CLEAR), kind)
    share.put("P1/20260301_L.jpg", whole[: len(whole) // 2])
    share.wait(120)
    assert (share.eyes(), "still being written" in share.site.problems()[0].detail) == ({}, True)
    share.put("P1/20260301_L.jpg", whole)
    share.wait(9)
    assert share.eyes() == {}
    share.wait()
    assert (share.eyes(), share.site.problems()) == ({("P1", "L"): "absent"}, [])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_damaged_picture_keeps_its_eye_from_being_cleared(share, kind):
    share.put("P1/20260301_L_1.jpg", encode(painted(CLEAR)))
    share.put("P1/20260301_L_2.jpg", encode(painted(SCARRED), kind)[:9000])
    share.wait(601)
    assert (share.eyes(), share.site.problems()) == ({("P1", "L"): "undetermined"}, [])


def test_a_name_that_cannot_be_read_is_a_problem_that_names_nobody(share):
    share.put("SECRET/01-02-2026_L.jpg", encode(painted(CLEAR)))
    share.put("SECRET/holiday.jpg", encode(painted(CLEAR)))
    share.wait()
    problems = share.site.problems()
    assert [problem.kind for problem in problems] == ["file_not_taken"] * 2
    assert "SECRET" not in str(problems) and share.eyes() == {}
    ran = share.site.run(
        "ingest", share.path, "--dry-run", "--pattern", PATTERN, "--format", "json"
    )
    assert (
        ran.code,
        [Path(row["file"]).name for row in json.loads(ran.out) if row["problem"]],
    ) == (
        1,
        ["01-02-2026_L.jpg", "holiday.jpg"],
    )
    (share.path / "SECRET/holiday.jpg").unlink()
    share.site.restart(folders=[{"path": share.path, "pattern": PATTERN, "date_order": "dmy"}])
    share.restart(), share.wait()
    [row] = share.site.rows("study")
    assert (row["study_date"], share.site.problems()) == (date(2026, 2, 1), [])


def test_a_file_that_ends_the_process_is_given_up(share, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(watch, "load", die)
    share.put("P1/20260301_L.jpg", b"poison")
    for _ in range(watch.MAX_CRASHES):
        with pytest.raises(KeyboardInterrupt):
            share.wait()
        share.restart()
    share.wait()
    assert "makes the software fail" in share.site.problems()[0].detail


def test_a_linked_folder_is_read_and_an_unreadable_one_stops_no_other(share, monkeypatch, tmp_path):
    def scandir(path, real=os.scandir):
        if str(path).endswith("A-locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    share.put("A-locked/20260301_L.jpg", b"unseen")
    (tmp_path / "elsewhere/P1").mkdir(parents=True)
    (share.path / "P1").symlink_to(tmp_path / "elsewhere/P1")
    (share.path / "P1/circle").symlink_to(share.path)
    share.put("P1/20260301_L.jpg", encode(painted(CLEAR)))
    monkeypatch.setattr(os, "scandir", scandir)
    share.wait()
    assert share.eyes() == {("P1", "L"): "absent"}
    assert "cannot be read" in share.site.problems()[0].detail


def test_a_share_that_is_gone_is_an_error(share):
    share.path.rmdir()
    with pytest.raises(StorageError, match="cannot read"):
        share.wait()


@pytest.mark.parametrize(
    ("pattern", "name", "read"),
    [
        ("{patient}_{side}_{date}.jpg", "AB_12_od_1-Feb-2026.png", "AB_12 R 20260201"),
        ("{date}/{patient} {side}*", "25.02.2026/0012 Left (2).tiff", "0012 L 20260225"),
        ("{patient}-{date}", "P1-25022026.jpg", "P1 U 20260225"),
        ("{patient}_{date}_{side}*", "P1_20260201_retake.jpg", "does not fit"),
        ("{patient}_{date}_{side}", "P1_20260201_B.jpg", "does not fit"),
        ("{patient}_{date}_{side}", "sub/P1_20260201101500_R.jpg", "P1 R 20260201"),
        (PATTERN, "20260201_R.jpg", "does not fit"),
        (PATTERN, "P1/export/20260201_R.jpg", "does not fit"),
        (PATTERN, "P1/20260201_re-take_OS.jpg", "more than one way"),
        ("{patient}_{date}", "P1_26_03_01.jpg", "ambiguous"),
        ("{patient}_{date}", "P1_01022026.jpg", "ambiguous"),
        ("{patient}_{date}", "P1_20260231.jpg", "not a date"),
        ("{patient}_{date}", "P1_20990101.jpg", "future"),
        ("{patient}_*_{date}", "A_B_C_20260201.jpg", "more than one way"),
        ("{patient}_{date}*_{side}*", "P1_20260201_L_R.jpg", "more than one way"),
        (PATTERN, "P1/20260201_Rétine gauche.jpg", "does not fit"),
        (PATTERN, "P1/20260201_Re\u0301tine.jpg", "does not fit"),  # as macOS spells it
        (PATTERN, "P1/20260201_R\udce9tine.jpg", "does not fit"),  # a byte of Latin-1
        (PATTERN, "P1/20260201_Läsion rechts.jpg", "does not fit"),
        (PATTERN, "P1/20260201_L'oeil.jpg", "does not fit"),
        (PATTERN, "P1/20260201_L\u2019oeil.jpg", "does not fit"),
        (PATTERN, "P1/20260201_Le fond droit.jpg", "more than one way"),
        (PATTERN, "P1/20260201_OS Rétine.jpg", "P1 L 20260201"),
        (PATTERN, "P1/20260201_OD\u2013Läsion.jpg", "P1 R 20260201"),
        ("{patient}/{date}_*{side}*", "P1/20260201_Rétine gauche.jpg", "P1 L 20260201"),
        ("{patient}/{date}_*{side}*", "P1/20260201_Läsion rechts.jpg", "P1 R 20260201"),
        ("{patient}/{date}_*{side}*", "P1/20260201_Tür.jpg", "does not fit"),
        (PATTERN, "P1/25.02.2026_OS", "P1 L 20260225"),
    ],
)
def test_how_names_are_read(tmp_path, pattern, name, read):
    (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    found = examine(
        FolderEntry(str(file)), Folder(path=tmp_path, pattern=pattern), date(2026, 3, 1)
    )
    if isinstance(found, NotTaken):
        assert read in found.reason
    else:
        assert f"{found.study.patient_id} {found.side} {found.study.study_date}" == read
