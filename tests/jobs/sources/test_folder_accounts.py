"""Every file ends as taken in, ignored for a reason, or a problem, and no folder fails unseen."""

import os
import shutil

import pytest

from laserscar_pacs.db.work import heartbeats
from laserscar_pacs.jobs.sources import watch
from tests.support.photographs import encode
from tests.support.share import Share
from tests.support.site import CLEAR, SCARRED, painted

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(5000)
BINARY = bytes(range(1, 256)) * 4
HARMLESS = {
    "P1/20260301_L.xml": b"<Scan><Eye>L</Eye></Scan>",
    "P1/20260301_L.json": '{"eye": "L"}'.encode("utf-16"),
    "P1/20260301_L.meta": b"P1 2026 03\n",
    "P1/20260301_L.pdf": b"%PDF-1.4\n" + BINARY,
    "P1/Thumbs.db": bytes(512),
    "P1/._20260301_L.jpg": BINARY,
    "README": "Caméra 2\r\n".encode("cp1252"),
    "DICOMDIR": BINARY,
    ".keep": b"",
    "P1/export.done": b"",
}


def kinds(share):
    return [problem.kind for problem in share.site.problems()]


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        (".jfif", "JPEG"),
        ("", "JPEG"),
        (".001", "JPEG"),
        (".xml", "PNG"),
        (".bmp", "BMP"),
        (".dat", "BMP"),
        (".jp2", "JPEG2000"),
        (".jpg", "WEBP"),
    ],
)
def test_content_says_what_is_a_picture(share, suffix, kind):
    share.put("P1/20260301_L_1.jpg", encode(painted(CLEAR)))
    share.put(f"P1/20260301_L_2{suffix}", encode(painted(SCARRED), kind))
    share.wait()
    assert (share.eyes(), kinds(share)) == ({("P1", "L"): "present"}, [])


@pytest.mark.parametrize(
    ("suffix", "content"), [(".HEIC", HEIC), (".img", HEIC), (".raf", BINARY), ("", BINARY)]
)
def test_a_picture_that_cannot_be_decoded_makes_its_eye_undetermined(share, suffix, content):
    share.put("P1/20260301_L_1.jpg", encode(painted(CLEAR)))
    share.put(f"P1/20260301_L_2{suffix}", content)
    share.wait()
    assert (share.eyes(), kinds(share)) == ({("P1", "L"): "undetermined"}, [])
    assert any("cannot be decoded" in row["reason"] for row in share.site.rows("image"))


def test_the_watcher_ingest_and_a_dry_run_give_one_account(sqlite_site, tiny_bundle):
    share, picture = Share(sqlite_site), encode(painted(CLEAR))
    problems = {
        "P1/20260301_L.e2e": BINARY,
        "P1/20260301_L.jpg.part": picture,
        "P1/.20260301_L.jpg": picture,
        "P1/holiday.bmp": encode(painted(CLEAR), "BMP"),
    }
    for name, content in (HARMLESS | problems | {"P1/20260301_L.jpg": picture}).items():
        share.put(name, content)
    share.put(".Trash/P9/20260301_L.jpg", picture)
    os.mkfifo(share.path / "pipe")
    (share.path / "P2").symlink_to(share.path.parent / "unmounted")
    expected = dict.fromkeys([*HARMLESS, ".Trash", "pipe"], "ignored")
    expected |= dict.fromkeys([*problems, "P2"], "problem") | {"P1/20260301_L.jpg": "taken_in"}

    code, rows = share.ingest("--dry-run")
    assert (code, {name: row["outcome"] for name, row in rows.items()}) == (1, expected)
    assert all(
        row["ignored_because"] or row["problem"] or row["patient_id"] for row in rows.values()
    )
    assert sqlite_site.count("receipts") == 0
    share.wait()
    shown = sqlite_site.sql("SELECT problem FROM folder_files WHERE problem IS NOT NULL")
    assert sorted(p for (p,) in shown) == sorted(
        filter(None, (r["problem"] for r in rows.values()))
    )
    assert share.ingest() == (1, rows)
    # The picture without a date or a side may be of this visit, so it gets a stand-in there.
    assert sqlite_site.count("receipts") == 2
    assert share.eyes() == {("P1", "L"): "undetermined", ("P1", "U"): "undetermined"}
    scored = sqlite_site.run("score", "--model", tiny_bundle, share.path, "--format", "json").json
    assert {row["file"].removeprefix(f"{share.path}/") for row in scored} == {
        name for name, outcome in expected.items() if outcome != "ignored"
    }


