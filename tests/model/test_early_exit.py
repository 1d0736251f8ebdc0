"""Stopping early on a plainly clear eye, and fitting how clear that is."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from laserscar_pacs.config import TriageSettings, WorkerSettings
from laserscar_pacs.model import backends
from laserscar_pacs.model import ensemble as ensemble_module
from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.model.ensemble import Ensemble
from laserscar_pacs.rules.triage import Thresholds
from laserscar_training.evaluation.early_exit import with_early_exit
from tests.support.bundles import write_tiny_bundle

# What each of three members says of an image. `absent` ends at 0.
LOGITS = [(-3, 9, 9), (-1.5, -1.5, 9), (-1, -0.5, -3), (4, 5, 6), (np.nan, -9, -9)]
CROPS = [np.full((128, 128, 3), number, np.uint8) for number in range(len(LOGITS))]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder, thresholds = tmp_path_factory.mktemp("three"), Thresholds(0.5, 0.9)
    return read_bundle(
        write_tiny_bundle(folder, members=3, thresholds=thresholds, short_cut=(2, 1))
    )


@pytest.mark.parametrize("device", ["cpu", "cpu:0"], ids=["singly", "in a batch"])
@pytest.mark.parametrize(
    ("short_cut", "absent_below", "members"),
    [
        (True, None, [1, 2, 3, 3, 3]),
        (False, None, [3, 3, 3, 3, 3]),
        (True, expit(-0.75), [1, 3, 3, 3, 3]),  # a stricter site stops later
        (True, 0.85, [1, 2, 3, 3, 3]),  # and a laxer one no sooner
    ],
)
def test_only_a_plainly_clear_eye_stops_early(
    bundle, monkeypatch, device, short_cut, absent_below, members
):
    def load(bundle, member, *_):
        place, cells = bundle.manifest.members.index(member), np.zeros((8, 8), np.float32)
        return lambda crops: [(LOGITS[crop[0, 0, 0]][place], cells) for crop in crops]

    monkeypatch.setattr(backends, "_load", load)
    monkeypatch.setattr(ensemble_module, "choose_device", lambda _: device)
    worker, triage = WorkerSettings(short_cut=short_cut), TriageSettings(absent_below=absent_below)
    scores = Ensemble(bundle, worker, triage).score(CROPS)
    assert [len(score.member_probabilities) for score in scores] == members
    means = [np.mean(each[:count]) for each, count in zip(LOGITS, members, strict=True)]
    assert [score.logit for score in scores] == pytest.approx(means, nan_ok=True)
    assert scores[0].ceiling == (pytest.approx(expit(-3 + 2)) if short_cut else None)


def test_the_early_exit_is_part_of_the_hash(bundle, tmp_path):
    without = write_tiny_bundle(tmp_path, members=3, thresholds=bundle.thresholds)
    assert read_bundle(without).hash != bundle.hash


def scored(logits):
    return [SimpleNamespace(logit=row.mean(), member_logits=tuple(row)) for row in logits]


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0, 2))
def test_a_fitted_early_exit_clears_no_image_that_the_ensemble_doubts(bundle, seed, spread):
    random = np.random.default_rng(seed)
    logits = random.normal(-2, 2, (500, 1)) + random.normal(0, spread, (500, 3))
    first, second = with_early_exit(bundle.without_early_exit().manifest, scored(logits)).short_cut
    stopped = (logits[:, 0] < -first) | (logits[:, :2].mean(axis=1) < -second)
    assert (logits[stopped].mean(axis=1) < 0).all()


@pytest.mark.parametrize(
    ("odd_one", "first_gap"),
    [((-1.5, 1.5, 3), 3), ((-9, -4.5, -4.5), 3), ((-0.5, 4, 4), 3), ((-0.5, 0.5, 0.75), 1)],
    ids=["doubted and deep", "clear after all", "a large rise", "a close call"],
)
def test_a_gap_covers_the_largest_rise_and_twice_the_deepest_doubt(bundle, odd_one, first_gap):
    logits = np.repeat([[-5.0] * 3, [5.0] * 3, odd_one], [300, 30, 1], axis=0)
    fitted = with_early_exit(bundle.without_early_exit().manifest, scored(logits))
    assert fitted.short_cut[0] == first_gap


@pytest.mark.parametrize("spread", [0.2, 0.5, 1])
def test_an_exit_fitted_on_few_images_holds_for_new_ones(bundle, spread):
    random = np.random.default_rng(0)
    logits = random.normal(-2, 2, (20_500, 1)) + random.normal(0, spread, (20_500, 3))
    few, new = logits[:500], logits[500:]
    first, second = with_early_exit(bundle.without_early_exit().manifest, scored(few)).short_cut
    stopped = (new[:, 0] < -first) | (new[:, :2].mean(axis=1) < -second)
    assert stopped.mean() > 0.5
    assert (new[stopped].mean(axis=1) >= 0).mean() < 0.001


@pytest.mark.parametrize(
    ("clear", "doubted", "gaps"), [(299, 30, ()), (300, 29, ()), (300, 30, (2, 1))]
)
def test_easy_images_narrow_no_gap_and_too_few_leave_none(bundle, clear, doubted, gaps):
    logits = np.repeat([[-5.0] * 3, [5.0] * 3], [clear, doubted], axis=0)
    assert with_early_exit(bundle.manifest, scored(logits)).short_cut == gaps
