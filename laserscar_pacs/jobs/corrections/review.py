"""Record a person's verdict on an eye or an image. It outranks the model."""

from collections.abc import Collection
from dataclasses import dataclass

from laserscar_pacs.db import audit, reviews, studies
from laserscar_pacs.db.states import ReviewReason, StudyState
from laserscar_pacs.errors import ConflictError, InputError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import photographs, refresh_study, triage_images
from laserscar_pacs.rules.reviewing import Review
from laserscar_pacs.rules.triage import EyeVerdict, Side


@dataclass(frozen=True)
class Shown:
    """What a reviewer had in front of them."""

    images: Collection[str]  # keys
    last_review: int  # the study's newest review then, or 0


def review(
    node: Node,
    study_instance_uid: str,
    side: Side,
    verdict: EyeVerdict,
    reviewer: str,
    *,
    image: str | None = None,
    shown: Shown | None = None,
    reason: ReviewReason | None = None,
) -> None:
    """Record a verdict on an eye or an image, and have the study triaged again.

    `image` is one image's key or SOP Instance UID. Without it the whole eye is meant.
    """
    if reason and verdict is not EyeVerdict.UNDETERMINED:
        raise InputError("a reason goes only with the verdict undetermined")
    with node.database.write() as tx:
        study_id = studies.require_id(tx, study_instance_uid)
        with studies.changing(tx, study_id) as study:
            if study.state == StudyState.HELD:
                raise InputError("the study is held, and cannot be reviewed until it is resolved")
            keys = {
                each.key
                for each in photographs(triage_images(node, tx, study_id, study.model_hash))
                if each.side is side and image in (None, each.key, each.key.partition("/")[0])
            }
            if shown:
                if reviews.newest_id(tx, study_id) != shown.last_review:
                    raise ConflictError("another review of this study was saved meanwhile")
                if not keys or not keys <= set(shown.images):
                    raise ConflictError("the images of this eye have changed meanwhile")
            if not keys:
                raise InputError(
                    f"the study has no {'such ' if image else ''}scored image of that eye"
                )
            made = Review(verdict, frozenset(keys), of_whole_eye=image is None)
            number = reviews.add(tx, study_id, side, made, reviewer, reason)
            refresh_study(node, tx, study_id)
            studies.update(tx, study_id, unrevised_findings=None)  # a person's word is always sent
        audit.record(tx, audit.Action.REVIEWED, study_id, reviewer, review=number)
