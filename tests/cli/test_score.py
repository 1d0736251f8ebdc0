import csv
import io

import pytest

from tests.support.command import laserscar
from tests.support.photographs import as_dicom, encode, healthy_eye, save


@pytest.fixture
def score(tiny_bundle):
    return lambda *arguments: laserscar("score", "--model", tiny_bundle, *arguments)


def test_every_file_gets_a_row(score, tmp_path):
    eye = healthy_eye(400)
    (tmp_path / "deep/er").mkdir(parents=True)
    save(eye, tmp_path / "a.PNG")
    save(eye, tmp_path / "deep/b.tif")
    save(as_dicom(eye), tmp_path / "deep/er/IM0001")
    save(as_dicom(eye, ImageType=["ORIGINAL", "PRIMARY", "", "FA"]), tmp_path / "angiogram.dcm")
    save(eye.point(lambda value: value // 40), tmp_path / "dark.png")
    save(encode(eye)[:2000], tmp_path / "cut.jpg")
    save(b"", tmp_path / "empty.dcm")
    named = save(b"some notes", tmp_path / "notes.txt")

    rows = score(tmp_path, named, "--format", "json").json
    rows = {row["file"].removeprefix(f"{tmp_path}/"): row for row in rows}
    assert len(rows) == 8
    assert (
        len({rows[name]["probability"] for name in ("a.PNG", "deep/b.tif", "deep/er/IM0001")}) == 1
    )
    assert rows["angiogram.dcm"]["verdict"] == "skipped"
    assert (rows["dark.png"]["verdict"], rows["dark.png"]["probability"] > 0) == (
        "ungradable",
        True,
    )
    for name in ("cut.jpg", "empty.dcm", "notes.txt"):
        assert (rows[name]["verdict"], rows[name]["probability"]) == ("ungradable", None)
    assert (rows["a.PNG"]["members"], rows["cut.jpg"]["members"]) == (2, None)
    assert all(row["reason"] for row in rows.values())


def test_a_path_that_does_not_exist_exits_2(score, tmp_path):
    ran = score(tmp_path / "gone.jpg")
    assert (ran.code, ran.out, "gone.jpg" in ran.err) == (2, "", True)


def test_a_file_name_stays_text(score, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = save(healthy_eye(400), tmp_path / "=1+1 [bold]\x1b.png").name
    (row,) = csv.DictReader(io.StringIO(score(name, "--format", "csv").out))
    assert row["file"] == f"'{name}"
    assert "=1+1 [bold]?.png" in score(name).out
