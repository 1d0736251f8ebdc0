"""Accuracy for each camera, age band and sex."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from laserscar_pacs.jobs.analysis.graded import GradedEye
from laserscar_pacs.jobs.analysis.site_report.limits import Limit
from laserscar_pacs.measure.accuracy import Accuracy, accuracy_of, outcomes_by_measure

UNKNOWN = "Not recorded"
AGE_BANDS = {"Under 40": 40, "40 to 59": 60, "60 to 74": 75, "75 and over": None}  # to their ends
SEXES = {"F": "Female", "M": "Male", "O": "Other"}


@dataclass(frozen=True)
class PatientGroup:
    """The accuracy on one group of graded eyes."""

    name: str
    eyes: int
    scarred: int
    patients: int
    accuracy: Accuracy
    patients_by_measure: dict[str, int]

    def fails(self, limit: Limit) -> bool:
        name = limit.measure.name
        return limit.fails_in_group(getattr(self.accuracy, name), self.patients_by_measure[name])


def group_of(name: str, eyes: Sequence[GradedEye]) -> PatientGroup:
    scarred, patients = sum(eye.lasered for eye in eyes), len({eye.patient for eye in eyes})
    outcomes = outcomes_by_measure([eye.case for eye in eyes])
    by_measure = {measure: len(dict(its)) for measure, its in outcomes.items()}
    return PatientGroup(name, len(eyes), scarred, patients, accuracy_of(outcomes), by_measure)


def subgroups(eyes: Sequence[GradedEye]) -> dict[str, list[PatientGroup]]:
    """Divide the eyes in three ways. Each eye is in one group of each."""
    return {
        "Camera": _divide(eyes, lambda eye: eye.camera, sorted({eye.camera for eye in eyes})),
        "Age": _divide(eyes, lambda eye: age_band(eye.study.age), AGE_BANDS),
        "Sex": _divide(eyes, lambda eye: SEXES.get(eye.study.sex or ""), SEXES.values()),
    }


def age_band(age: int | None) -> str | None:
    if age is None:
        return None
    return next(name for name, end in AGE_BANDS.items() if end is None or age < end)


def _divide(
    eyes: Sequence[GradedEye], name_of: Callable[[GradedEye], str | None], order: Iterable[str]
) -> list[PatientGroup]:
    members = defaultdict(list)
    for eye in eyes:
        members[name_of(eye) or UNKNOWN].append(eye)
    names = dict.fromkeys([*order, UNKNOWN])
    return [group_of(name, members[name]) for name in names if name in members]
