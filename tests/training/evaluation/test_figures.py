import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from laserscar_pacs.rules.triage import Defect, DefectKind, Side
from laserscar_training.evaluation.calibration import fit_calibration, fit_thresholds
from laserscar_training.evaluation.figures import evaluate_outcomes
from laserscar_training.evaluation.metrics import estimate, paired_difference
from laserscar_training.evaluation.outcomes import Scored, fit_rule, judge_across_folds
from laserscar_training.recipe import Targets
from tests.support.labelled import example, outcome


def overlapping(size, seed=0):
    rng = np.random.default_rng(seed)
    laser = rng.random(size) < 0.3
    return laser, expit(rng.normal(3.0 * laser - 1.5))


def outcomes_of(laser, probability):
    return [outcome(n, y, p) for n, (y, p) in enumerate(zip(laser, probability, strict=True))]


def test_the_figures_equal_scikit_learns_even_with_ties():
    laser, probability = overlapping(500)
    probability = probability.round(1)
    found = {name: e.value for name, e in estimate(outcomes_of(laser, probability)).items()}
    false_alarms, hits, _ = metrics.roc_curve(laser, probability, drop_intermediate=False)
    expected = {
        "auc": metrics.roc_auc_score(laser, probability),
        "ap": metrics.average_precision_score(laser, probability),
        "sensitivity": metrics.recall_score(laser, probability > 0.5),
        "specificity": metrics.recall_score(laser, probability > 0.5, pos_label=0),
        "precision": metrics.precision_score(laser, probability > 0.5),
        "sensitivity_at_99_specificity": hits[false_alarms <= 0.01].max(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    laser, probability = overlapping(60)
    repeated = [
        outcome(5 * n + copy, laser[n], probability[n], patient=f"p{n}")
        for n in range(60)
        for copy in range(5)
    ]
    once, fivefold = estimate(outcomes_of(laser, probability))["auc"], estimate(repeated)["auc"]
    assert once.low < once.value
    assert (fivefold.low, fivefold.high) == pytest.approx((once.low, once.high))


def test_a_difference_is_paired_whatever_the_order():
    outcomes = outcomes_of(*overlapping(60))
    same = paired_difference(outcomes, outcomes[::-1])["auc"]
    assert (same.low, same.value, same.high) == (0, 0, 0)


def test_a_figure_that_needs_a_missing_class_is_none():
    found = estimate([outcome(n, 0, 0.1, "absent") for n in range(4)])
    assert (found["auc"], found["sensitivity"], found["precision"]) == (None, None, None)
    assert (found["specificity"].value, found["specificity"].low) == pytest.approx((1, 0.51), 0.01)


def test_visits_follow_the_triage_rules():
    visits = {
        ("a", "1"): [(0, "absent"), (0, "absent")],
        ("a", "2"): [(0, "absent"), (0, "ungradable")],
        ("b", ""): [(0, "present"), (0, "absent")],
        ("c", ""): [(1, "absent")],
    }
    outcomes = []
    for (patient, study), images in visits.items():
        for (laser, verdict), eye in zip(images, Side, strict=False):
            label = {"patient": patient, "study": study, "eye": eye}
            outcomes.append(outcome(len(outcomes), laser, verdict=verdict, **label))
    each_once = {"stability_check": 1, "dr_grading": 1, "manual_review": 1}
    assert evaluate_outcomes(outcomes, "", []).visits == {
        "treated": {"stability_check": 0, "dr_grading": 1, "manual_review": 0},
        "untreated": each_once,
        "untreated, both eyes photographed": each_once,
    }


def test_a_mostly_lasered_source_is_also_left_out():
    outcomes = [outcome(n, n < 11, source="clinic" if n < 10 else "screening") for n in range(20)]
    [(name, rest)] = evaluate_outcomes(outcomes, "", []).without_source.items()
    assert (name, rest.lasered, rest.others) == ("clinic", 1, 9)


def test_calibration_recovers_the_true_line():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 20_000)
    fitted = fit_calibration(logits, rng.random(len(logits)) < expit(0.5 * logits - 2))
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.5, -2), abs=0.06)


def test_calibration_never_reverses_a_ranking():
    assert fit_calibration([3, 2, -2, -3], [False, False, True, True]).slope > 0


def test_thresholds_meet_their_targets_on_new_images():
    laser, probability = overlapping(20_000)
    thresholds = fit_thresholds(probability, laser, Targets())
    laser, probability = overlapping(20_000, seed=1)
    assert (probability[laser] >= thresholds.absent_below).mean() == pytest.approx(0.97, abs=0.01)
    assert (probability[~laser] < thresholds.present_from).mean() == pytest.approx(0.992, abs=0.003)


def test_a_workload_bound_raises_only_the_lower_threshold():
    laser, probability = overlapping(2000)
    free = fit_thresholds(probability, laser, Targets())
    bound = fit_thresholds(probability, laser, Targets(others_absent=0.95))
    assert (probability[~laser] < bound.absent_below).mean() == pytest.approx(0.95, abs=0.002)
    assert bound.present_from == free.present_from


def test_a_gap_between_the_classes_is_uncertain():
    thresholds = fit_thresholds([0.1, 0.2, 0.8, 0.9], [False, False, True, True], Targets())
    assert 0.2 < thresholds.absent_below < 0.2001
    assert thresholds.present_from == 0.8


def test_no_image_sets_the_thresholds_that_judge_it():
    def fold(*logits):
        return [Scored(example(n, n % 2), logit, None) for n, logit in enumerate(logits)]

    odd_one_out, usual = fold(-2, -5), fold(-2, 2, -3, 3)
    assert (
        fit_rule(odd_one_out + usual, Targets()).judge(odd_one_out)[1].finding.verdict != "absent"
    )
    assert judge_across_folds([odd_one_out, usual], Targets())[1].finding.verdict == "absent"


def test_the_quality_gate_counts():
    images = [Scored(example(n, n % 2), 4.0 * (n % 2), None) for n in range(10)]
    dark = Scored(example(10, 0, defect=Defect(DefectKind.DARK, "too dark")), -9.0, None)
    assert fit_rule(images, Targets()).judge([dark])[0].finding.verdict == "ungradable"
