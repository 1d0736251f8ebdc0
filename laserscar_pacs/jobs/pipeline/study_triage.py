"""A study's whole answer under one model: its images, its reviews and its patient's history."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from sqlalchemy import exists, select

from laserscar_pacs.db import corrections, reviews, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import ReportRow, StudyRow, standing_images
from laserscar_pacs.db.tables import reviews as reviews_table
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import photographs, triage_images
from laserscar_pacs.rules.history import Moment, Sighting, with_history
from laserscar_pacs.rules.identity import same_patient
from laserscar_pacs.rules.reviewing import Decider, Eye, review_eyes
from laserscar_pacs.rules.triage import (
    EyeVerdict,
    ImageVerdict,
    Pathway,
    StudyFinding,
    choose_pathway,
)

# A correction of any of these must reach the PACS, so it makes a revision.
_NAMING = ("patient_id", "issuer", "patient_name", "birth_date", "sex", "accession_number")


@dataclass(frozen=True)
class Judgement:
    study: StudyRow
    images: Sequence[StandingImage]
    eyes: Sequence[Eye]

    @property
    def unscored(self) -> list[StandingImage]:
        return [image for image in self.images if image.finding is None]

    @property
    def reported_images(self) -> list[StandingImage]:
        return [i for i in self.images if i.finding and i.finding.verdict != ImageVerdict.SKIPPED]

    @property
    def pathway(self) -> Pathway | None:
        return choose_pathway(eye.verdict for eye in self.eyes) if self.eyes else None

    @property
    def finding(self) -> StudyFinding | None:
        return StudyFinding(self.pathway, tuple(self.eyes)) if self.pathway else None

    @property
    def awaits_review(self) -> bool:
        return any(
            eye.verdict is EyeVerdict.UNDETERMINED and eye.decided_by is not Decider.PERSON
            for eye in self.eyes
        )

    @property
    def findings(self) -> dict[str, Any]:
        """What a revision is made for. Probabilities, reasons and the model are left out."""
        header = asdict(studies.load_header(self.study.header))
        images = sorted(self.reported_images, key=lambda i: (i.receipt.sop_instance_uid, i.frame))
        return {
            "header": {name: header[name] for name in _NAMING},
            "eyes": {eye.side: eye.verdict for eye in self.eyes},
            "images": [
                {
                    "sop_class_uid": image.receipt.sop_class_uid,
                    "sop_instance_uid": image.receipt.sop_instance_uid,
                    "series_instance_uid": image.receipt.series_instance_uid,
                    "frame": self.cited_frame(image),
                    "laterality": image.side,
                    "verdict": image.finding and image.finding.verdict,
                }
                for image in images
            ],
        }

    def cited_frame(self, image: StandingImage) -> int | None:
        """None unless its object has several."""
        return image.frame if image.receipt.id in self._with_several_frames else None

    @cached_property
    def _with_several_frames(self) -> set[int]:
        return {image.receipt.id for image in self.images if image.frame > 1}

    def agrees_with(self, report: ReportRow) -> bool:
        if not self.eyes:
            return not report.findings["eyes"]  # it is a withdrawal already
        return report.findings == self.findings


def triage_study(
    node: Node, tx: Transaction, study: StudyRow, model_hash: str, also: Collection[int] = ()
) -> Judgement:
    """The patient's other studies keep their own models, except those whose ids are in `also`."""
    images = triage_images(node, tx, study.id, model_hash)
    eyes = _own_eyes(node, tx, study.id, images)
    if study.patient_id and eyes:
        patient = studies.load_header(study.header)
        sightings: list[Sighting] = []
        for other in _telling_studies(tx, study, also):
            if same_patient(patient, studies.load_header(other.header), node.default_issuer):
                seen_by = model_hash if other.id in also else other.model_hash
                sightings += _sightings(node, tx, other, seen_by)
        treatments = corrections.treatments(tx, patient, node.default_issuer)
        eyes = [with_history(eye, _moment(study), sightings, treatments) for eye in eyes]
    return Judgement(study, images, eyes)


def _sightings(node: Node, tx: Transaction, study: StudyRow, model_hash: str) -> list[Sighting]:
    eyes = _own_eyes(node, tx, study.id, triage_images(node, tx, study.id, model_hash))
    # A held study may be partly another patient's: it raises doubt, and settles nothing.
    if study.state == StudyState.HELD:
        eyes = [replace(eye, decided_by=Decider.MODEL) for eye in eyes]
    return [Sighting(_moment(study), eye) for eye in eyes]


def _own_eyes(
    node: Node, tx: Transaction, study_id: int, images: Sequence[StandingImage]
) -> list[Eye]:
    needed = node.settings.triage.min_gradable_images
    return review_eyes(photographs(images), reviews.of_study(tx, study_id), needed)


def _telling_studies(tx: Transaction, study: StudyRow, also: Collection[int]) -> list[StudyRow]:
    """Others under its patient ID in which scars were found, or which a person reviewed."""
    other = studies_table.c
    scarred = exists().where(
        standing_images.c.study_id == other.id, standing_images.c.verdict == ImageVerdict.PRESENT
    )
    reviewed = exists().where(reviews_table.c.study_id == other.id)
    return tx.rows(
        StudyRow,
        select(studies_table)
        .where(other.patient_id == study.patient_id, other.id != study.id)
        .where(scarred | reviewed | other.id.in_(also)),
    )


def _moment(study: StudyRow) -> Moment:
    return Moment(study.study_date, study.study_time)
