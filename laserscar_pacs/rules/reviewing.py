"""How a person's review outranks the model, on the images that they were shown. Pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from laserscar_pacs.rules.triage import (
    EyeFinding,
    EyeVerdict,
    ImageFinding,
    ImageVerdict,
    Side,
    judge_eye,
    judge_study,
)


class Decider(StrEnum):
    MODEL = "model"
    HEADER = "header"
    PERSON = "person"
    HISTORY = "history"


@dataclass(frozen=True)
class Review:
    """`undetermined` says that the images cannot be judged."""

    verdict: EyeVerdict
    images: frozenset[str]  # keys
    of_whole_eye: bool


@dataclass(frozen=True)
class Image:
    key: str
    side: Side
    finding: ImageFinding  # the model's, and never skipped


@dataclass(frozen=True)
class Eye(EyeFinding):
    decided_by: Decider
    model_verdict: EyeVerdict  # from the model's image verdicts alone


BY_PERSON = {
    EyeVerdict.PRESENT: ImageFinding(ImageVerdict.PRESENT, "a person confirmed laser scars"),
    EyeVerdict.ABSENT: ImageFinding(ImageVerdict.ABSENT, "a person found no laser scars"),
    EyeVerdict.UNDETERMINED: ImageFinding(ImageVerdict.UNGRADABLE, "a person could not judge it"),
}
# Triage passes over an ungradable image, which must not clear one that the model suspected.
STILL_SUSPECTED = ImageFinding(ImageVerdict.UNCERTAIN, "a person could not judge possible scars")
REGROUPED = ImageFinding(
    ImageVerdict.UNCERTAIN, "a person saw laser scars in an eye whose images have since changed"
)


def review_images(images: Sequence[Image], reviews: Sequence[Review]) -> dict[str, ImageFinding]:
    """The findings that reviews, oldest first, put in place of the model's."""
    latest, found = _latest(reviews), {}
    for image in images:
        if not (review := latest.get(image.key)):
            continue
        suspected = image.finding.may_show_scars
        if review.verdict is EyeVerdict.UNDETERMINED and suspected:
            found[image.key] = STILL_SUSPECTED
        elif review.verdict is not EyeVerdict.PRESENT or len(review.images) == 1:
            found[image.key] = BY_PERSON[review.verdict]
        # Scars in an eye of several images do not say which of them shows the scars.
        elif image.finding.verdict is not ImageVerdict.PRESENT and not _vouches(
            review, image.side, images
        ):
            found[image.key] = REGROUPED
    return found


def review_eyes(
    images: Sequence[Image], reviews: Sequence[Review], min_gradable_images: int
) -> list[Eye]:
    latest, reviewed = _latest(reviews), review_images(images, reviews)
    findings = {image.key: reviewed.get(image.key, image.finding) for image in images}
    confirmed = set()
    for image in images:
        if _vouches(latest.get(image.key), image.side, images):
            findings[image.key] = BY_PERSON[EyeVerdict.PRESENT]
            confirmed.add(image.side)

    study = judge_study([(i.side, findings[i.key]) for i in images], min_gradable_images)
    eyes = []
    for eye in study.eyes if study else ():
        own = [image for image in images if image.side is eye.side]
        model = judge_eye(eye.side, [image.finding for image in own], min_gradable_images).verdict
        verdict = EyeVerdict.PRESENT if eye.side in confirmed else _cleared(eye, own, latest)
        if verdict is EyeVerdict.ABSENT and STILL_SUSPECTED in (findings[i.key] for i in own):
            verdict = EyeVerdict.UNDETERMINED
        decided = Eye(eye.side, eye.verdict, eye.reason, Decider.MODEL, model)
        if verdict:
            reason = BY_PERSON[verdict].reason
            decided = replace(decided, verdict=verdict, reason=reason, decided_by=Decider.PERSON)
        eyes.append(decided)
    return eyes


def _latest(reviews: Sequence[Review]) -> dict[str, Review]:
    return {key: review for review in reviews for key in review.images}


def _vouches(review: Review | None, side: Side, images: Sequence[Image]) -> bool:
    """Whether it found scars in images that all belong to this eye still."""
    in_eye = {image.key for image in images if image.side is side}
    return review is not None and review.verdict is EyeVerdict.PRESENT and review.images <= in_eye


def _cleared(
    eye: EyeFinding, images: Sequence[Image], latest: Mapping[str, Review]
) -> EyeVerdict | None:
    """A person's verdict on an eye in which they saw no scars, if they saw all of it."""
    marks = [latest[image.key] for image in images if image.key in latest]
    if len(marks) < len(images) or any(mark.verdict is EyeVerdict.PRESENT for mark in marks):
        return None
    clear = [mark for mark in marks if mark.verdict is EyeVerdict.ABSENT]
    if not clear:
        return EyeVerdict.UNDETERMINED
    # Clearing single images does not make up for too few of them.
    enough = eye.verdict is EyeVerdict.ABSENT or any(mark.of_whole_eye for mark in clear)
    return EyeVerdict.ABSENT if enough else None
