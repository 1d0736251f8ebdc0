"""No model routes patients without evidence, and a live node names the limits that it lacks."""

import json
from datetime import date

import pytest
from sqlalchemy import event

from laserscar_pacs.db import registry
from laserscar_pacs.db.work import heartbeats
from laserscar_pacs.errors import ConflictError
from laserscar_pacs.jobs.analysis import acceptance, candidate
from laserscar_pacs.jobs.analysis.site_report import keep
from laserscar_pacs.jobs.corrections.review import review
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.jobs.operations.limits import advice_on_limits
from laserscar_pacs.rules.triage import EyeVerdict, Side
from tests.support.bundles import as_earlier_format, write_tiny_bundle
from tests.support.site import CLEAR, DOUBTFUL, SCARRED
from tests.support.site_reports import grade, start, words

LOOSE = {"min_lasered_not_absent": 0.3, "min_specificity": 0.3}  # two patients can meet these


@pytest.fixture(autouse=True)
def without_override(request):
    site = request.getfixturevalue("site" if "site" in request.fixturenames else "sqlite_site")
    site.override = None


def two_graded_patients(site):
    headers = [site.visit("P1", right=SCARRED), site.visit("P2", right=DOUBTFUL)]
    grade(site, *((header, "yes", "no") for header in headers))
    return headers


def shadowed(site, opinion=lambda painted: painted, **manifest):
    name = site.new_model(opinion, **manifest)
    site.do("models", "shadow", name)
    site.run("rescore", "--no-wait"), site.finish_runs()
    return name


def active(site):
    with site.database.read() as tx:
        return registry.get(tx, registry.active_hash(tx)).name


def refusal(site, name):
    before, ran = active(site), site.run("models", "activate", name)
    assert (ran.code, active(site), "--override REASON" in ran.err) == (1, before, True), ran.err
    return ran


def monthly(site):
    number = keep.make_monthly(site.node, "officer", date(2026, 3, 1))
    return keep.copy_of(site.node, number, "officer", patient_data=False)


def test_a_model_needs_evidence_and_is_activated_once_it_has_some(site):
    start(site, acceptance=LOOSE | {"min_grader_agreement": 0.9})
    name = site.new_model()
    assert "There is no evidence" in refusal(site, name).err
    two_graded_patients(site)
    assert "has not scored 4 graded or reviewed eyes" in refusal(site, name).err
    site.do("models", "shadow", name)
    site.run("rescore", "--no-wait"), site.finish_runs()
    assert site.run("models", "evidence", name, "--format", "json").json["objections"] == []

    shown = site.do("models", "activate", name).out
    assert "Scars not missed (min_lasered_not_absent = 0.3) is met: 2 of 2" in shown
    assert "on 4 graded or reviewed eyes" in shown and "min_grader_agreement" in shown
    [(_, details)] = site.audit("evidence_accepted")
    assert (active(site), details["eyes_compared"], len(details["limits"])) == (name, 4, 2)
    assert "On evidence" in words(monthly(site), "changes")


@pytest.mark.parametrize(
    ("limits", "objection"),
    [
        ({"min_sensitivity": 0.99}, "Sensitivity (min_sensitivity = 0.99) is not met: 1 of 2"),
        ({"min_lasered_not_absent": 0.8}, "is not yet met: 2 of 2"),
        (LOOSE | {"max_visits_needing_a_person": 0.01}, "need a person (max_visits_needing_a"),
        ({}, "only 2 patients with scars"),
        ({"min_specificity": 0.3}, "only 2 patients with scars"),
    ],
)
def test_a_limit_that_is_not_met_refuses_and_so_do_a_few_eyes(sqlite_site, limits, objection):
    start(sqlite_site, acceptance=limits)
    two_graded_patients(sqlite_site)
    assert objection in refusal(sqlite_site, shadowed(sqlite_site)).err


