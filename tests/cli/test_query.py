import csv
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from laserscar_pacs import api
from laserscar_pacs.cli.output import write_csv
from tests.support.photographs import healthy_eye, save
from tests.support.site import BLACK, DOUBTFUL, SCARRED, photograph, study

MANUAL = Path(__file__).parents[2] / "docs/analyst/query.md"


@pytest.fixture
def clinic(site, pacs):
    site.send_to(pacs)
    site.visit("CLEAR", "20260101", accession_number="001")
    site.visit("SCARRED", "20260201", left=SCARRED, accession_number="002")
    site.visit("DOUBTFUL", "20260202", right=DOUBTFUL, accession_number="003")
    other = study("DARK", study_date="20260202", accession_number="004")
    site.settle(photograph(other, "L", BLACK, Manufacturer="Acme 100%"))
    return site


def test_each_filter_at_each_level(clinic):
    for arguments, patients in {
        "--pathway STABILITY_CHECK": "SCARRED",
        "--since 2026-02-01 --until 20260201": "SCARRED",
        "--accession 003": "DOUBTFUL",
        "--verdict Present": "SCARRED",
        "--verdict present --side R": "",
        "--verdict undetermined": "DARK DOUBTFUL",
        "--verdict uncertain": "DOUBTFUL",
        "--verdict undetermined --camera acme": "DARK",
        "--awaits-review": "DARK DOUBTFUL",
        "--camera %": "DARK",
        "--side right": "CLEAR DOUBTFUL SCARRED",
        "--model tiny-0 --patient CLEAR": "CLEAR",
    }.items():
        for level in ("study", "eye", "image"):
            ran = clinic.run("results", "--level", level, "--format", "json", *arguments.split())
            assert {row["patient_id"] for row in ran.json} == set(patients.split()), arguments
    assert len(clinic.rows("eye", verdict="present")) == 1
    assert len(clinic.rows("image", verdict="undetermined")) == 2
    assert len(clinic.rows("eye", verdict="uncertain")) == 1


@pytest.mark.parametrize(
    "arguments",
    ["--verdict maybe", "--since 01/02/2026", "--model x", "--since 20260202 --until 20260101"],
)
def test_a_bad_filter_exits_2(sqlite_site, arguments):
    ran = sqlite_site.run("results", "--format", "csv", *arguments.split())
    assert (ran.code, ran.out) == (2, "")


def test_history_shows_every_score_review_and_report(clinic):
    uid = clinic.rows("study", patient="DOUBTFUL")[0]["study_instance_uid"]
    clinic.run("studies", "review", uid, "R", "absent")
    clinic.settle()
    events = clinic.run("results", "--history", "--study", uid, "--format", "json").json
    assert sorted(event["event"] for event in events) == sorted(
        ["score", "report", "delivery"] * 2 + ["review"]
    )
    assert [e["result"] for e in events if e["event"] == "report"] == [
        "manual_review",
        "dr_grading",
    ]


def test_a_saved_csv_suits_a_spreadsheet(sqlite_site, tmp_path):
    sqlite_site.visit('=1+"é",2', accession_number="@A")
    sqlite_site.run("results", "--output", file := tmp_path / "out.csv")
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")
    [row] = csv.DictReader(file.read_text("utf-8-sig").splitlines())
    assert (row["patient_id"], row["accession_number"]) == ('\'=1+"é",2', "'@A")
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("text", ["A;=2+5", 'A;"=2+5', "A,=2", "A\t+2", "A\n@B", "A; -2;=3", " =2"])
def test_no_cell_is_a_formula_whatever_the_separator(capsys, text, separator):
    write_csv(["study", "patient"], [{"study": "1.2", "patient": text}])
    lines = capsys.readouterr().out.splitlines(keepends=True)
    cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert list(csv.reader(lines))[1][1].replace("'", "") == text


