"""Which of the node's patients a model was trained or calibrated on."""

from collections.abc import Collection, Hashable, Iterable
from functools import cached_property

from laserscar_pacs.db import marks, patient_index
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.measure.overlap import overlapping


def patient_of(study: StudyRow) -> Hashable:
    """Return what a patient's studies have in common. IDs that nearly match count as one."""
    return study.patient_key or study.id


class PatientImages:
    """The marks of all the images of some studies' patients. They are read once, when needed."""

    def __init__(self, tx: Transaction, among: Iterable[StudyRow]) -> None:
        self._tx, self._ids = tx, {study.id for study in among}

    def overlap(self, images: Collection[str]) -> set[int]:
        """Return the ids of the studies whose patient has one of these images, or a copy.

        A model that saw one visit or one eye knows the rest.
        """
        found = set(overlapping(self._marks, images)) if images else set()
        return patient_index.related_studies(self._tx, found) & self._ids

    @cached_property
    def _marks(self) -> dict[int, set[str]]:
        return marks.of_studies(self._tx, patient_index.related_studies(self._tx, self._ids))


def trained_on(tx: Transaction, among: Iterable[StudyRow], images: Collection[str]) -> set[int]:
    """Return the ids of those studies whose patient has one of these images, or a copy."""
    return PatientImages(tx, among).overlap(images)
