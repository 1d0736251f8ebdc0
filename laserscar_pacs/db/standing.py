"""The standing results: triage's current answers, written down for the views to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement

from laserscar_pacs.db.database import Record, Transaction
from laserscar_pacs.db.tables import standing_eyes, standing_images
from laserscar_pacs.triage import EyeFinding, ImageFinding, Side

BY_MODEL = "model"
BY_HEADER = "header"
BY_PERSON = "person"


@dataclass(frozen=True)
class StandingImage:
    """One frame of a receipt. `finding` is None while it waits to be scored."""

    receipt: Record
    frame: int = 1
    finding: ImageFinding | None = None
    decided_by: str | None = None
    probability: float | None = None
    model_hash: str | None = None
    scored_at: datetime | None = None

    @property
    def side(self) -> Side:
        return Side(self.receipt.laterality)


def replace_images(
    tx: Transaction, which: ColumnElement[bool], images: Sequence[StandingImage]
) -> None:
    tx.execute(standing_images.delete().where(which))
    rows = [
        {
            "object_id": image.receipt.id,
            "frame": image.frame,
            "study_id": image.receipt.study_id,
            "laterality": image.side,
            "probability": image.probability,
            "verdict": image.finding and image.finding.verdict,
            "reason": image.finding and image.finding.reason,
            "model_hash": image.model_hash,
            "model_verdict": image.finding.verdict if image.finding and image.model_hash else None,
            "decided_by": image.decided_by,
            "scored_at": image.scored_at,
        }
        for image in images
    ]
    tx.insert_many(standing_images, rows)


def replace_eyes(tx: Transaction, study_id: int, eyes: Sequence[EyeFinding]) -> None:
    tx.execute(standing_eyes.delete().where(standing_eyes.c.study_id == study_id))
    rows = [
        {
            "study_id": study_id,
            "laterality": eye.side,
            "verdict": eye.verdict,
            "reason": eye.reason,
            "model_verdict": eye.verdict,
            "decided_by": BY_MODEL,
        }
        for eye in eyes
    ]
    tx.insert_many(standing_eyes, rows)
