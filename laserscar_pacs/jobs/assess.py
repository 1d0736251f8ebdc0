"""Apply the image rule to stored receipts and scores."""

from collections.abc import Mapping, Sequence

from laserscar_pacs.db import receipts, registry, scores, standing
from laserscar_pacs.db.database import Record, Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import ReceiptState
from laserscar_pacs.db.tables import scores as scores_table
from laserscar_pacs.db.tables import standing_images
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.triage import ImageFinding, ImageVerdict, Thresholds, judge_image

SET_ASIDE = ImageFinding(ImageVerdict.SKIPPED, "set aside when its study was resolved")


def thresholds_for(node: Node, tx: Transaction, model_hash: str) -> Thresholds:
    return node.settings.triage.override(registry.get(tx, model_hash).thresholds)


def assess_study(
    node: Node, tx: Transaction, study_id: int, model_hash: str
) -> list[StandingImage]:
    frames = scores.by_object(tx, model_hash, scores_table.c.study_id == study_id)
    thresholds = thresholds_for(node, tx, model_hash)
    return [
        image
        for receipt in receipts.of_study(tx, study_id)
        for image in _assess(receipt, frames, thresholds)
    ]


def show_receipt(node: Node, tx: Transaction, object_id: int, model_hash: str) -> None:
    """Bring one receipt's rows in `image_results` up to date. Its study must be locked."""
    frames = scores.by_object(tx, model_hash, scores_table.c.object_id == object_id)
    images = _assess(receipts.get(tx, object_id), frames, thresholds_for(node, tx, model_hash))
    standing.replace_images(tx, standing_images.c.object_id == object_id, images)


def _assess(
    receipt: Record, frames: Mapping[int, Sequence[Record]], thresholds: Thresholds
) -> list[StandingImage]:
    if receipt.state == ReceiptState.SUPERSEDED:
        return []
    if receipt.state == ReceiptState.SET_ASIDE:
        return [StandingImage(receipt, finding=SET_ASIDE, decided_by=standing.BY_PERSON)]
    if receipt.skip_reason:
        skipped = ImageFinding(ImageVerdict.SKIPPED, receipt.skip_reason)
        return [StandingImage(receipt, finding=skipped, decided_by=standing.BY_HEADER)]
    if receipt.id not in frames:
        return [StandingImage(receipt)]
    return [
        StandingImage(
            receipt,
            score.frame,
            judge_image(
                score.probability,
                thresholds,
                scores.defect_of(score),
                may_be_document=receipt.may_be_document,
            ),
            standing.BY_MODEL,
            score.probability,
            score.model_hash,
            score.scored_at,
        )
        for score in frames[receipt.id]
    ]
