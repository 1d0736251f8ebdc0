"""Apply the image rule, corrections and reviews to stored receipts and scores."""

from collections.abc import Sequence
from dataclasses import replace

from laserscar_pacs.db import corrections, receipts, registry, reviews, scores, standing, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import CorrectionKind, ReceiptState
from laserscar_pacs.db.tables import CorrectionRow, ReceiptRow, ScoreRow
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.reviewing import Decider, Image, review_images
from laserscar_pacs.rules.side import looks_like_other_eye, standing_side
from laserscar_pacs.rules.triage import (
    ImageFinding,
    ImageKind,
    ImageVerdict,
    Side,
    Thresholds,
    judge_image,
)

SET_ASIDE = ImageFinding(ImageVerdict.SKIPPED, "set aside when its study was resolved")
WITHDRAWN = ImageFinding(ImageVerdict.SKIPPED, "its study was withdrawn")
REJECTED = ImageFinding(ImageVerdict.SKIPPED, "a rejection note withdrew it")


def thresholds_for(node: Node, tx: Transaction, model_hash: str) -> Thresholds:
    return node.settings.triage.override(registry.get(tx, model_hash).thresholds)


def triage_images(
    node: Node, tx: Transaction, study_id: int, model_hash: str
) -> list[StandingImage]:
    frames = scores.of_study(tx, model_hash, study_id)
    thresholds, made = thresholds_for(node, tx, model_hash), corrections.of_study(tx, study_id)
    images = [
        image
        for receipt in receipts.of_study(tx, study_id)
        for image in _triage_receipt(node, receipt, frames.get(receipt.id, []), thresholds, made)
    ]
    reviewed = review_images(photographs(images), reviews.of_study(tx, study_id))
    return [
        replace(image, finding=reviewed[image.key], decided_by=Decider.PERSON)
        if image.key in reviewed and image.model_finding
        else image
        for image in images
    ]


def photographs(images: Sequence[StandingImage]) -> list[Image]:
    """Return the images that take part in triage, as the model sees them."""
    return [
        Image(image.key, image.side, image.model_finding, image.looks_like_other_eye)
        for image in images
        if image.model_finding and image.model_finding.verdict is not ImageVerdict.SKIPPED
    ]


def refresh_study(node: Node, tx: Transaction, study_id: int) -> None:
    """Bring a study's rows in `image_results` up to date. It must be locked."""
    images = triage_images(node, tx, study_id, studies.get(tx, study_id).model_hash)
    standing.replace_images(tx, study_id, images)


def refresh_receipt(node: Node, tx: Transaction, object_id: int, model_hash: str) -> None:
    """Bring one receipt's rows up to date, at a cost that does not grow with its study."""
    receipt = receipts.get(tx, object_id)
    if reviews.of_study(tx, receipt.study_id):
        refresh_study(node, tx, receipt.study_id)
        return
    frames = scores.of_objects(tx, model_hash, [object_id])
    made = corrections.of_study(tx, receipt.study_id)
    images = _triage_receipt(
        node, receipt, frames.get(object_id, []), thresholds_for(node, tx, model_hash), made
    )
    standing.replace_frames(tx, object_id, images)


def refresh_arrival(node: Node, tx: Transaction, receipt: ReceiptRow) -> None:
    """Add the row of a new receipt, which has no score or review yet."""
    made = corrections.of_study(tx, receipt.study_id)
    standing.add_images(tx, _triage_receipt(node, receipt, [], Thresholds(0, 1), made))


def _triage_receipt(
    node: Node,
    receipt: ReceiptRow,
    frames: Sequence[ScoreRow],
    thresholds: Thresholds,
    made: Sequence[CorrectionRow],
) -> list[StandingImage]:
    sides = {each.sop_instance_uid: Side(each.laterality) for each in made if each.laterality}
    by_person = sides.get(receipt.sop_instance_uid)
    side = standing_side(
        Side(receipt.laterality), disputed=receipt.side_disputed, set_by_person=by_person
    )
    if receipt.state == ReceiptState.SUPERSEDED:
        return []
    if receipt.state == ReceiptState.SET_ASIDE:
        return [StandingImage(receipt, side, SET_ASIDE, Decider.PERSON)]
    if receipt.state == ReceiptState.REJECTED:
        return [StandingImage(receipt, side, REJECTED, Decider.PERSON)]
    if any(each.kind == CorrectionKind.WITHDRAW for each in made):
        return [StandingImage(receipt, side, WITHDRAWN, Decider.PERSON)]
    if receipt.skip_reason:
        skipped = ImageFinding(ImageVerdict.SKIPPED, ImageKind(receipt.skip_reason).reason)
        return [StandingImage(receipt, side, skipped, Decider.HEADER)]
    images, document = [], receipt.may_be_document and side is Side.UNKNOWN
    checks_side = node.settings.triage.check_side and not by_person
    leave_out = node.settings.triage.leave_out_unjudged_widefield
    for score in frames:
        finding = judge_image(
            score, thresholds, may_be_document=document, leave_out_unjudged_widefield=leave_out
        )
        other = looks_like_other_eye(side, Side(score.side) if checks_side and score.side else None)
        images.append(StandingImage(receipt, side, finding, Decider.MODEL, score, finding, other))
    return images or [StandingImage(receipt, side)]
