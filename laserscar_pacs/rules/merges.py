"""Who follows a merge or a move, and when a merge that a feed announces must wait for a person."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from laserscar_pacs.rules import demographics
from laserscar_pacs.rules.matching import Matcher
from laserscar_pacs.rules.patient import Patient


class MergeDoubt(StrEnum):
    """Why a merge from a feed waits for a person."""

    OLD_PATIENT_DIFFERS = "old_patient_differs"
    NEW_PATIENT_DIFFERS = "new_patient_differs"
    SEVERAL_PATIENTS = "several_patients"
    LOOSE_MATCH = "loose_match"
    OTHER_TYPE = "other_type"

    @property
    def caption(self) -> str:
        return _CAPTIONS[self]


_CAPTIONS = {
    MergeDoubt.OLD_PATIENT_DIFFERS: "the patient under the old ID has a different name, birth "
    "date or sex",
    MergeDoubt.NEW_PATIENT_DIFFERS: "the patient under the new ID has a different name, birth "
    "date or sex",
    MergeDoubt.SEVERAL_PATIENTS: "several patients fit one of its IDs",
    MergeDoubt.LOOSE_MATCH: "the images spell one of its IDs differently, or name another issuer",
    MergeDoubt.OTHER_TYPE: "its IDs may be of another type than the patient IDs in the images",
}


@dataclass(frozen=True)
class Merge:
    """A standing merge or move, from one patient to another."""

    number: int
    source: Patient
    target: Patient
    # Set if it corrected a mistyped ID, which may be somebody else's: the newest study by then.
    last_study_id: int | None = None


def follows(matcher: Matcher, patient: Patient, merge: Merge) -> bool:
    """Return whether this is the patient whom a merge or a move is about.

    They may already bear the right name, but somebody else under the old ID does not follow.
    """
    stranger = all(
        demographics.named_as_two_people(patient, each) for each in (merge.source, merge.target)
    )
    return not stranger and not matcher.identifiers_conflict(patient, merge.source)


def after_merges(
    matcher: Matcher,
    sent: Patient,
    study_id: int | None,
    merges_from: Callable[[str], Iterable[Merge]],
    after: int = 0,
) -> Patient:
    """Return whom a patient has become through each merge in turn, from number `after` on.

    `merges_from` gives the merges away from an ID, oldest first. `study_id` is the study that
    the patient was sent in, if it is stored.
    """
    patient, vouched = sent, False

    def applies(merge: Merge) -> bool:
        if merge.number <= after or not follows(matcher, patient, merge):
            return False
        is_later = (
            merge.last_study_id is not None and not 0 < (study_id or 0) <= merge.last_study_id
        )
        if is_later and not any(
            demographics.agree(patient, e) for e in (merge.source, merge.target)
        ):
            return False
        # Only a person can have merged two who contradict each other.
        if vouched or demographics.contradict(merge.source, merge.target):
            return True
        survivor = merge.target.completed_by(merge.source)
        return not any(demographics.contradict(each, survivor) for each in (sent, patient))

    while merge := next(filter(applies, merges_from(patient.patient_id)), None):
        vouched |= demographics.contradict(merge.source, merge.target)
        # A target without a name is one of whom only the ID was known.
        survivor = merge.target if merge.target.name else merge.target.completed_by(patient)
        patient, after = replace(survivor.with_other_ids_of(patient), former=()), merge.number
    return patient
