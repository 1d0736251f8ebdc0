"""The statistics read a copy of each camera's name, and must agree with the views."""

from collections import Counter
from datetime import date

from laserscar_pacs.jobs.analysis.stats import read_stats
from laserscar_pacs.jobs.pipeline import report
from tests.support.site import BLACK, CLEAR, DOUBTFUL, SCARRED, photograph, study

VERDICTS = ("present", "absent", "uncertain", "ungradable")


def visit(patient_id, right, left):
    header = study(patient_id)
    return header, [
        photograph(header, "R", right, StationName="north"),
        photograph(header, "L", left, StationName="south"),
    ]


def cameras_agree(site):
    """Check the figures and the filter against `image_results`, and return the cameras."""
    rows = site.rows("image")
    with site.database.read() as tx:
        figures = read_stats(tx, date(2026, 1, 1)).by_camera
    counted = {(f.camera, v): round(getattr(f, v) * f.images) for f in figures for v in VERDICTS}
    assert +Counter(counted) == Counter((row["camera"], row["model_verdict"]) for row in rows)
    for each in figures:
        its = [row for row in rows if row["camera"] == each.camera]
        assert site.rows("image", camera=each.camera.upper()) == its
        assert each.studies == len(site.rows("study", camera=each.camera))
    return [each.camera for each in figures]


def test_the_figures_follow_renaming_review_merge_rescoring_and_erasure(site):
    visits = [visit("A", CLEAR, DOUBTFUL), visit("B", SCARRED, BLACK), visit("C", CLEAR, CLEAR)]
    site.settle(*(image for _, images in visits for image in images))
    assert len(cameras_agree(site)) == 2
    site.restart(cameras=[{"name": "Van", "station": "north"}, {"name": "Bus", "station": "south"}])
    assert cameras_agree(site) == ["Bus", "Van"]
    for command in (
        ("studies", "review", visits[0][0].study_instance_uid, "L", "absent"),
        ("patients", "merge", "A", "B"),
        ("models", "activate", site.new_model(lambda painted: 1 - painted)),
        ("rescore", "--no-wait"),
        ("patients", "erase", "C", "--yes"),
    ):
        site.do(*command)
        site.finish_runs()
        assert cameras_agree(site) == ["Bus", "Van"]
    assert site.rows("study", camera="Tram") == []


def test_a_camera_that_is_renamed_during_triage_keeps_its_new_name(sqlite_site, monkeypatch):
    site, draft = sqlite_site, report.draft

    def draft_and_rename(node, study_id):
        drafted = draft(node, study_id)
        site.restart(cameras=[{"name": "Van", "calling_ae": "CAMERA"}])
        return drafted

    monkeypatch.setattr(report, "draft", draft_and_rename)
    assert site.study(site.visit())["state"] == "reported"
    assert cameras_agree(site) == ["Van"]
