from dataclasses import replace
from io import BytesIO

import numpy as np
import openpyxl
import pytest
from PIL import Image

from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.imaging.sketch import sketch
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.rules.triage import Side
from tests.support.bundles import write_tiny_bundle
from tests.support.judging import read_as_file
from tests.support.labelled import draw_eye, read_rows
from tests.support.site import BLACK, CLEAR, DOUBTFUL, SCARRED, photograph, study

EVERY_GRADE = "SELECT patient_id, laterality, grade FROM grade_results ORDER BY 1, 2"
BY_EYE = "accession,eye,laser\n001,R,no\n001,L,yes\n002,R,no\n002,L,yes\n003,R,no\n003,L,U"
GRADES = [
    ("0011", "L", "present"),
    ("0011", "R", "absent"),
    ("P2", "L", "present"),
    ("P2", "R", "absent"),
    ("P3", "L", "ungradable"),
    ("P3", "R", "absent"),
]


def fill(site):
    site.visit("0011", "20260213", left=SCARRED, accession_number="001")
    site.visit("P2", "20260203", accession_number="002")
    site.visit("P3", "20260203", right=DOUBTFUL, accession_number="003")
    return site


@pytest.fixture
def clinic(sqlite_site):
    return fill(sqlite_site)


def load(site, text, *options):
    (file := site.folder / "grades.csv").write_text(text)
    return site.run("grades", "import", file, *options)


def counts(accuracy):
    return {name: (rate["count"], rate["of"]) for name, rate in accuracy.items()}


def trial(site, *arguments):
    return site.run("trial", *arguments, "--format", "json").json


def test_grades_are_kept_replaced_undone_and_erased_and_change_no_study(site):
    before = fill(site).sql("SELECT * FROM studies ORDER BY id")
    assert "would be imported: 6 new" in load(site, BY_EYE, "--dry-run").out
    assert site.sql(EVERY_GRADE) == []
    assert "import 1" in load(site, BY_EYE).out
    assert "Known already: 6" in load(site, BY_EYE).out
    assert site.sql(EVERY_GRADE) == GRADES
    assert "0 new, 1 changed" in load(site, "accession,right,left\n002,no,no").out
    assert ("P2", "L", "absent") in site.sql(EVERY_GRADE)
    listed = site.run("grades", "list", "--format", "json").json
    assert [(row["eyes"], row["standing"]) for row in listed] == [(6, 4), (2, 2)]
    assert [site.run("grades", "undo", number).code for number in (2, 2, 9)] == [0, 2, 2]
    assert site.sql(EVERY_GRADE) == GRADES
    assert site.sql("SELECT * FROM studies ORDER BY id") == before

    site.do("test-set", "lock", "--patient", "p2")
    assert site.sql("SELECT DISTINCT patient_id FROM grade_results WHERE in_test_set") == [("P2",)]
    assert trial(site, "--test-set")["overall"]["eyes"] == 2
    site.do("patients", "erase", "P2", "--yes")
    assert (site.count("grades"), site.count("locked_studies")) == (4, 0)


def test_each_way_of_saving_the_sheet_gives_the_same_grades(clinic):
    workbook = openpyxl.Workbook()
    for row in (["Grades"], ["Acc No", "OD", "OS"], [1, 0, 1], [2, "P0", "P1"], [3, False, "U"]):
        workbook.active.append(row)
    workbook.save(clinic.folder / "grades.xlsx")
    assert clinic.run("grades", "import", clinic.folder / "grades.xlsx").code == 0
    assert clinic.sql(EVERY_GRADE) == GRADES
    for text in (
        "Screening, February\n\nHospital No;Screening date;Grader;Right grade;Left grade\n"
        "11;13/02/2026;AB;R0M0;R1M0P\n;;;;\np2;03/02/2026;AB;R1M0;R3SM0P\nP3;03/02/2026;CD;R0M0;U",
        "Accession,MRN,Date,Grade R,Grade L\n1,,never,n,y\n,P2,2026-02-03,n,y\n003,P3,,n,u",
        "Acc No,NHS No,Right grade,Left grade,Right laser treatment,Left laser treatment\n"
        "1,943 476 5919,R1M0,R1M0,no,yes\n2,943 476 5920,R1M0,R1M0,no,yes\n3,,R1M0,U,no,U",
    ):
        assert "0 new, 0 changed. Known already: 6" in load(clinic, text).out


