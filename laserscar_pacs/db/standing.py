"""The standing results: triage's current answers, written down for the views to read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from laserscar_pacs.db import cameras
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import (
    ITS_SCORE,
    EyeRow,
    ImageRow,
    ReceiptRow,
    ScoreRow,
    objects,
    receipts,
    scores,
    standing_eyes,
    standing_images,
    stored_coverage,
)
from laserscar_pacs.rules.coverage import Coverage
from laserscar_pacs.rules.reviewing import DecidedEye, Decider, Image
from laserscar_pacs.rules.triage import EyeVerdict, ImageFinding, ImageVerdict, Refusal, Side

_DROP_IMAGES = standing_images.delete().filter_by(study_id=bindparam("study"))
_DROP_FRAMES = standing_images.delete().filter_by(object_id=bindparam("object"))
_DROP_EYES = standing_eyes.delete().filter_by(study_id=bindparam("study"))
_SCORED_FRAMES = select(standing_images.c.object_id, standing_images.c.frame).where(
    standing_images.c.study_id == bindparam("study"), standing_images.c.probability.is_not(None)
)
# The name is read as the row is written, since a camera may have been renamed during triage.
_CAMERA = select(receipts.c.camera).where(receipts.c.object_id == bindparam("receipt"))
_ADD_IMAGE = standing_images.insert().values(camera=_CAMERA.scalar_subquery())


@dataclass(frozen=True)
class StandingImage:
    """One frame of a receipt. `finding` is None while it waits to be scored."""

    receipt: ReceiptRow
    side: Side
    finding: ImageFinding | None = None
    decided_by: Decider | None = None
    score: ScoreRow | None = None
    model_finding: ImageFinding | None = None
    looks_like_other_eye: bool = False

    @property
    def frame(self) -> int:
        return self.score.frame if self.score else 1

    @property
    def probability(self) -> float | None:
        return self.score.probability if self.score else None

    @property
    def coverage(self) -> Coverage | None:
        return self.score.coverage if self.score else None

    @property
    def is_widefield(self) -> bool:
        return self.model_finding is not None and self.model_finding.is_widefield

    @property
    def members(self) -> int | None:
        return (self.score and len(self.score.member_probabilities or ())) or None

    @property
    def key(self) -> str:
        return image_key(self.receipt.sop_instance_uid, self.frame, self.receipt.pixels_sha256)


class _KeyedImageRow(ImageRow):
    """A standing image, with what the rules need from its receipt and its score."""

    model_verdict: str
    sop_instance_uid: str
    pixels_sha256: str
    sketch: str | None
    disc: list[float] | None
    macula: list[float] | None


def image_key(sop_instance_uid: str, frame: int, pixels_sha256: str) -> str:
    """Return what a review names. It outlasts a resend with a corrected header, not new pixels."""
    return f"{sop_instance_uid}/{frame}/{pixels_sha256[:16]}"


def photographs_by_study(tx: Transaction, study_ids: Collection[int]) -> dict[int, list[Image]]:
    """Return the photographs of these studies, with the model's findings as the views show them."""
    own = standing_images.c
    query = (
        select(standing_images, objects.c.sop_instance_uid, receipts.c.pixels_sha256)
        .add_columns(*scores.c["sketch", "disc", "macula"])
        .join_from(standing_images, scores, ITS_SCORE, isouter=True)
        .join(objects, objects.c.id == own.object_id)
        .join(receipts, receipts.c.object_id == own.object_id)
        .where(own.study_id.in_(study_ids), own.model_verdict != ImageVerdict.SKIPPED)
    )
    found: dict[int, list[Image]] = {study_id: [] for study_id in study_ids}
    for row in tx.rows(_KeyedImageRow, query):
        key = image_key(row.sop_instance_uid, row.frame, row.pixels_sha256)
        refusal = Refusal(row.refusal) if row.refusal else None
        coverage = stored_coverage(row.field, row.disc, row.macula)
        finding = ImageFinding(
            ImageVerdict(row.model_verdict), "", refusal, coverage=coverage, sketch=row.sketch
        )
        found[row.study_id].append(
            Image(key, Side(row.laterality), finding, row.looks_like_other_eye)
        )
    return found


def image_rows(tx: Transaction, study_id: int) -> list[ImageRow]:
    return tx.rows(ImageRow, select(standing_images).filter_by(study_id=study_id))


def eyes_of(tx: Transaction, study_id: int) -> list[DecidedEye]:
    """Return a study's eyes as the views show them: right, left, then unknown."""
    eyes = [
        DecidedEye(
            Side(row.laterality),
            EyeVerdict(row.verdict),
            row.reason,
            Decider(row.decided_by),
            EyeVerdict(row.model_verdict),
            row.side_in_doubt,
            row.disputed,
            missing=row.missing or "",
        )
        for row in tx.rows(EyeRow, select(standing_eyes).filter_by(study_id=study_id))
    ]
    return sorted(eyes, key=lambda eye: list(Side).index(eye.side))


def scored_frames(tx: Transaction, study_id: int) -> set[tuple[int, int]]:
    """Return the object id and the frame of each of a study's images that has a probability."""
    return set(tx.tuples(_SCORED_FRAMES, study=study_id))


def replace_images(tx: Transaction, study_id: int, images: Sequence[StandingImage]) -> None:
    cameras.hold_names(tx)
    tx.execute(_DROP_IMAGES, study=study_id)
    add_images(tx, images)


def replace_frames(tx: Transaction, object_id: int, images: Sequence[StandingImage]) -> None:
    cameras.hold_names(tx)
    tx.execute(_DROP_FRAMES, object=object_id)
    add_images(tx, images)


def add_images(tx: Transaction, images: Sequence[StandingImage]) -> None:
    rows = [
        {
            "object_id": image.receipt.id,
            "receipt": image.receipt.id,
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
            "members": image.members,
            "refusal": image.model_finding and image.model_finding.refusal,
            "looks_like_other_eye": image.looks_like_other_eye,
            "field": image.coverage and image.coverage.field,
            "shows_macula": image.coverage and image.coverage.shows_macula,
        }
        for image in images
    ]
    if rows:
        cameras.hold_names(tx)
        tx.connection.execute(_ADD_IMAGE, rows)


def replace_eyes(tx: Transaction, study_id: int, eyes: Sequence[DecidedEye]) -> None:
    tx.execute(_DROP_EYES, study=study_id)
    rows = [
        vars(eye)
        | {"study_id": study_id, "laterality": eye.side}
        | {"missing": eye.missing or None, "awaits_review": eye.awaits_review}
        for eye in eyes
    ]
    tx.insert_many(standing_eyes, rows)
