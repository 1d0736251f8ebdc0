from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.jobs.corrections.review import review
from laserscar_pacs.jobs.lifecycle import models, rescore, rescore_steps
from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs
from laserscar_pacs.jobs.node import connect
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.rules.triage import EyeVerdict, Side
from tests.support.site import CLEAR, DOUBTFUL, SCARRED, photograph, read, study


def bold(painted):
    return SCARRED if painted > 0.3 else painted / 2


def begin(site, opinion=bold, window=None, **filters):
    name = site.new_model(opinion)
    models.activate(site.node, name, "admin")
    rescore.start_by_hand(site.node, Filters(**filters), "admin", window)
    return name


def test_only_a_study_whose_verdicts_changed_is_revised(site, pacs):
    site.send_to(pacs)
    same, changed = site.visit("P1"), site.visit("P2", left=DOUBTFUL)
    name = begin(site)
    site.finish_runs()
    assert (site.study(same)["revision"], site.study(changed)["revision"]) == (1, 2)
    assert [read(each).pathway for each in pacs.received[2:]] == ["stability_check"]
    assert len(site.rows("image", model=name)) == 4
    assert site.rows("image", patient="P1")[0]["probability"] == pytest.approx(0.02, abs=0.01)
    [run] = site.runs()
    assert (run["state"], run["images_scored"], run["studies_changed"]) == ("finished", 4, 1)
    assert run["pathways"] == {"manual_review -> stability_check": 1}


def test_with_nothing_to_do_nothing_is_scored_or_sent(site, pacs):
    site.send_to(pacs)
    site.visit()
    before = site.rows("study"), site.count("scores")
    [run] = site.run("rescore", "--format", "json").json
    site.settle()
    assert (run["state"], run["images_scored"], len(pacs.received)) == ("finished", 0, 1)
    assert (site.rows("study"), site.count("scores")) == before


def test_a_dry_run_counts_and_changes_nothing(site):
    site.visit("P1"), site.visit("P2", "20250101")
    models.activate(site.node, site.new_model(), "admin")
    count = ("rescore", "--dry-run", "--format", "json")
    assert site.run(*count).json == [{"studies": 2, "images": 4}]
    assert site.run(*count, "--since", "2026-01-01").json == [{"studies": 1, "images": 2}]
    assert (site.count("queue"), site.runs()) == (0, [])


def test_the_command_scores_by_itself_when_no_worker_runs(sqlite_site):
    sqlite_site.visit("P1"), sqlite_site.visit("P2")
    models.activate(sqlite_site.node, sqlite_site.new_model(), "admin")
    [run] = sqlite_site.run("rescore", "--patient", "P2", "--format", "json").json
    assert (run["state"], run["images_scored"]) == ("finished", 2)
    assert sqlite_site.sql("SELECT CAST(filters AS TEXT) FROM rescoring_runs") == [("{}",)]


def test_too_many_changes_wait_for_approval(site, pacs):
    site.send_to(pacs)
    for number in range(3):
        site.visit(f"P{number}", left=SCARRED)
    begin(site, lambda _: CLEAR)
    site.finish_runs()
    assert [problem.kind for problem in site.problems()] == ["awaiting_approval"]
    assert {row["verdict"] for row in site.rows("image", side="L")} == {"present"}
    assert len(pacs.received) == 3

    assert site.run("rescore", "--approve").code == 0
    site.settle()
    assert [read(each).pathway for each in pacs.received[3:]] == ["dr_grading"] * 3
    assert site.problems() == []
    assert site.run("rescore", "--approve").code == 2


def test_a_small_run_waits_behind_one_that_was_stopped(sqlite_site):
    site = sqlite_site
    for number, day in enumerate(["20250101", "20260301", "20260301", "20260301"]):
        site.visit(f"P{number}", day, left=SCARRED)
    begin(site, lambda _: CLEAR, since=site.now.date())
    site.finish_runs()
    rescore.start_by_hand(site.node, Filters(), "admin")
    site.finish_runs()
    assert [run["state"] for run in site.runs()] == ["awaiting_approval"] * 2
    models.rollback(site.node, "admin")
    site.finish_runs()
    assert [run["state"] for run in site.runs()] == ["abandoned", "abandoned", "finished"]
    assert {(row["pathway"], row["revision"]) for row in site.rows("study")} == {
        ("stability_check", 1)
    }


def test_an_old_study_gets_its_result_and_no_revision(site, pacs):
    site.send_to(pacs)
    site.restart(rescoring={"revise_within_days": 30})
    old, recent = site.visit("P1", "20250101", left=DOUBTFUL), site.visit("P2", left=DOUBTFUL)
    begin(site)
    site.finish_runs()
    shown = [
        (row["pathway"], row["revision"], bool(row["report_outdated"]))
        for row in map(site.study, (old, recent))
    ]
    assert shown == [("stability_check", 1, True), ("stability_check", 2, False)]
    review(site.node, old.study_instance_uid, Side.LEFT, EyeVerdict.PRESENT, "grader")
    site.settle()
    assert site.study(old)["revision"] == 2