def test_what_is_unclear_is_told_and_never_guessed(clinic):
    ran = load(
        clinic, "patient,date,right,left\nP2,03/02/2026,no,no\nP3,2026-02-03,no,maybe\n,,n,n"
    )
    assert ran.code == 2
    assert all(each in ran.err for each in ("--date-order", "row 3: left is", "row 4: it has no"))
    assert "'date'" in load(clinic, "patient,right,left\nP2,no,no").err

    clinic.visit("P3", "20260203")
    ran = load(
        clinic,
        "accession,patient,date,eye,laser\n001,P2,,R,no\n,P3,2026-02-03,R,no\n002,,,L,no\n"
        ",P2,2026-02-03,L,yes\n999,,,R,no\n002,,,R,no\n1,P999,,L,no\n3,,2019-05-05,L,no",
    )
    for reason in (
        "another patient's: 2 (rows 2, 8)",
        "a later day: 1 (rows 9)",
        "several studies have that patient and date: 1 (rows 3)",
        "grade one eye differently: 2 (rows 4, 5)",
        "no study has that accession number: 1 (rows 6)",
    ):
        assert reason in ran.out
    assert clinic.sql(EVERY_GRADE) == [("P2", "R", "absent")]


def test_a_retinopathy_grade_never_outranks_a_column_on_laser(clinic):
    for heading, cell in [("Laser scars", "yes"), ("P grade", "P1"), ("Final grade", "R1M0P")]:
        ran = load(clinic, f"Accession,Eye,Grader,Grade,{heading}\n1,L,AB,R1M0,{cell}", "--dry-run")
        assert "With scars: 1" in ran.out and "not used: 'Grader', 'Grade'" in ran.err
    assert "'Had PRP?'" in load(clinic, "Accession,Eye,Grade,Had PRP?\n1,L,R1M0,yes").err
    both = "Accession,Right grade,Left grade,Affected eye,Final grade\n1,R0M0,R1M0P,L,R1M0"
    assert "--column eye=" in load(clinic, both).err
    assert (
        "2 new, 0 changed. Known already: 0. With scars: 1"
        in load(clinic, both, "--column", "eye=").out
    )


def test_a_study_for_each_eye_and_a_merged_id_are_found(sqlite_site):
    site = sqlite_site
    site.settle(photograph(study("OLD"), "R"), photograph(study("OLD"), "L"))
    site.visit("NEW", "20250101")
    site.do("patients", "merge", "OLD", "NEW")
    load(site, "patient,date,right,left\nOLD,2026-03-01,no,yes")
    assert site.sql(EVERY_GRADE) == [("NEW", "L", "present"), ("NEW", "R", "absent")]


def test_the_trial_and_the_comparison_read_the_stored_grades_and_agree(clinic):
    assert "grades import" in clinic.run("trial").err
    load(clinic, BY_EYE)
    stored = trial(clinic)
    assert stored["overall"] == trial(clinic, clinic.folder / "grades.csv")["overall"]
    assert counts(stored["overall"]["accuracy"]) == {
        "sensitivity": (1, 2),
        "lasered_not_absent": (1, 2),
        "specificity": (3, 3),
        "cleared": (2, 3),
        "precision": (1, 1),
        "needs_a_person": (1, 5),
    }
    table = {
        (row["absent_below"], row["in_force"]): (
            row["missed"]["count"],
            row["to_a_person"]["count"],
        )
        for row in stored["thresholds"]
    }
    assert (table[0.01, False], table[0.2, True]) == ((0, 4), (1, 1))
    assert "An undetermined eye counts as not found" in clinic.run("trial").out
    assert trial(clinic, "--since", "2026-02-10")["overall"]["eyes"] == 2

    clinic.restart(triage={"absent_below": 0.01, "sample_share": 0})
    assert "would judge 3 of these eyes otherwise" in trial(clinic)["cautions"][0]
    clinic.restart(triage={"sample_share": 0})

    bold = clinic.new_model(lambda painted: painted + 0.4 if painted < 0.6 else painted)
    clinic.do("models", "shadow", bold)
    clinic.run("rescore", "--no-wait"), clinic.finish_runs()
    other = trial(clinic, "--model", bold)["overall"]["accuracy"]
    assert (counts(other)["lasered_not_absent"], counts(other)["specificity"]) == ((2, 2), (2, 3))
    compared = clinic.run("models", "compare", "--format", "json").json
    assert compared["baseline"]["graded"] == stored["overall"]["accuracy"]
    assert compared["candidate"]["graded"] == other


