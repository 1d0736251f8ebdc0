"""A study's whole answer under one model: its images, its reviews and its patient's history."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from laserscar_pacs.db import reviews, standing, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import AT_REST
from laserscar_pacs.db.tables import ImageRow, ReportRow, StudyRow
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import photographs, triage_images
from laserscar_pacs.jobs.pipeline.other_visits import Past, read_past
from laserscar_pacs.rules.reviewing import DecidedEye, Decider
from laserscar_pacs.rules.triage import (
    ImageFinding,
    ImageVerdict,
    Pathway,
    Refusal,
    Side,
    StudyFinding,
    choose_pathway,
)
from laserscar_pacs.rules.visit import Visit, decide_eyes

# A correction of any of these must reach the PACS, so it makes a revision.
_NAMING = ("patient_id", "issuer", "patient_name", "birth_date", "sex", "accession_number")


@dataclass(frozen=True)
class Judgement:
    """A study with the verdicts on its images and its eyes."""

    study: StudyRow
    images: Sequence[StandingImage]
    eyes: Sequence[DecidedEye]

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
        return any(eye.awaits_review for eye in self.eyes)

    @property
    def findings(self) -> dict[str, Any]:
        """What a revision is made for. Probabilities, reasons and the model are left out."""
        header = studies.load_header(self.study.header)
        images = sorted(self.reported_images, key=lambda i: (i.receipt.sop_instance_uid, i.frame))
        return {
            "header": {name: getattr(header, name) for name in _NAMING},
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
        """Return the frame number that a report cites: None unless the object has several."""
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
    """Judge a study afresh, by today's rules and settings.

    The patient's other studies count as they stand, except those whose ids are in `also`, which
    are judged by this model too.
    """
    images = triage_images(node, tx, study.id, model_hash)
    visit = Visit(
        studies.load_header(study.header),
        photographs(images),
        reviews.of_study(tx, study.id),
        received_on=study.first_received_at.date(),
    )
    past = read_past(node, tx, study, model_hash, also) if visit.images else Past()
    eyes = decide_eyes(visit, past.visits, past.treatments, protocol=node.settings.triage.protocol)
    return Judgement(study, images, eyes)


def standing_judgement(node: Node, tx: Transaction, study: StudyRow) -> Judgement:
    """Return the answer that the views and the report give, whatever the settings are now.

    A study that has changed since is judged afresh, so that a review shows at once.
    """
    if study.state not in AT_REST:
        return triage_study(node, tx, study, study.model_hash)
    rows = {(row.object_id, row.frame): row for row in standing.image_rows(tx, study.id)}
    images = [
        _as_it_stands(image, rows.get((image.receipt.id, image.frame)))
        for image in triage_images(node, tx, study.id, study.model_hash)
    ]
    return Judgement(study, images, standing.eyes_of(tx, study.id))


def _as_it_stands(image: StandingImage, row: ImageRow | None) -> StandingImage:
    if not (row and row.verdict and row.decided_by and row.model_verdict and image.model_finding):
        return image
    refusal = Refusal(row.refusal) if row.refusal else None
    finding = ImageFinding(
        ImageVerdict(row.verdict), row.reason or "", refusal, coverage=image.coverage
    )
    by_model = replace(
        image.model_finding, verdict=ImageVerdict(row.model_verdict), refusal=refusal
    )
    return replace(
        image,
        side=Side(row.laterality),
        finding=finding,
        decided_by=Decider(row.decided_by),
        model_finding=finding if row.decided_by == Decider.MODEL else by_model,
        looks_like_other_eye=row.looks_like_other_eye,
    )
