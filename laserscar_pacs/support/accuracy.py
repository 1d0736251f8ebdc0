"""Verdicts against the truth, with 95 % intervals that allow for several eyes of one patient."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

Z = 1.959964


@dataclass(frozen=True)
class Case:
    patient: Hashable
    lasered: bool
    verdict: str  # an image's or an eye's


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    share: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.share is None:
            return "n/a"
        return f"{self.share:.1%} ({self.low:.1%} to {self.high:.1%}; {self.count} of {self.of})"


@dataclass(frozen=True)
class Accuracy:
    """See DEFINITIONS."""

    sensitivity: Rate
    lasered_not_absent: Rate
    specificity: Rate
    cleared: Rate
    precision: Rate
    needs_a_person: Rate


DEFINITIONS = {
    "sensitivity": "Lasered eyes called present. An undetermined eye counts as not found.",
    "lasered_not_absent": "Lasered eyes called present or undetermined. The rest were missed.",
    "specificity": "Other eyes not called present. An undetermined eye counts as no false alarm.",
    "cleared": "Other eyes called absent. An undetermined eye counts as not cleared.",
    "precision": "Eyes called present that are lasered.",
    "needs_a_person": "All eyes called undetermined, lasered or not.",
}


def measure_accuracy(cases: Sequence[Case]) -> Accuracy:
    lasered = [case for case in cases if case.lasered]
    return Accuracy(
        rate([(c.patient, c.verdict == "present") for c in lasered]),
        rate([(c.patient, c.verdict != "absent") for c in lasered]),
        rate([(c.patient, c.verdict != "present") for c in cases if not c.lasered]),
        rate([(c.patient, c.verdict == "absent") for c in cases if not c.lasered]),
        rate([(c.patient, c.lasered) for c in cases if c.verdict == "present"]),
        rate([(c.patient, c.verdict not in ("present", "absent")) for c in cases]),
    )


def rate(outcomes: Sequence[tuple[Hashable, bool]]) -> Rate:
    """Return a share with Wilson's interval, allowing for several cases of one patient."""
    if not outcomes:
        return Rate(0, 0)
    count, total = sum(hit for _, hit in outcomes), len(outcomes)
    share = count / total
    residuals: dict[Hashable, float] = defaultdict(float)
    for patient, hit in outcomes:
        residuals[patient] += hit - share
    variance = sum(residual**2 for residual in residuals.values()) / total**2
    # With no variance to learn from, assume the worst: a patient's cases all go together.
    worth = min(total, share * (1 - share) / variance) if variance else len(residuals)
    found, patients = _wilson(count, total, worth), len(residuals)
    # One error must not vouch for more than none would.
    best = patients / (patients + Z**2)
    return replace(found, low=min(found.low or 0, best), high=max(found.high or 0, 1 - best))


def rate_of(count: int, total: int) -> Rate:
    """Return a share with Wilson's interval, for cases that are taken to be independent."""
    return _wilson(count, total, total) if total else Rate(0, 0)


def needed_for(limit: float) -> int:
    """Return how many patients, with no error, show that a share under 1 is at least `limit`."""
    return max(1, math.ceil(Z**2 * limit / (1 - limit)))


def _wilson(count: int, total: int, worth: float) -> Rate:
    share = count / total
    centre = share + Z**2 / (2 * worth)
    spread = Z * math.sqrt(share * (1 - share) / worth + Z**2 / (4 * worth**2))
    low, high = ((centre + sign * spread) / (1 + Z**2 / worth) for sign in (-1, 1))
    return Rate(count, total, share, max(low, 0), min(high, 1))
