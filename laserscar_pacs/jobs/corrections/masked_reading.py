"""Show a grader an eye of the audit with nothing but its photographs, and record their reading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from laserscar_pacs.db import audit, reviews, sample, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.tables import DrawnEyeRow, ReadingRow, masked_readings
from laserscar_pacs.errors import ConflictError
from laserscar_pacs.jobs.corrections.review import store
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import photographs, triage_images
from laserscar_pacs.jobs.pipeline.study_triage import triage_study
from laserscar_pacs.rules.disagreement import ROLES, ReviewedEye, ReviewState
from laserscar_pacs.rules.reviewing import Review, ReviewRole
from laserscar_pacs.rules.triage import EyeVerdict, Side


@dataclass(frozen=True)
class MaskedEye:
    """An eye of the audit, with the photographs that its reader is shown."""

    drawn: DrawnEyeRow
    images: list[StandingImage]  # in the order of their arrival

    @property
    def side(self) -> Side:
        return Side(self.drawn.laterality)


def open_eye(node: Node, tx: Transaction, token: str, reader: str) -> MaskedEye | None:
    """Return an eye of the audit, unless this person has read it or has seen its result."""
    if not (drawn := sample.find_for(tx, token, reader)):
        return None
    images = triage_images(node, tx, drawn.study_id, studies.get(tx, drawn.study_id).model_hash)
    own = {image.key for image in photographs(images) if image.side == drawn.laterality}
    kept = [i for i in images if i.probability is not None and not i.receipt.deleted_at]
    return MaskedEye(drawn, [image for image in kept if image.key in own])


def record_reading(node: Node, token: str, verdict: EyeVerdict, reader: str) -> None:
    """Record a masked reading of the eye's photographs, which is final."""
    with node.database.write() as tx:
        if drawn := sample.find_for(tx, token, reader):
            studies.lock(tx, [drawn.study_id])
        eye = open_eye(node, tx, token, reader)
        if not (eye and eye.images):
            raise ConflictError("that eye no longer waits for your reading")
        study_id, keys = eye.drawn.study_id, frozenset(image.key for image in eye.images)
        before = [r for r in sample.readings_of_study(tx, study_id) if r.laterality == eye.side]
        made = Review(verdict, keys, True, reader, tx.now)
        answer, review_id = _as_review(node, tx, study_id, eye.side, made, before)
        tx.insert(
            masked_readings,
            study_id=study_id,
            laterality=eye.side,
            reader=reader,
            read_at=tx.now,
            verdict=verdict,
            earlier_answer=answer or next((each.verdict for each in before), None),
            review_id=review_id,
        )
        studies.update(tx, study_id, change_number=None)  # the web API may now call it sampled
        audit.record(tx, audit.Action.READ_MASKED, study_id, reader, review=review_id)


def _as_review(
    node: Node,
    tx: Transaction,
    study_id: int,
    side: Side,
    made: Review,
    read_before: Sequence[ReadingRow],
) -> tuple[EyeVerdict | None, int | None]:
    """Store a reading as a review if it counts. Returns the earlier answer, and the review's id."""
    study, protocol = studies.get(tx, study_id), node.settings.triage.protocol
    judgement = triage_study(node, tx, study, study.model_hash)
    eye = ReviewedEye(side, photographs(judgement.images), reviews.of_study(tx, study_id), protocol)
    reported = next((each for each in judgement.eyes if each.side is side), None)
    # Readings of "no scars" clear nothing, so they are no reviews until somebody opposes them.
    opposed = [
        Review(EyeVerdict.ABSENT, made.images, True, each.reader, each.read_at, ReviewRole.MASKED)
        for each in read_before
        if (each.verdict, each.review_id) == (EyeVerdict.ABSENT, None)
        and (made.verdict, eye.state) == (EyeVerdict.PRESENT, ReviewState.OPEN)
    ]
    eye = replace(eye, reviews=[*eye.reviews, *opposed])
    if not reported or (effect := eye.effect_of_masked(made.verdict, reported)) not in ROLES:
        return eye.answer, None
    with studies.changing(tx, study_id):
        for each in opposed:
            reviews.add(tx, study_id, side, each, None, None, None)
        return eye.answer, store(node, tx, study_id, eye, made, effect)
