import random
from datetime import date, timedelta

import numpy as np
import pytest
from scipy import stats

from laserscar_pacs.jobs.analysis.drift import CameraVisit, find_flags, fisher_chance, scores_differ

TODAY = date(2026, 6, 30)
SINCE = TODAY - timedelta(27)


def visits(camera, days_ago, seed=0, shift=0.0, ungradable=0.03, model="m", a_day=10):
    chance = random.Random(f"{camera}{days_ago}{seed}")
    return [
        CameraVisit(
            camera,
            TODAY - timedelta(ago),
            model,
            10 ** chance.gauss(shift - 3, 0.6),
            chance.random() < ungradable,
        )
        for ago in days_ago
        for _ in range(a_day)
    ]


def flags(*groups):
    found = find_flags([visit for group in groups for visit in group], SINCE, TODAY)
    return [(flag.kind, flag.camera) for flag in found]


def test_steady_cameras_are_not_flagged():
    for seed in range(10):
        assert flags(visits("A", range(90), seed), visits("B", range(90), seed, shift=1)) == []


@pytest.mark.parametrize(
    ("change", "kind"),
    [({"shift": 0.7}, "scores_drifted"), ({"ungradable": 0.3}, "ungradable_drifted")],
)
def test_only_the_camera_that_changed_is_flagged(change, kind):
    changed = visits("A", range(7, 90)), visits("A", range(7), **change)
    assert flags(*changed, visits("B", range(90))) == [(kind, "A")]


def test_a_new_model_is_no_drift():
    assert flags(visits("A", range(7, 90)), visits("A", range(7), shift=2, model="new")) == []


def test_small_cameras_that_drift_together_flag_the_week():
    past = [visits(name, range(7, 90), a_day=2) for name in "ABCDE"]
    week = [visits(name, range(7), shift=0.7, a_day=2) for name in "ABCDE"]
    assert flags(*past, *week) == [("scores_drifted", None)]


def test_new_and_quiet_cameras():
    fortnightly = visits("van", range(10, 90, 14), a_day=1)
    found = flags(visits("old", range(10, 90)), visits("new", range(3)), fortnightly)
    assert sorted(found) == [("new", "new"), ("quiet", "old")]


def test_both_tests_answer_as_scipy_does():
    rng, answers = np.random.default_rng(0), []
    for _ in range(200):
        week, past = rng.integers(15, 120), rng.integers(15, 1000)
        new, old = rng.normal(rng.random(), 1, week).round(1), rng.normal(0, 1, past).round(1)
        found = stats.ks_2samp(new, old, method="asymp")
        answers.append(scores_differ(np.sort(new), np.sort(old)))
        assert answers[-1] == (found.statistic >= 0.2 and found.pvalue < 0.001)
        a, b = rng.integers(week + 1), rng.integers(past + 1)
        expected = stats.fisher_exact([[a, week - a], [b, past - b]]).pvalue
        assert fisher_chance(a, week, b, past) == pytest.approx(expected, rel=1e-6, abs=1e-12)
    assert 50 < sum(answers) < 150
