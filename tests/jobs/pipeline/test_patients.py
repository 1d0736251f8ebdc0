"""Patients who may be one are neither mixed nor taken for strangers."""

from copy import deepcopy
from dataclasses import replace
from datetime import date

import pytest
from pydicom.uid import generate_uid

from laserscar_pacs.jobs.corrections.correct import merge
from laserscar_pacs.jobs.corrections.patients import PatientReference
from tests.support.site import SCARRED, photograph, read, study

BEN = {"patient_name": "Sample^Ben", "sex": "M"}


def kinds(site):
    return [problem.kind for problem in site.problems()]


def import_sheet(site, text, *options):
    (file := site.folder / "treated.csv").write_text(text)
    return site.do("patients", "import", file, *options).out


@pytest.mark.parametrize(
    "earlier",
    [
        {"birth_date": "19600201"},
        {"patient_id": "p1"},
        {"patient_id": "00P1"},
        BEN,
    ],
    ids=str,
)
@pytest.mark.parametrize(("answer", "then"), [("join", "present"), ("part", "absent")])
def test_a_near_miss_raises_doubt_until_a_person_answers(sqlite_site, earlier, answer, then):
    site = sqlite_site
    first = site.visit(day="20250101", left=SCARRED, **earlier)
    site.do("studies", "review", first.study_instance_uid, "L", "present")
    later = site.visit(sex="F")
    assert site.eyes(later) == {"R": "absent", "L": "undetermined"}
    assert kinds(site) == ["perhaps_same_patient"]

    [pair] = site.run("patients", "pairs", "--format", "json").json
    site.do("patients", answer, pair["pair"])
    assert (site.eyes(later)["L"], kinds(site)) == (then, [])
    site.do("corrections", "undo", 1)
    assert (site.eyes(later)["L"], kinds(site)) == ("undetermined", ["perhaps_same_patient"])


@pytest.mark.parametrize("source", ["visit", "import", "later import"])
@pytest.mark.parametrize(("answer", "then"), [("join", "present"), ("part", "absent")])
def test_a_near_miss_outlasts_a_merge(site, source, answer, then):
    later = site.visit("OLD1")
    if source == "visit":
        first = site.visit("OLD1", "20250101", left=SCARRED, birth_date="19600201")
        site.do("studies", "review", first.study_instance_uid, "L", "present")
    elif source == "import":
        import_sheet(site, "patient,eye\nold1,L")
    old = PatientReference("OLD1", birth_date=date.fromisoformat(later.birth_date))
    merge(site.node, old, replace(old, patient_id="NEW1"), later.patient_name, "test")
    site.settle()
    if source == "later import":
        import_sheet(site, "patient,eye\nold1,L")
    assert (site.eyes(later)["L"], kinds(site)) == ("undetermined", ["perhaps_same_patient"])

    [pair] = site.run("patients", "pairs", "--format", "json").json
    site.do("patients", answer, pair["pair"])
    assert (site.eyes(later)["L"], kinds(site)) == (then, [])


def test_a_stranger_does_not_follow_an_imported_id_that_was_joined(sqlite_site):
    sqlite_site.visit("0012345", sex="F")
    import_sheet(sqlite_site, "patient,eye\n12345,R")
    sqlite_site.do("patients", "join", 1)
    stranger = sqlite_site.visit("12345", birth_date="19850101", **BEN)
    assert sqlite_site.study(stranger)["patient_id"] == "12345"
    assert sqlite_site.eyes(stranger)["R"] != "present"


def test_a_held_study_raises_doubt_for_its_second_patient(site):
    header = study("P1", study_date="20250101")
    second = replace(header, patient_id="P2")
    site.settle(photograph(header, "R"), photograph(second, "L", SCARRED))
    assert site.eyes(site.visit("P2"))["L"] == "undetermined"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Patient,Hospital No,Eye\n1,H7,R\n2,H9,L", "--column patient"),
        ("Patient,MRN,Eye\nAda,H7,R\nBen (2nd visit),H8,R\nCy,H9,L", "--column patient"),
        ("Patient,Eye,Eye treated\nH7,Both,Lt", "--column eye"),
        ("Patient,Eye,Date of laser\nH7,R,15/06/2109", "in the future"),
    ],
)
def test_a_register_that_would_reach_the_wrong_eyes_is_refused(sqlite_site, text, message):
    (file := sqlite_site.folder / "treated.csv").write_text(text)
    assert message in sqlite_site.run("patients", "import", file).err


@pytest.mark.parametrize("written", ["556,677", "556\u200b677"])
def test_an_id_as_a_spreadsheet_dressed_it_raises_doubt(sqlite_site, written):
    header = sqlite_site.visit("556677")
    import_sheet(sqlite_site, f'patient,eye\n"{written}",L')
    assert sqlite_site.eyes(header)["L"] == "undetermined"


