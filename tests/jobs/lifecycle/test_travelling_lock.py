"""An export carries the locked test set, and its patients, to a machine that has no node."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from laserscar_pacs.cli.commands.training import calibrate, evaluate, train
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.measure.lock import LOCK_FILE, patient_mark
from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.rules.triage import Side
from tests.support.labelled import draw_eye, read_rows, write_rows
from tests.support.site import study


@pytest.fixture
def clinic(sqlite_site):
    """Sixteen graded patients, exported before and after four of them were locked."""
    site, rng, rows = sqlite_site, np.random.default_rng(1), ["accession,eye,laser"]
    for number in range(16):
        header = replace(study(f"P{number}"), accession_number=f"A{number}")
        site.receive(wrap_photograph(draw_eye(rng, number % 2)[0], header, Side.LEFT))
        rows.append(f"A{number},L,{number % 2}")
    site.settle()
    (site.folder / "grades.csv").write_text("\n".join(rows))
    site.do("grades", "import", site.folder / "grades.csv")
    site.do("dataset", "export", "--out", site.folder / "before")
    site.do("test-set", "lock", "--share", "0.25")
    site.do("dataset", "export", "--out", site.folder / "after")
    site.do("dataset", "export", "--test-set", "--out", site.folder / "locked")
    return site


def rows_of(folder):
    return [row | {"file": folder / row["file"]} for row in read_rows(folder / "labels.csv")]


def test_the_lock_binds_where_there_is_no_node(clinic, tiny_bundle, tmp_path_factory, capsys):
    before, after, locked = (clinic.folder / name for name in ("before", "after", "locked"))

    def images_used(rows, *copied):
        folder = tmp_path_factory.mktemp("elsewhere")
        for file in copied:
            shutil.copy(file, folder)
        labels = write_rows(folder / "labels.csv", rows)
        calibrate(labels, folder / "out", tiny_bundle, device="cpu", output="json")
        return json.loads(capsys.readouterr().out)["images"]

    def bare(rows):
        return [{"file": row["file"], "laser": row["laser"]} for row in rows]

    assert images_used(rows_of(before)) == 16
    assert images_used(rows_of(before), after / LOCK_FILE) == 12
    assert images_used(bare([*rows_of(before), rows_of(after)[0]])) == 12 + 1

    # The test set's own pictures, copied away from their folder and their columns.
    both = [*rows_of(after), *rows_of(locked)]
    moved = [row | {"file": row["file"].name} for row in bare(both)]
    assert images_used(moved, *(row["file"] for row in both)) == 12

    shutil.copy(after / LOCK_FILE, before)
    with pytest.raises(InputError, match="validation split has too few"):
        train(before / "labels.csv", before / "out", "rehearsal", dry_run=True)
    assert "Left out 4 of 16 images: they belong to the locked" in capsys.readouterr().err
    (before / LOCK_FILE).write_text("half a li")
    with pytest.raises(InputError, match=r"the lock .* cannot be read"):
        train(before / "labels.csv", before / "out", "rehearsal", dry_run=True)


def test_an_exported_patient_is_known_by_other_pictures_too(clinic, tiny_bundle, capsys):
    before, rng = clinic.folder / "before", np.random.default_rng(2)
    for row in rows_of(before):  # as if they had been turned or cropped past recognition
        draw_eye(rng, int(row["laser"]))[0].transpose(Image.Transpose.ROTATE_90).save(row["file"])
    calibrate(before / "labels.csv", tuned := before / "tuned", tiny_bundle, device="cpu")
    assert "patient-" not in (tuned / "manifest.json").read_text()
    capsys.readouterr()

    evaluate(clinic.folder / "locked/labels.csv", tuned, device="cpu", output="json")
    assert json.loads(capsys.readouterr().out)["eyes"] is None
    models.add(clinic.node, str(tuned), "engineer")
    ran = clinic.run("trial", "--model", read_bundle(tuned).hash, "--format", "json")
    assert ran.json["eyes_left_out"] == {"the model was trained or calibrated on that patient": 16}


def test_a_real_id_gets_no_mark():
    assert patient_mark("9434765919") == patient_mark("patient-7") == ""
    assert (
        patient_mark("PATIENT-0123456789ABCDEF") == patient_mark("patient-0123456789abcdef") != ""
    )