def test_reviews_are_evidence_too_where_no_limit_is_stated(sqlite_site, monkeypatch):
    site = sqlite_site
    monkeypatch.setattr(candidate, "FEWEST_LASERED_PATIENTS", 1)
    uid = site.visit(right=DOUBTFUL, left=0.45).study_instance_uid
    review(site.node, uid, Side.RIGHT, EyeVerdict.PRESENT, "ann")
    site.settle()
    name = shadowed(site)
    assert "no graded or reviewed eye without scars" in refusal(site, name).err
    review(site.node, uid, Side.LEFT, EyeVerdict.ABSENT, "ann")
    site.settle()
    site.do("models", "activate", name)


@pytest.mark.parametrize("was_trained_on", [False, True])
@pytest.mark.parametrize("painted", [DOUBTFUL + 0.1, SCARRED - 0.03])
def test_clearing_one_scar_that_the_active_model_keeps_refuses(
    sqlite_site, painted, was_trained_on
):
    site = sqlite_site
    start(site, acceptance={"min_lasered_not_absent": 0.1})
    header = site.visit("LOST", right=painted, left=0.08)
    [(crop,)] = site.sql("SELECT crop_fingerprint FROM scores WHERE id = 1")
    review(site.node, header.study_instance_uid, Side.RIGHT, EyeVerdict.PRESENT, "ann")
    two_graded_patients(site)
    name = shadowed(
        site,
        lambda each: CLEAR if abs(each - painted) < 0.015 else each,
        training_images=(crop,) * was_trained_on,
    )
    ran = refusal(site, name)
    assert "because the node is live. The model clears 1 lasered eye that the active" in ran.err
    assert header.study_instance_uid in ran.out


def test_patients_on_whom_the_model_was_trained_are_no_evidence(sqlite_site):
    start(sqlite_site, acceptance=LOOSE)
    two_graded_patients(sqlite_site)
    crops = tuple({crop for (crop,) in sqlite_site.sql("SELECT crop_fingerprint FROM scores")})
    ran = refusal(sqlite_site, shadowed(sqlite_site, training_images=crops))
    assert "There is no evidence" in ran.err and "calibrated on them: 4" in ran.out


def test_an_override_is_audited_and_reported_and_a_rollback_needs_none(site):
    name, reason = site.new_model(), "the <b>old</b> model\nfails on the new camera"
    for no_reason in ("", " \n", "-", "x" * 501, "bell\a"):
        assert site.run("models", "activate", name, "--override", no_reason).code == 2
    models.activate(site.node, name, "erin", override=reason)
    actor, details = site.audit("evidence_overridden")[-1]
    assert (actor, details["reason"]) == ("erin", " ".join(reason.split()))
    assert "There is no evidence" in details["objections"][0]
    page = monthly(site)
    for part in ("concerns", "changes"):
        assert "“the <b>old</b> model fails on the new camera”" in words(page, part)
    assert "<b>old" not in page

    site.do("models", "rollback", "--no-wait")
    assert active(site) == "tiny-0"
    refusal(site, name)  # the override has ended with the rollback


def test_a_silent_node_needs_no_evidence_unless_it_is_running_live(sqlite_site):
    site, silent = sqlite_site, {"LASERSCAR_MODE": "silent"}
    start(site, mode="live")
    site.restart(mode="silent")
    with site.database.write() as tx:
        heartbeats.beat(tx, "reporter", None)
    with pytest.raises(Exception, match="because the node is live"):
        models.activate(site.node, site.new_model(), "erin")
    start(site, mode="silent")
    site.environment = lambda usual=site.environment: usual() | silent
    assert "no evidence was needed" in site.do("models", "activate", site.new_model()).out
    assert "No evidence was checked" in words(monthly(site), "changes")


def test_evidence_against_a_model_that_is_no_longer_active_admits_nothing(sqlite_site):
    site = sqlite_site
    first, second = site.new_model(), site.new_model()

    def meanwhile(_):
        models.activate(site.node, second, "bob", override="sooner")

    with pytest.raises(ConflictError):
        models.activate(site.node, first, "erin", override="later", show=meanwhile)
    assert active(site) == second