@pytest.mark.parametrize("name", ["Married^Jane", "DOE^JANE^M", "Do^Jayne"])
def test_a_married_name_or_another_spelling_is_the_same_patient(sqlite_site, name):
    first = sqlite_site.visit(day="20250101", left=SCARRED)
    sqlite_site.do("studies", "review", first.study_instance_uid, "L", "present")
    later = sqlite_site.visit(patient_name=name)
    assert (sqlite_site.eyes(later)["L"], kinds(sqlite_site)) == ("present", [])


@pytest.mark.parametrize("placeholder", ["0", "UNKNOWN", "unknown"])
def test_a_placeholder_id_joins_nobody(sqlite_site, placeholder):
    first = sqlite_site.visit(placeholder, "20250101", left=SCARRED)
    sqlite_site.do("studies", "review", first.study_instance_uid, "L", "present")
    assert sqlite_site.eyes(sqlite_site.visit(placeholder, **BEN))["L"] == "absent"


@pytest.mark.parametrize("patient_id", ["P1", "0"])
def test_two_people_under_one_id_hold_their_study(site, patient_id):
    header = study(patient_id, birth_date="", sex="F")
    site.settle(photograph(header, "R"), photograph(replace(header, **BEN), "L", SCARRED))
    assert (site.study(header)["state"], kinds(site)) == ("held", ["held"])


@pytest.mark.parametrize("together", [True, False])
def test_a_study_sent_again_under_another_patient_is_held(site, pacs, together):
    site.send_to(pacs)
    wrong = study("P1")
    right = study("P2", accession_number=wrong.accession_number, **BEN)
    first = photograph(wrong, "L", SCARRED)
    (site.receive if together else site.settle)(first)
    site.settle(photograph(right, "L", SCARRED))
    assert [site.study(each)["state"] for each in (wrong, right)] == ["held", "held"]
    assert all("laserscar studies withdraw" in each.detail for each in site.problems())
    assert "P2" not in {read(each).patient_id for each in pacs.received}

    site.do("studies", "withdraw", wrong.study_instance_uid)
    assert [site.study(each)["pathway"] for each in (wrong, right)] == [None, "stability_check"]
    assert kinds(site) == ([] if together else ["misrouted"])


def test_a_study_sent_again_for_the_same_patient_is_not_held(sqlite_site):
    first = photograph(header := study(), "L")
    again = deepcopy(first)
    again.StudyInstanceUID, again.SOPInstanceUID = generate_uid(), generate_uid()
    sqlite_site.settle(first, again)
    assert (sqlite_site.study(header)["state"], kinds(sqlite_site)) == ("reported", [])


@pytest.mark.parametrize(
    ("imaged", "listed"),
    [
        ("AB77", "ab77"),
        ("556677", "556 677"),
        ("556677", "556677.0"),
        ("556677", "00556677"),
        ("00556677", "556677"),
        ("0012345", "'0012345"),
    ],
)
@pytest.mark.parametrize("images_first", [True, False])
def test_an_import_that_nearly_matches_raises_doubt(sqlite_site, imaged, listed, images_first):
    site = sqlite_site
    header = site.visit(imaged) if images_first else None
    said = import_sheet(site, f"patient,eye\n{listed},L\n")
    header = header or site.visit(imaged)
    assert ("nearly match" in said) == images_first
    assert site.eyes(header) == {"R": "absent", "L": "undetermined"}
    [pair] = site.run("patients", "pairs", "--format", "json").json
    site.do("patients", "join", pair["pair"])
    assert (site.eyes(header)["L"], site.study(header)["patient_id"]) == ("present", imaged)
    assert kinds(site) == []


def test_an_import_with_another_birth_date_raises_doubt(site):
    header = site.visit()
    import_sheet(site, "patient,eye,dob\nP1,L,1960-02-01\n")
    assert (site.eyes(header)["L"], kinds(site)) == ("undetermined", ["perhaps_same_patient"])
    site.do("corrections", "undo", 1)
    assert (site.eyes(header)["L"], kinds(site)) == ("absent", [])


def test_a_dry_run_shows_the_rows_and_imports_nothing(sqlite_site):
    sqlite_site.visit("AB77")
    said = import_sheet(
        sqlite_site, "Hospital No,Eye treated,Date of laser\nab77,Lt,15-Jun-19\n", "--dry-run"
    )
    assert "2019-06-15" in said and "nearly match a known patient: 1 (2)" in said
    assert sqlite_site.count("treated_eyes") == sqlite_site.count("corrections") == 0


def test_erasing_one_of_a_pair_leaves_no_trace_of_them(site):
    site.visit("AB77", "20250101", left=SCARRED)
    later = site.visit("ab77")
    site.do("patients", "erase", "AB77", "--yes")
    assert (site.count("patient_pairs"), site.eyes(later)["L"]) == (0, "absent")
