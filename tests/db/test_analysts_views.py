"""What the views and the Python API tell an analyst about people, reviews and models."""

import re
from datetime import timedelta
from pathlib import Path

import pytest

from laserscar_pacs import api
from laserscar_pacs.db.schema.views import DEFINITIONS
from laserscar_pacs.jobs.corrections.review import review
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.rules.triage import EyeVerdict, Side
from tests.support.audit import read_masked
from tests.support.site import BLACK, CLEAR, DOUBTFUL, SCARRED, photograph, study

MANUAL = (Path(__file__).parents[2] / "docs/analyst/query.md").read_text()
ANN = {"OperatorsName": "Ash^Ann", "InstitutionName": "North Clinic"}
BEN = {"OperatorsName": ["Birch^Ben", "Cole^Cy"]}
ABOUT = "photographer, institution, age, sex"


@pytest.fixture
def clinic(site, tmp_path):
    """One reviewed and graded visit, which a shadow model has scored too."""
    shadow = site.new_model(lambda painted: painted / 2)
    models.shadow(site.node, shadow, "engineer")
    header = study(sex="F", birth_date="19600302", accession_number="A1")
    right = [photograph(header, "R", each, **ANN) for each in (CLEAR, BLACK)]
    site.settle(*right, photograph(header, "L", DOUBTFUL, **BEN))
    site.advance(minutes=18)
    review(site.node, header.study_instance_uid, Side.LEFT, EyeVerdict.PRESENT, "gail")
    site.settle()
    (sheet := tmp_path / "grades.csv").write_text("Accession Number,Side,Grade\nA1,L,P1\n")
    site.do("grades", "import", sheet)
    return header


def test_every_view_has_the_photographer_the_institution_the_age_and_the_sex(site, clinic):
    ann, ben = ("Ash^Ann", "North Clinic", 65, "F"), ("Birch^Ben", None, 65, "F")
    found = {view: set(site.sql(f"SELECT {ABOUT} FROM {view}")) for view in DEFINITIONS}
    assert found == {
        "image_results": {ann, ben},
        "eye_results": {ann, ben},
        "score_results": {ann, ben},
        "study_results": {ann},
        "grade_results": {ben},
        "review_results": {ben},
    }
    site.do("patients", "erase", "P1", "--yes")
    assert [site.count(view) for view in DEFINITIONS] == [0] * len(DEFINITIONS)


@pytest.mark.parametrize(
    ("born", "day", "age"),
    [
        ("19600301", "20260301", 66),
        ("", "20260301", None),
        ("18000101", "20260301", None),
        ("19600301", "20000101", None),  # a camera's clock that was reset
        ("19600301", "", None),
    ],
)
def test_no_age_is_guessed(sqlite_site, born, day, age):
    row = sqlite_site.study(sqlite_site.visit(day=day, birth_date=born))
    assert (row["age"], row["sex"], row["photographer"]) == (age, None, None)


def test_age_and_sex_follow_a_corrected_patient(site):
    header = site.visit(sex="F")
    site.visit("P2", patient_name="Other^Oscar", birth_date="19800101", sex="M")
    site.do("studies", "move", header.study_instance_uid, "P2")
    assert set(site.sql("SELECT age, sex FROM image_results")) == {(46, "M")}


def test_a_router_that_adds_an_institution_changes_no_result(sqlite_site):
    header = study()
    sqlite_site.settle(image := photograph(header, "R"))
    before = sqlite_site.rows("image")
    image.InstitutionName = "Router"
    sqlite_site.receive(image)
    assert (sqlite_site.rows("image"), sqlite_site.study(header)["state"]) == (before, "reported")


def test_a_later_image_does_not_change_how_long_a_review_waited(site, clinic):
    site.settle(photograph(clinic, "R"))
    [(grader, waited, *verdicts)] = site.sql(
        "SELECT grader, waited_seconds, verdict, eye_verdict, model_verdict FROM review_results"
    )
    assert (grader, timedelta(seconds=waited)) == ("gail", timedelta(minutes=19))
    assert verdicts == ["present", "present", "undetermined"]


def test_a_masked_reading_shows_only_once_the_fellow_eye_is_read(site):
    site.restart(triage={"sample_share": 1})
    header = site.visit(left=SCARRED)
    read_masked(site, header, "L", "present")
    assert (site.count("reviews"), site.count("review_results")) == (1, 0)
    read_masked(site, header, "R", "absent")
    shown = site.sql("SELECT laterality, grader, masked, waited_seconds FROM review_results")
    assert shown == [("L", "reader", True, None)]


def test_a_shadows_scores_stand_beside_the_active_models(site, clinic):
    rows = site.sql(
        "SELECT model_role, stands, probability FROM score_results "
        "WHERE laterality = 'L' ORDER BY model_role"
    )
    half, quarter = pytest.approx(0.5, abs=0.02), pytest.approx(0.25, abs=0.02)
    assert rows == [("active", True, half), ("shadow", False, quarter)]


def test_the_python_api_filters_grades_reviews_and_scores(site, clinic, monkeypatch):
    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)
    with api.open_results() as results:
        shadow = next(each for each in results.scores() if each.model_role == "shadow")
        for filters, counts in [
            (api.Filters(), [1, 1, 6]),
            (api.Filters(side="R"), [0, 0, 4]),
            (api.Filters(patient="P1", verdict="present"), [1, 1, 2]),
            (api.Filters(awaits_review=True), [0, 0, 0]),
            (api.Filters(awaits_review=False, camera="no such"), [0, 0, 0]),
            (api.Filters(model=shadow.model_name), [0, 0, 3]),
        ]:
            queries = results.grades, results.reviews, results.scores
            assert [len(list(query(filters))) for query in queries] == counts, filters


def test_the_manuals_queries_about_people_and_models_find_rows(site, clinic):
    queries = re.findall(r"```sql\n(.*?)```", MANUAL.partition("## Photographers")[2], re.DOTALL)
    assert [len(site.sql(query)) for query in queries] == [2, 1, 1, 2]


def test_the_manuals_pandas_example(site, clinic, monkeypatch, tmp_path):
    pytest.importorskip("pandas")
    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    Path("laserscar.toml").touch()
    exec(re.search(r"```python\n(import pandas.*?)```", MANUAL, re.DOTALL)[1], found := {})
    assert found["ungradable"].to_dict() == {"Ash^Ann": 0.5, "Birch^Ben": 0}
    assert found["minutes_waited"].to_dict() == {"gail": 19}
    assert found["by_model"].shape == (3, 2)
    assert found["agreement"].loc["present", "undetermined"] == 1