def test_worker_model_is_an_override_once_live_and_a_rollback_outranks_it(sqlite_site):
    site = sqlite_site
    name, before = site.new_model(), len(site.audit("evidence_overridden"))
    site.restart(mode="silent", worker={"model": name})
    assert len(site.audit("evidence_overridden")) == before
    site.restart(mode="live"), site.restart()
    [(actor, details)] = site.audit("evidence_overridden")[before:]
    assert (actor, "worker.model" in details["reason"], active(site)) == ("node", True, name)
    assert f"The model {name}" in words(monthly(site), "concerns")

    models.rollback(site.node, "erin")
    site.restart()
    assert active(site) == "tiny-0"
    assert ("worker.model", f"{name} was rolled back, so the node does not use it") in [
        each[:2] for each in advice_on_limits(site.node)
    ]


def test_a_new_gate_is_an_override_on_a_live_node(sqlite_site, tmp_path):
    site, older = sqlite_site, as_earlier_format(write_tiny_bundle(tmp_path / "old", 5), 2)
    models.activate(site.node, str(older), "erin", override="the site's own model")
    assert "is active by an override" in site.do("models", "regate").out
    reason = site.audit("evidence_overridden")[-1][1]["reason"]
    assert (active(site), reason.startswith("models regate")) == ("tiny-5-fields", True)


def test_doctor_and_status_name_each_limit_that_two_eyes_do_not_meet(site):
    limits = {"min_sensitivity": 0.9, "min_specificity": 0.1, "max_needs_a_person": 0.001}
    start(site, acceptance=limits | {"max_audit_missed": 0.05})
    two_graded_patients(site)
    problems = {each.detail.split(" (")[0]: each.kind for each in site.problems()}
    assert problems == {
        "Sensitivity": "limit_not_yet_met",
        "Eyes left to a person": "limit_not_met",
        "Scars found by the audit": "limit_not_yet_met",
    }
    remedies = {each.detail.split(" (")[0]: each.remedy for each in site.problems()}
    assert remedies["Sensitivity"].startswith("Tell the clinical")  # 1 of 2 cannot reach 0.9
    assert remedies["Scars found by the audit"].startswith("Collect more cases")
    advice = [detail for _, detail, fix in advice_on_limits(site.node) if fix]
    assert advice == [each.detail for each in site.problems()]
    states = {
        e["setting"]: e["state"] for e in site.run("status", "--format", "json").json["limits"]
    }
    assert (states["min_specificity"], states["min_sensitivity"]) == ("met", "too_few")
    site.restart(mode="silent")
    assert site.problems() == []


def test_status_says_that_a_live_node_has_no_limits(sqlite_site):
    assert "none is set under [acceptance], so nothing shows" in sqlite_site.run("status").out


def test_a_large_site_reads_its_last_measurement_until_its_inputs_change(site, monkeypatch):
    monkeypatch.setattr(acceptance, "FEW_STUDIES", 1)
    start(site, acceptance=LOOSE)
    first, _ = two_graded_patients(site)

    def unmeasured():
        return sum("has not been measured" in each.detail for each in site.problems())

    assert unmeasured() == 2
    acceptance.measure_if_due(site.node)
    statements = []
    with site.database.read() as tx:
        event.listen(tx.connection, "before_cursor_execute", lambda *a: statements.append(a[2]))
        assert acceptance.read_acceptance(site.node, tx).unmet == []
    assert not any(table in " ".join(statements) for table in ("studies", "scores", "grades"))

    site.restart(acceptance=LOOSE | {"min_sensitivity": 0.99})
    assert [each.kind for each in site.problems()] == ["limit_not_met"]
    changes = [
        lambda: grade(site, (first, "yes", "yes")),
        lambda: site.restart(triage={"absent_below": 0.01}),
        lambda: models.activate(site.node, site.new_model(), "erin", override="a trial"),
    ]
    for change in changes:
        change()
        assert unmeasured() == 3
        acceptance.measure_if_due(site.node)
        assert unmeasured() == 0
    assert "Sensitivity" in site.run("models", "evidence").out
    assert "P1" not in json.dumps(site.sql("SELECT * FROM measurement"), default=str)
