"""A file that is a problem keeps the other photographs of its visit from clearing the eye."""

import random
from dataclasses import replace

import pytest

from tests.support.network import part10
from tests.support.photographs import encode
from tests.support.share import Share
from tests.support.site import CLEAR, SCARRED, painted, photograph, study

FOREIGN = b"CMDb" + random.Random(0).randbytes(20_000)


def scarred():
    return encode(painted(SCARRED), "BMP")


def stalled(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


def put_clear_visit(share):
    share.put("P1/20260301_L_1.jpg", encode(painted(CLEAR)))
    share.put("P1/20260301_R_1.jpg", encode(painted(CLEAR + 0.01)))


def take(share, by):
    share.wait() if by == "watcher" else (share.ingest(), share.site.settle())


@pytest.mark.parametrize("by", ["watcher", "ingest"])
@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("20260301_Rétine gauche.bmp", 1),
        ("20260301 L.bmp", 1),
        ("20260301_L_or_R.bmp", 1),
        ("20260301_L_2.bmp.part", 0.5),
        (".20260301_L_2.bmp.Xy12Zq", 0.5),
    ],
)
def test_a_problem_counts_until_its_file_is_taken_in(share, by, name, part):
    put_clear_visit(share)
    share.put("P1/20260201_L.jpg", encode(painted(CLEAR + 0.02)))
    share.put(f"P1/{name}", scarred()[: int(part * len(scarred()))])
    take(share, by), share.restart(), take(share, by)
    site = share.site
    assert sorted(row["pathway"] for row in site.rows("study")) == ["dr_grading", "manual_review"]
    assert ["not taken in" in row["reason"] for row in site.rows("image")].count(True) == 1
    assert site.sql("SELECT count(*) FROM reports") == [(2,)]

    (share.path / "P1" / name).unlink()
    share.put("P1/20260301_L_3.bmp", scarred())
    take(share, by)
    assert "ungradable" not in [row["verdict"] for row in site.rows("image")]
    assert site.problems() == []


@pytest.mark.parametrize("neighbours_first", [True, False])
def test_a_stalled_copy_counts_while_it_is_waited_for(site, neighbours_first):
    share, whole = Share(site), encode(painted(CLEAR + 0.02), "BMP")
    steps = [lambda: put_clear_visit(share), lambda: share.put("P1/20260301_L.bmp", stalled(whole))]
    for step in steps if neighbours_first else reversed(steps):
        step(), share.wait()
    assert share.eyes() == {("P1", "L"): "undetermined", ("P1", "R"): "absent"}
    share.put("P1/20260301_L.bmp", whole), share.wait()
    assert share.eyes() == {("P1", "L"): "absent", ("P1", "R"): "absent"}
    assert (len(site.rows("image")), site.problems()) == (3, [])


def test_a_dicom_file_is_placed_by_its_header(share):
    header = study()
    whole, other = part10(photograph(header, "L", SCARRED)), replace(study(), patient_id="P2")
    share.put("IM1", stalled(whole))
    share.put("IM2", part10(photograph(header, "L")))
    share.put("IM3", part10(photograph(other, "L")))
    share.wait()
    assert share.eyes() == {("P1", "L"): "undetermined", ("P2", "L"): "absent"}
    share.put("IM1", whole), share.wait()
    assert (share.eyes()["P1", "L"], share.site.problems()) == ("present", [])
    assert len(share.site.rows("image")) == 3


def test_deleting_the_file_clears_no_eye(share):
    put_clear_visit(share)
    share.put("P1/20260301_L.e2e", FOREIGN), share.wait()
    (share.path / "P1/20260301_L.e2e").unlink(), share.wait()
    assert share.eyes() == {("P1", "L"): "undetermined", ("P1", "R"): "absent"}


def test_the_ignore_setting_takes_the_stand_in_back(share):
    put_clear_visit(share)
    share.put("P1/20260301_L.e2e", FOREIGN), share.wait()
    assert share.eyes()["P1", "L"] == "undetermined"
    folder = share.site.settings.folders[0].model_dump() | {"ignore": ["*.e2e"]}
    share.site.restart(folders=[folder]), share.restart(), share.wait()
    assert (share.eyes()["P1", "L"], share.site.problems()) == ("absent", [])


def test_a_problem_starts_no_study_and_brings_no_erased_patient_back(share):
    put_clear_visit(share)
    share.put("P1/20260301_L.e2e", FOREIGN), share.wait()
    share.site.do("patients", "erase", "P1", "--yes")
    share.restart(), share.wait(3600)
    assert share.site.count("studies") == 0


@pytest.mark.parametrize("by", ["watcher", "ingest"])
@pytest.mark.parametrize(
    "name", ["P1/L.bmp", "P1/03-02-2026_L.bmp", "P1/20620301_L.bmp", "P1/new/1.bmp", "x P1_L.bmp"]
)
def test_a_problem_without_a_date_counts_in_its_patients_recent_visits(share, by, name):
    site = share.site
    if by == "watcher":  # `ingest` goes by the real clock
        share.put("P1/20250301_L.jpg", encode(painted(CLEAR + 0.02))), share.wait()
        site.advance(days=2)
    put_clear_visit(share)
    share.put("P1/20260228_L.jpg", encode(painted(CLEAR + 0.03)))
    share.put("P11/20260301_L.jpg", encode(painted(CLEAR + 0.04)))
    share.put(name, scarred())
    take(share, by), share.restart(), take(share, by)

    def doubted():
        rows = site.rows("study", pathway="manual_review")
        return sorted((row["patient_id"], f"{row['study_date']:%Y%m%d}") for row in rows)

    assert doubted() == [("P1", "20260228"), ("P1", "20260301")]
    assert len(site.rows("image", verdict="ungradable")) == 2
    (share.path / name).rename(share.path / "P1/20260301_L_2.bmp")
    take(share, by)
    assert (doubted(), site.rows("image", verdict="ungradable")) == ([], [])


def test_a_problem_without_a_date_counts_when_it_comes_before_its_visit(share):
    share.put("P1/IMG_0001.bmp", scarred()), share.wait()
    put_clear_visit(share), share.wait()
    assert [row["pathway"] for row in share.site.rows("study")] == ["manual_review"]
    assert share.site.count("reports") == 1
