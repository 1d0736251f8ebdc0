"""Scores: one append-only row for each object, frame and model."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import ScoreRow, scores
from laserscar_pacs.rules.triage import Defect, DefectKind, Side


@dataclass(frozen=True)
class FrameScore:
    """A model's output for one frame. An undecodable one has only `frame` and `defect`."""

    frame: int
    defect: Defect | None
    probability: float | None = None
    member_probabilities: tuple[float, ...] | None = None
    field_box: tuple[float, float, float, float] | None = None
    scar_map: bytes | None = None
    crop_fingerprint: str | None = None
    backend: str | None = None
    side: Side | None = None  # by the pixels; None when unsure
    gate_hash: str | None = None


def add(
    tx: Transaction,
    study_id: int,
    object_id: int,
    model_hash: str,
    backend: str,
    frames: Sequence[FrameScore],
) -> None:
    rows = [
        {
            "study_id": study_id,
            "object_id": object_id,
            "frame": score.frame,
            "model_hash": model_hash,
            "backend": score.backend or backend,
            "probability": score.probability,
            "member_probabilities": score.member_probabilities,
            "defect_kind": score.defect and score.defect.kind,
            "defect_reason": score.defect and score.defect.reason,
            "scored_at": tx.now,
            "field_box": score.field_box,
            "scar_map": score.scar_map,
            "crop_fingerprint": score.crop_fingerprint,
            "side": score.side,
            "gate_hash": score.gate_hash,
        }
        for score in frames
    ]
    tx.insert_many(scores, rows)


def by_object(
    tx: Transaction, model_hash: str, which: ColumnElement[bool]
) -> dict[int, list[ScoreRow]]:
    """A model's scores by object id, in the order of the frames."""
    columns = [column for column in scores.c if column is not scores.c.scar_map]
    query = select(*columns).where(scores.c.model_hash == model_hash, which)
    frames: dict[int, list[ScoreRow]] = {}
    for row in tx.rows(ScoreRow, query.order_by(scores.c.frame)):
        frames.setdefault(row.object_id, []).append(row)
    return frames


def defect_of(score: ScoreRow) -> Defect | None:
    kind, reason = score.defect_kind, score.defect_reason or ""
    return Defect(DefectKind(kind), reason) if kind else None
