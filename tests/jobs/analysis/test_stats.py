"""The statistics read a copy of each camera's name, and must agree with the views."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from laserscar_pacs.config import Settings
from laserscar_pacs.db import cameras, standing
from laserscar_pacs.jobs.analysis.stats import read_stats
from laserscar_pacs.jobs.pipeline import report
from tests.support.peers import wait_until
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


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize("is_arrival", [True, False], ids=["arrival", "report"])
def test_a_rename_reaches_images_that_are_being_written(site, monkeypatch, is_arrival):
    header, images = visit("A", CLEAR, CLEAR)
    site.receive(*images)
    site.score()
    site.advance(site.settings.triage.study_quiet_seconds)
    named = Settings(cameras=[{"name": "Van", "calling_ae": "CAMERA"}])
    module, function = (cameras, "name_for") if is_arrival else (standing, "replace_images")
    original, renames = getattr(module, function), []

    def rename():
        with site.database.write() as tx:
            cameras.apply_names(tx, named)

    def then_rename(*arguments):
        result = original(*arguments)
        renames.append(running := pool.submit(rename))
        wait_until(lambda: running.done() or site.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        return result

    monkeypatch.setattr(module, function, then_rename)
    with ThreadPoolExecutor() as pool:
        if is_arrival:
            site.receive(photograph(header, "R", StationName="north"))
        else:
            site.report()
    assert [each.result() for each in renames] == [None]
    site.score()
    assert cameras_agree(site) == ["Van"]
