"""Verdicts against the truth: what sensitivity, specificity and the other measures mean."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from laserscar_pacs.measure.rates import Rate, rate
from laserscar_pacs.rules.triage import EyeVerdict, ImageVerdict


class Case(NamedTuple):
    """An image or an eye, with the truth about it and the verdict that it got."""

    patient: Hashable
    lasered: bool
    verdict: ImageVerdict | EyeVerdict


@dataclass(frozen=True)
class Accuracy:
    """How well verdicts match the truth, by each measure that DEFINITIONS explains."""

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
    return accuracy_of(outcomes_by_measure(cases))


def accuracy_of(outcomes: Mapping[str, Sequence[tuple[Hashable, bool]]]) -> Accuracy:
    return Accuracy(**{name: rate(its) for name, its in outcomes.items()})


def outcomes_by_measure(cases: Sequence[Case]) -> dict[str, list[tuple[Hashable, bool]]]:
    """Return the cases that each measure is taken of: the patient, and whether the case counts."""
    present, absent = EyeVerdict.PRESENT, EyeVerdict.ABSENT  # an image's verdicts equal these
    lasered, others = [c for c in cases if c.lasered], [c for c in cases if not c.lasered]
    return {
        "sensitivity": [(c.patient, c.verdict == present) for c in lasered],
        "lasered_not_absent": [(c.patient, c.verdict != absent) for c in lasered],
        "specificity": [(c.patient, c.verdict != present) for c in others],
        "cleared": [(c.patient, c.verdict == absent) for c in others],
        "precision": [(c.patient, c.lasered) for c in cases if c.verdict == present],
        "needs_a_person": [(c.patient, c.verdict not in (present, absent)) for c in cases],
    }