def test_stats_by_day_and_camera(clinic):
    found = clinic.run("stats", "--format", "json").json
    assert [(d["day"], d["studies"], d["images"]) for d in found["by_day"]] == [
        ("2026-01-01", 1, 2),
        ("2026-02-01", 1, 2),
        ("2026-02-02", 2, 3),
    ]
    acme, usual = found["by_camera"]
    assert (acme["ungradable"], usual["present"], usual["median_turnaround_seconds"]) == (
        1,
        pytest.approx(1 / 6),
        60,
    )
    assert [(flag["kind"], flag["camera"]) for flag in found["flags"]] == [("new", acme["camera"])]
    assert "[new] Acme" in clinic.run("stats").out
    assert len(clinic.run("stats", "--by", "camera", "--format", "csv").out.splitlines()) == 3


def test_the_trial_measures_the_model_and_not_the_reviews(clinic, tmp_path):
    uid = clinic.rows("study", patient="CLEAR")[0]["study_instance_uid"]
    clinic.run("studies", "review", uid, "L", "present")
    clinic.settle()
    rows = ["Accession Number;Side;Grade", "1;L;R1M0P", "1;R;R0M0", "002;OS;yes", "002;OD;P0"]
    rows += ["003;R;no", "004;R;no", "004;L;U", "999;R;no", "002;L;P1"]
    (file := tmp_path / "grades.csv").write_text("\n".join(rows))
    found = clinic.run("trial", file, "--format", "json").json
    accuracy = found["overall"]["accuracy"]
    assert [(accuracy[k]["count"], accuracy[k]["of"]) for k in ("sensitivity", "specificity")] == [
        (1, 2),
        (3, 3),
    ]
    assert accuracy["sensitivity"]["low"] < 0.1 < 0.9 < accuracy["sensitivity"]["high"]
    assert found["overall"]["workload"]["manual_review"]["count"] == 1
    assert [(d["accession"], d["node"]) for d in found["disagreements"]] == [
        ("001", "absent"),
        ("003", "undetermined"),
    ]
    assert sorted(found["left_out"].values()) == [[7], [8], [9]]
    assert "All cameras: 5 eyes" in clinic.run("trial", file).out

    file.write_text("\n".join([*rows, "002;L;no", "003;L;perhaps"]))
    ran = clinic.run("trial", file)
    assert (ran.code, "row 11: row 4" in ran.err, "row 12" in ran.err) == (2, True, True)


def test_the_python_api_gives_the_views_rows(clinic, monkeypatch):
    for name, value in clinic.environment().items():
        monkeypatch.setenv(name, value)
    with api.open_results() as results:
        queries = {"image": results.images, "eye": results.eyes, "study": results.studies}
        for level, query in queries.items():
            assert [asdict(row) for row in query()] == clinic.rows(level)
        assert len(list(results.history(api.Filters(patient="DARK")))) == 3
        assert len(results.stats().by_camera) == 2


def test_the_python_api_scores_a_file(tiny_bundle, tmp_path):
    model = api.Model(tiny_bundle)
    assert 0 < model.score(save(healthy_eye(400), tmp_path / "eye.png")).probability < 1
    with pytest.raises(api.LaserscarError, match="no such file"):
        model.score(tmp_path / "missing.png")


def test_the_manuals_queries_run_and_find_rows(clinic, pacs):
    clinic.visit("SCARRED", "20260301")
    uid = clinic.rows("study", patient="DOUBTFUL")[0]["study_instance_uid"]
    clinic.run("studies", "review", uid, "R", "present")
    pacs.status = 0xA700
    clinic.settle()
    examples = MANUAL.read_text().partition("### Patients, studies")[2].partition("\n##")[0]
    queries = re.findall(r"```sql\n(.*?)```", examples, re.DOTALL)
    assert len(queries) == 12
    for query in queries:
        assert clinic.sql(query.replace("'1234567'", "'SCARRED'")), query
