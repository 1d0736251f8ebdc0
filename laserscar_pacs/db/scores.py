"""Scores: one append-only row for each object, frame and model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import BindParameter, ColumnElement, bindparam, exists, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReceiptState
from laserscar_pacs.db.tables import ScoreRow, objects, receipts, scores, studies
from laserscar_pacs.rules.coverage import Coverage
from laserscar_pacs.rules.triage import Defect, Side

WITHOUT_MAP = [column for column in scores.c if column is not scores.c.scar_map]

_BY_MODEL = select(*WITHOUT_MAP).filter_by(model_hash=bindparam("model")).order_by(scores.c.id)
_OF_STUDY = _BY_MODEL.where(scores.c.study_id == bindparam("study_id"))
_OF_OBJECTS = _BY_MODEL.where(scores.c.object_id.in_(bindparam("ids")))
_COUNT = select(func.count()).where(scores.c.study_id == bindparam("study_id"))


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
    sketch: str | None = None
    ceiling: float | None = None
    coverage: Coverage | None = None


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
            "defect_cause": score.defect and score.defect.cause,
            "scored_at": tx.now,
            "field_box": score.field_box,
            "scar_map": score.scar_map,
            "crop_fingerprint": score.crop_fingerprint,
            "side": score.side,
            "gate_hash": score.gate_hash,
            "sketch": score.sketch,
            "ceiling": score.ceiling,
            "field": score.coverage and score.coverage.field,
            "disc": score.coverage and score.coverage.disc,
            "macula": score.coverage and score.coverage.macula,
        }
        for score in frames
    ]
    tx.insert_many(scores, rows)


def by_object(
    tx: Transaction, model_hash: str, which: ColumnElement[bool]
) -> dict[int, list[ScoreRow]]:
    """Return a model's standing scores by object id, in the order of the frames.

    An object that `rescore --rules` has scored again has two sets of scores. The newer one stands.
    """
    return _standing(tx.rows(ScoreRow, _BY_MODEL.where(which), model=model_hash))


def of_study(tx: Transaction, model_hash: str, study_id: int) -> dict[int, list[ScoreRow]]:
    """Return `by_object` for one study."""
    return _standing(tx.rows(ScoreRow, _OF_STUDY, model=model_hash, study_id=study_id))


def of_objects(
    tx: Transaction, model_hash: str, object_ids: Collection[int]
) -> dict[int, list[ScoreRow]]:
    """Return `by_object` for a few objects."""
    return _standing(tx.rows(ScoreRow, _OF_OBJECTS, model=model_hash, ids=list(object_ids)))


def count(tx: Transaction, study_id: int) -> int:
    """Count a study's scores, of all models."""
    return int(tx.scalar(_COUNT, study_id=study_id))


def _standing(rows: Sequence[ScoreRow]) -> dict[int, list[ScoreRow]]:
    newest_gate = {row.object_id: row.gate_hash for row in rows}
    found: dict[int, list[ScoreRow]] = {}
    for row in sorted(rows, key=lambda row: row.frame):
        if row.gate_hash == newest_gate[row.object_id]:
            found.setdefault(row.object_id, []).append(row)
    return found


def unscored_by(model_hash: str | BindParameter[str]) -> ColumnElement[bool]:
    """Select the receipts of current photographs that this model has not scored."""
    scored = exists().where(scores.c.object_id == objects.c.id, scores.c.model_hash == model_hash)
    current = receipts.c.state == ReceiptState.CURRENT
    return current & receipts.c.skip_reason.is_(None) & ~scored


def has_image(*which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Select the studies that have such an image."""
    own = select(objects.c.id).join(receipts).where(objects.c.study_id == studies.c.id)
    return own.where(*which).exists()