def test_a_site_can_say_that_its_cameras_own_files_are_harmless(sqlite_site):
    share = Share(sqlite_site, ignore=["*.e2e", "thumbnails"])
    share.put("P1/20260301_L.E2E", BINARY)
    share.put("P1/Thumbnails/1.jpg", encode(painted(CLEAR)))
    share.wait()
    assert (kinds(share), sqlite_site.count("receipts")) == ([], 0)


@pytest.mark.parametrize("link", ["Latest", "Zuletzt"])
def test_a_link_does_not_become_the_patient(share, tmp_path, link):
    share.put("P1/20260301_L.jpg", encode(painted(SCARRED)))
    (share.path / link).symlink_to("P1")
    (share.path / "P2").mkdir()
    (share.path / "P2/20260301_R.jpg").symlink_to(share.path / "P1/20260301_L.jpg")
    share.wait()
    assert (share.eyes(), kinds(share)) == ({("P1", "L"): "present"}, [])

    (share.path / "P1").rename(tmp_path / "P1")
    (share.path / link).unlink(), (share.path / link).symlink_to(tmp_path / "P1")
    share.wait()
    [problem] = share.site.problems()
    assert "reached by a link" in problem.detail and list(share.eyes()) == [("P1", "L")]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_folder_that_falls_empty_is_a_problem_until_it_is_back(share, restarts):
    share.put("P1/20260301_L.jpg", encode(painted(CLEAR)))
    share.wait()
    away = share.path.rename(share.path.with_name("away"))
    share.path.mkdir()
    if restarts:
        share.restart()
    share.wait()
    assert kinds(share) == ["folder_unavailable"]
    away.rename(share.path)
    share.wait()
    assert (kinds(share), share.site.count("receipts")) == ([], 1)
    shutil.rmtree(share.path / "P1"), share.put(".keep", b"")
    share.wait()
    assert kinds(share) == []


def test_a_new_folder_may_be_empty_for_a_day(share):
    share.wait(3600)
    assert kinds(share) == []
    share.wait(86400)
    assert kinds(share) == ["folder_unavailable"]


def test_a_lost_mount_is_a_problem_even_if_files_lie_under_it(share, monkeypatch):
    share.put("notes.txt", b"left on the mount point")
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda _: True)
        share.wait()
    share.restart(), share.wait()
    assert "no longer mounted" in share.site.problems()[0].detail
    share.put("P1/20260301_L.jpg", encode(painted(CLEAR)))
    share.wait()
    assert kinds(share) == []


def test_a_listing_that_hangs_is_a_problem(share):
    share.put(".keep", b"")
    share.wait()
    share.site.advance(minutes=11)
    with share.site.database.write() as tx:
        heartbeats.beat(tx, "watcher", None)
    assert "has not been listed" in share.site.problems()[0].detail


def test_a_large_folder_is_seldom_listed_whole_and_nothing_is_missed(share, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(watch, "FILES_A_SECOND", 0.005)  # so each file counts for 200 seconds
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    for patient in ("P1", "P2"):
        share.put(f"{patient}/20260301_L.bmp", encode(painted(CLEAR).rotate(len(listed)), "BMP"))
        share.wait()
    listed.clear(), share.watcher.scan()
    assert listed == []

    share.put("P2/20260301_R.jpg", encode(painted(SCARRED)))
    share.wait()
    assert share.eyes()["P2", "R"] == "present"
    before = (share.path / "P1/20260301_L.bmp").stat()
    share.put("P1/20260301_L.bmp", encode(painted(SCARRED), "BMP"))
    os.utime(share.path / "P1/20260301_L.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    share.site.advance(600), share.wait()
    assert share.eyes()["P1", "L"] == "present"


def test_a_touched_file_does_not_bring_an_erased_patient_back(share):
    share.put("P1/20260301_L.jpg", encode(painted(CLEAR)))
    share.wait()
    share.site.do("patients", "erase", "P1", "--yes")
    os.utime(share.path / "P1/20260301_L.jpg", (1, 1))
    share.wait()
    assert share.eyes() == {}
