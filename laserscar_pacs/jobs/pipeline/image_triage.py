"""Apply the image rule, corrections and reviews to stored receipts and scores."""

from collections.abc import Sequence
from dataclasses import replace

from laserscar_pacs.db import corrections, receipts, registry, reviews, scores, standing, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import ReceiptState
from laserscar_pacs.db.tables import CorrectionRow, ReceiptRow, ScoreRow, standing_images
from laserscar_pacs.db.tables import scores as scores_table
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.reviewing import Decider, Image, review_images
from laserscar_pacs.rules.triage import ImageFinding, ImageVerdict, Side, Thresholds, judge_image

SET_ASIDE = ImageFinding(ImageVerdict.SKIPPED, "set aside when its study was resolved")
WITHDRAWN = ImageFinding(ImageVerdict.SKIPPED, "its study was withdrawn")


def thresholds_for(node: Node, tx: Transaction, model_hash: str) -> Thresholds:
    return node.settings.triage.override(registry.get(tx, model_hash).thresholds)


def triage_images(
    node: Node, tx: Transaction, study_id: int, model_hash: str
) -> list[StandingImage]:
    frames = scores.by_object(tx, model_hash, scores_table.c.study_id == study_id)
    thresholds, made = thresholds_for(node, tx, model_hash), corrections.of_study(tx, study_id)
    images = [
        image
        for receipt in receipts.of_study(tx, study_id)
        for image in _triage_receipt(receipt, frames.get(receipt.id, []), thresholds, made)
    ]
    reviewed = review_images(photographs(images), reviews.of_study(tx, study_id))
    return [
        replace(image, finding=reviewed[image.key], decided_by=Decider.PERSON)
        if image.key in reviewed and image.model_finding
        else image
        for image in images
    ]


def photographs(images: Sequence[StandingImage]) -> list[Image]:
    """Those that take part in triage, as the model sees them."""
    return [
        Image(image.key, image.side, image.model_finding)
        for image in images
        if image.model_finding and image.model_finding.verdict is not ImageVerdict.SKIPPED
    ]


def refresh_study(node: Node, tx: Transaction, study_id: int) -> None:
    """Bring a study's rows in `image_results` up to date. It must be locked."""
    images = triage_images(node, tx, study_id, studies.get(tx, study_id).model_hash)
    standing.replace_images(tx, standing_images.c.study_id == study_id, images)


def refresh_receipt(node: Node, tx: Transaction, object_id: int, model_hash: str) -> None:
    """The same for one receipt, at a cost that does not grow with its study."""
    receipt = receipts.get(tx, object_id)
    if reviews.of_study(tx, receipt.study_id):
        refresh_study(node, tx, receipt.study_id)
        return
    frames = scores.by_object(tx, model_hash, scores_table.c.object_id == object_id)
    made = corrections.of_study(tx, receipt.study_id)
    images = _triage_receipt(
        receipt, frames.get(object_id, []), thresholds_for(node, tx, model_hash), made
    )
    standing.replace_images(tx, standing_images.c.object_id == object_id, images)


def refresh_arrival(tx: Transaction, object_id: int) -> None:
    """The same for a new receipt, which has no row, score or review yet."""
    receipt = receipts.get(tx, object_id)
    made = corrections.of_study(tx, receipt.study_id)
    standing.add_images(tx, _triage_receipt(receipt, [], Thresholds(0, 1), made))


def _triage_receipt(
    receipt: ReceiptRow,
    frames: Sequence[ScoreRow],
    thresholds: Thresholds,
    made: Sequence[CorrectionRow],
) -> list[StandingImage]:
    sides = {correction.sop_instance_uid: correction.laterality for correction in made}
    side = Side(sides.get(receipt.sop_instance_uid) or receipt.laterality)
    if receipt.state == ReceiptState.SUPERSEDED:
        return []
    if receipt.state == ReceiptState.SET_ASIDE:
        return [StandingImage(receipt, side, SET_ASIDE, Decider.PERSON)]
    if corrections.is_withdrawn(made):
        return [StandingImage(receipt, side, WITHDRAWN, Decider.PERSON)]
    if receipt.skip_reason:
        skipped = ImageFinding(ImageVerdict.SKIPPED, receipt.skip_reason)
        return [StandingImage(receipt, side, skipped, Decider.HEADER)]
    images, document = [], receipt.may_be_document and side is Side.UNKNOWN
    for score in frames:
        defect = scores.defect_of(score)
        finding = judge_image(score.probability, thresholds, defect, may_be_document=document)
        images.append(StandingImage(receipt, side, finding, Decider.MODEL, score, finding))
    return images or [StandingImage(receipt, side)]