def test_newest_first_within_the_window_and_on_the_next_night(site, monkeypatch):
    monkeypatch.setattr(rescore_steps, "STUDIES_AHEAD", 1)
    monkeypatch.setattr(rescore_steps, "STUDIES_A_STEP", 1)
    for number, day in enumerate(["20250101", "20260101", "20240101"]):
        site.visit(f"P{number}", day)
    name = begin(site, window=timedelta(hours=1))
    advance_runs(site.node)
    site.score()
    advance_runs(site.node)
    site.advance(hours=1)
    site.finish_runs()
    assert [row["patient_id"] for row in site.rows("study", model=name)] == ["P1"]
    assert (site.count("queue"), site.runs()[0]["reached_the_end"]) == (0, False)
    site.advance(days=1)
    rescore.start_nightly(site.node)
    site.finish_runs()
    assert len(site.rows("study", model=name)) == 3
    assert site.count("scores") == 12


def test_live_work_goes_first(site):
    site.visit("P1")
    begin(site)
    advance_runs(site.node)
    site.receive(photograph(study("LIVE"), "R"))
    site.score()
    assert site.sql("SELECT study_id FROM scores WHERE id > 2 ORDER BY id") == [(2,), (1,), (1,)]


def test_a_run_goes_on_after_a_restart(site):
    header = site.visit(left=DOUBTFUL)
    begin(site)
    advance_runs(site.node)
    site.restart()
    site.finish_runs()
    assert (site.study(header)["revision"], site.count("scores"), len(site.runs())) == (2, 4, 1)


def test_a_failed_rescoring_keeps_the_earlier_result(site):
    header = site.visit(left=SCARRED)
    site.node.store.path(site.files()[0]).unlink()
    before = site.rows("image")
    begin(site, lambda _: CLEAR)
    for _ in range(rescore_steps.ATTEMPTS):
        site.finish_runs()
    assert (site.rows("image"), site.study(header)["revision"]) == (before, 1)
    assert [problem.kind for problem in site.problems()] == ["rescoring_failed"]
    assert site.count("queue") == 0


def test_a_model_that_gives_no_number_replaces_nothing(sqlite_site):
    header = sqlite_site.visit(left=SCARRED)
    begin(sqlite_site, lambda _: float("nan"))
    sqlite_site.finish_runs()
    assert sqlite_site.eyes(header)["L"] == "present"
    assert sqlite_site.runs()[0]["studies_failed"] == 1


def test_a_study_without_pixels_is_left_alone(site):
    site.restart(retention={"max_age_days": 1})
    site.visit(left=SCARRED)
    site.advance(days=2)
    purge(site.node)
    begin(site, lambda _: CLEAR)
    site.finish_runs()
    assert (len(site.rows("study", model="tiny-0")), site.problems()) == (1, [])


def test_a_review_survives_rescoring(site):
    header = site.visit(left=DOUBTFUL)
    review(site.node, header.study_instance_uid, Side.LEFT, EyeVerdict.ABSENT, "grader")
    site.settle()
    begin(site)
    site.finish_runs()
    [eye] = site.rows("eye", side="L")
    assert (eye["verdict"], eye["model_verdict"]) == ("absent", "present")
    assert site.study(header)["revision"] == 2


def test_a_later_study_that_follows_by_history_is_counted_and_revised_once(site):
    site.visit("P1", "20250101", left=DOUBTFUL)
    later = site.visit("P1", "20260101")
    begin(site)
    site.finish_runs()
    assert (site.study(later)["pathway"], site.study(later)["revision"]) == ("manual_review", 2)
    assert site.runs()[0]["pathways"] == {
        "manual_review -> stability_check": 1,
        "dr_grading -> manual_review": 1,
    }


def test_an_image_that_comes_before_approval_is_scored_by_the_new_model(site):
    site.restart(rescoring={"approval_above_studies": 0})
    header = site.visit(left=DOUBTFUL)
    begin(site)
    site.finish_runs()
    site.settle(photograph(header, "R", DOUBTFUL))
    rescore.approve(site.node, "admin")
    site.finish_runs()
    assert site.eyes(header) == {"R": "present", "L": "present"}


def test_two_nodes_share_one_nightly_run(site):
    for number in range(4):
        site.visit(f"P{number}")
    models.activate(site.node, site.new_model(), "admin")
    site.advance(days=3)  # the missed nights become one

    def tick(_):
        with connect(site.settings, lambda: site.now) as node:
            rescore.start_nightly(node)
            advance_runs(node)

    with ThreadPoolExecutor(3) as nodes:
        list(nodes.map(tick, range(3)))
        site.score()
        list(nodes.map(tick, range(3)))
    [run] = site.runs()
    assert (run["state"], run["images_scored"], run["studies_compared"]) == ("finished", 8, 4)


@pytest.mark.parametrize(
    "eve", [datetime(2026, 3, 28, tzinfo=UTC), datetime(2026, 10, 24, tzinfo=UTC)]
)
def test_one_run_a_night_when_the_clocks_change(sqlite_site, eve):
    site = sqlite_site
    site.restart(rescoring={"cron": "30 2 * * *", "timezone": "Europe/Berlin"})
    site.now = eve + timedelta(hours=12)
    for _ in range(48 * 4):
        rescore.start_nightly(site.node)
        site.advance(minutes=15)
    nights = [run["night"] for run in site.runs()]
    assert nights == [(eve + timedelta(days)).date() for days in range(3)]


def test_no_night_comes_when_it_is_turned_off(sqlite_site):
    sqlite_site.restart(rescoring={"enabled": False})
    sqlite_site.advance(days=2)
    rescore.start_nightly(sqlite_site.node)
    assert sqlite_site.runs() == []
