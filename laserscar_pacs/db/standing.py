"""The standing results: triage's current answers, written down for the views to read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import ReceiptRow, ScoreRow, standing_eyes, standing_images
from laserscar_pacs.rules.reviewing import Decider, Eye
from laserscar_pacs.rules.triage import ImageFinding, Side


@dataclass(frozen=True)
class StandingImage:
    """One frame of a receipt. `finding` is None while it waits to be scored."""

    receipt: ReceiptRow
    side: Side
    finding: ImageFinding | None = None
    decided_by: Decider | None = None
    score: ScoreRow | None = None
    model_finding: ImageFinding | None = None

    @property
    def frame(self) -> int:
        return self.score.frame if self.score else 1

    @property
    def probability(self) -> float | None:
        return self.score.probability if self.score else None

    @property
    def key(self) -> str:
        """What a review names. It outlasts a resend with a corrected header, not new pixels."""
        return f"{self.receipt.sop_instance_uid}/{self.frame}/{self.receipt.pixels_sha256[:16]}"


def replace_images(
    tx: Transaction, which: ColumnElement[bool], images: Sequence[StandingImage]
) -> None:
    tx.execute(standing_images.delete().where(which))
    add_images(tx, images)


def add_images(tx: Transaction, images: Sequence[StandingImage]) -> None:
    rows = [
        {
            "object_id": image.receipt.id,
            "frame": image.frame,
            "study_id": image.receipt.study_id,
            "laterality": image.side,
            "probability": image.probability,
            "verdict": image.finding and image.finding.verdict,
            "reason": image.finding and image.finding.reason,
            "model_hash": image.score and image.score.model_hash,
            "model_verdict": image.model_finding and image.model_finding.verdict,
            "decided_by": image.decided_by,
            "scored_at": image.score and image.score.scored_at,
            "gate_hash": image.score and image.score.gate_hash,
            "side_from_pixels": image.score and image.score.side,
            "refusal": image.model_finding and image.model_finding.refusal,
        }
        for image in images
    ]
    tx.insert_many(standing_images, rows)


def replace_eyes(tx: Transaction, study_id: int, eyes: Sequence[Eye]) -> None:
    tx.execute(standing_eyes.delete().where(standing_eyes.c.study_id == study_id))
    rows = [asdict(eye) | {"study_id": study_id, "laterality": eye.side} for eye in eyes]
    tx.insert_many(standing_eyes, rows)
