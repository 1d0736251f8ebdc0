"""Turn logits into probabilities, and place the two thresholds."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from laserscar_pacs.measure.rates import needed_for, rate_of
from laserscar_pacs.model.manifest import Calibration
from laserscar_pacs.rules.triage import Thresholds
from laserscar_training.data.examples import Example
from laserscar_training.data.splits import patient_groups
from laserscar_training.recipe import Targets

MIN_SLOPE = 0.01  # calibration never reverses the ranking, however poor


def fit_calibration(logits: Sequence[float], laser: Sequence[bool]) -> Calibration:
    """Fit Platt scaling, whose softened targets keep the slope finite if the classes separate."""
    scores, truth = np.array(logits), np.array(laser)
    target = np.where(truth, 1 - 1 / (truth.sum() + 2), 1 / ((~truth).sum() + 2))

    def loss(line: NDArray[np.float64]) -> float:
        fitted = line[0] * scores + line[1]
        return float(np.mean(np.logaddexp(0, fitted) - target * fitted))

    slope, intercept = minimize(loss, [1, 0], bounds=[(MIN_SLOPE, None), (None, None)]).x
    return Calibration(slope=round(slope, 5), intercept=round(intercept, 5))


def fit_thresholds(
    probabilities: Sequence[float], laser: Sequence[bool], targets: Targets
) -> Thresholds:
    """Fit thresholds at which a new image, not just one of these, meets the targets on average.

    Where the classes separate, the gap between them becomes the uncertain band: nothing was seen
    there, so nothing is known about it.
    """
    scores, truth = np.array(probabilities), np.array(laser)
    lasered, others = np.sort(scores[truth]), np.sort(scores[~truth])[::-1]
    few_lasered_below = _leaving_out(lasered, 1 - targets.lasered_not_absent)
    few_others_above = math.nextafter(_leaving_out(others, 1 - targets.others_not_present), 1)
    absent_below, present_from = sorted([few_lasered_below, few_others_above])
    if targets.others_absent:
        affordable = _leaving_out(others, 1 - targets.others_absent)
        absent_below = min(max(absent_below, affordable), present_from)
    return Thresholds(absent_below, present_from)


def what_the_numbers_support(examples: Sequence[Example], targets: Targets) -> list[str]:
    """Return a caution for each threshold that too few patients set to vouch for its target."""
    kinds = [{examples[i].label.laser for i in group} for group in patient_groups(examples)]
    cautions = []
    for laser, who, aim, target in (
        (True, "with scars", "lasered images stay out of absent", targets.lasered_not_absent),
        (False, "without scars", "other images stay out of present", targets.others_not_present),
    ):
        count = sum(laser in kind for kind in kinds)
        if target == 1:
            more = "No number of patients is enough to show 100 %."
        elif count < (needed := needed_for(target)):
            more = (
                f"The target of {target:.1%} needs at least {needed:,} such patients, which is "
                f"{needed - count:,} more."
            )
        else:
            continue
        cautions.append(
            f"CAUTION: {count:,} patients {who} set a threshold. Even with no error they show only "
            f"that {rate_of(count, count).low or 0:.1%} of {aim}, with 95 % confidence. {more}"
        )
    return cautions


def _leaving_out(ordered: NDArray[np.float64], share: float) -> float:
    """Return the value that leaves out this share of new ones.

    A new value comes before the k-th of n with a chance of k / (n + 1).
    """
    rank = math.floor(share * (len(ordered) + 1) + 1e-9)
    return float(ordered[min(max(rank, 1), len(ordered)) - 1])