@pytest.mark.parametrize("stored_by_release", [False, True])
def test_a_patient_is_left_out_if_a_model_was_trained_on_a_copy(
    clinic, stored_by_release, monkeypatch
):
    picture, copy = draw_eye(np.random.default_rng(0), True)[0].resize((500, 500)), BytesIO()
    picture.resize((300, 300)).save(copy, "JPEG", quality=70)
    if stored_by_release:
        monkeypatch.setattr("laserscar_pacs.jobs.pipeline.frame_scores.sketch", lambda crop: None)
    clinic.settle(wrap_photograph(picture, study("P2", study_date="20250101"), Side.LEFT))
    if stored_by_release:
        assert "Reading 1 older" in clinic.do("db", "upgrade").out
    assert "older photographs" not in clinic.do("db", "upgrade").out
    marks = (sketch(read_as_file(Image.open(copy), 128).gate_crop),)
    tuned = write_tiny_bundle(clinic.folder / "tuned", 7, calibration_images=marks)
    load(clinic, BY_EYE)
    scored = clinic.count("scores")
    found = trial(clinic, clinic.folder / "grades.csv", "--model", tuned)
    assert found["left_out"]["the model was trained or calibrated on that patient"] == [4, 5]
    assert (found["overall"]["eyes"], clinic.count("scores")) == (3, scored)


def test_the_export_labels_images_by_their_eyes_grades(sqlite_site):
    site, header = sqlite_site, study(accession_number="A")
    site.settle(*(photograph(header, "L", each) for each in (0.9, SCARRED, CLEAR)))
    site.settle(photograph(header, "R"), photograph(header, "R", BLACK))
    disputed = site.visit("P2", accession_number="B")
    site.do("studies", "review", disputed.study_instance_uid, "L", "absent")
    load(site, "accession,right,left\nA,no,yes\nB,U,yes")
    said = site.do("dataset", "export", "--out", site.folder / "out").out
    rows = read_rows(site.folder / "out/labels.csv")
    assert sorted((r["eye"], r["laser"], r["quality"], r["label_by"]) for r in rows) == [
        ("L", "", "", ""),
        ("L", "1", "", "eye"),
        ("L", "1", "", "model"),
        ("R", "", "reject", "programme"),
        ("R", "0", "", "programme"),
        ("R", "0", "", "programme"),
    ]
    assert "grade disagree: 1" in said


def test_recalibrating_never_sees_the_test_set_and_never_flatters_the_trial(sqlite_site):
    site, rng, rows = sqlite_site, np.random.default_rng(1), ["accession,eye,laser"]
    for number in range(16):
        header = replace(study(f"P{number}"), accession_number=f"A{number}")
        picture = draw_eye(rng, number % 2)[0].resize((320, 320))
        picture.save(site.folder / f"{number}.jpg", quality=80)
        site.receive(wrap_photograph(picture, header, Side.LEFT))
        rows.append(f"A{number},L,{number % 2}")
    site.settle()
    load(site, "\n".join(rows))
    assert "locked: 4" in site.do("test-set", "lock", "--share", "0.25").out
    assert "locked: 0" in site.do("test-set", "lock", "--share", "0.25").out

    ran = site.do("calibrate", "--out", tuned := site.folder / "tuned")
    assert "locked test set (studies): 4" in ran.err
    assert (
        "6 patients without scars" in ran.out
        and "needs at least 477 such patients, which is 471 more" in ran.out
    )
    models.add(site.node, str(tuned), "engineer")
    found = trial(site, "--model", "tuned")
    assert found["eyes_left_out"] == {"the model was trained or calibrated on that patient": 12}
    assert found["overall"]["accuracy"]["sensitivity"]["of"] == 2

    site.do("dataset", "export", "--test-set", "--out", site.folder / "locked")
    locked = ("--labels", site.folder / "locked/labels.csv")
    measured = site.run("evaluate", *locked, "--model", tuned, "--format", "json").json
    assert measured["eyes"] == found["overall"]["accuracy"]
    assert "locked test set" in site.run("calibrate", *locked, "--out", site.folder / "no").err

    # Copies from elsewhere, with no patient column.
    copies = ["file,laser", *(f"{number}.jpg,{number % 2}" for number in range(16))]
    (file := site.folder / "copies.csv").write_text("\n".join(copies))
    ran = site.do("calibrate", "--labels", file, "--model", tuned, "--out", site.folder / "again")
    assert "Left out 4 of 16 images: they belong to the locked test set" in ran.err
    ran = site.do("evaluate", "--labels", file, "--model", tuned)
    assert "Left out 12 of 16 images: the bundle was calibrated on them" in ran.out
    assert "unlocked: 4" in site.do("test-set", "unlock", "--yes").out
