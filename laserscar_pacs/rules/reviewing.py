"""How a person's review outranks the model, on the images that they were shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from laserscar_pacs.rules.eyes import judge_eyes
from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.triage import (
    EyeFinding,
    EyeVerdict,
    ImageFinding,
    ImageVerdict,
    Refusal,
    Side,
)


class Decider(StrEnum):
    """Who or what a verdict rests on."""

    MODEL = "model"
    HEADER = "header"
    PERSON = "person"
    HISTORY = "history"


class ReviewRole(StrEnum):
    """What a review did to the answers before it, by the table in `disagreement.py`."""

    DISPUTES = "disputes"
    DECIDES = "decides"
    WITHDRAWS = "withdraws"  # "cannot judge", in place of the same person's answer
    NOTED = "noted"  # it leaves other people's answer standing
    MASKED = "masked"  # an earlier masked reading, made a review so that another can dispute it


@dataclass(frozen=True)
class Review:
    """A person's verdict on some images. `undetermined` says that they cannot be judged."""

    verdict: EyeVerdict
    images: frozenset[str]  # keys
    of_whole_eye: bool
    reviewer: str = ""
    at: datetime | None = None
    role: ReviewRole | None = None

    @property
    def who(self) -> str:
        return self.reviewer.casefold()


@dataclass(frozen=True)
class Image:
    """A photograph that takes part in triage."""

    key: str
    side: Side
    finding: ImageFinding  # the model's, and never skipped
    looks_like_other_eye: bool = False  # by its pixels, and no person has set its side


@dataclass(frozen=True)
class DecidedEye(EyeFinding):
    """An eye's verdict, and who or what decided it."""

    decided_by: Decider
    model_verdict: EyeVerdict  # from the model's image verdicts alone
    side_in_doubt: bool = False  # one of its photographs looks like the other eye
    disputed: bool = False  # two people disagree, and no third has decided

    @property
    def awaits_review(self) -> bool:
        doubted = self.verdict is EyeVerdict.UNDETERMINED and self.decided_by is not Decider.PERSON
        return doubted or self.side_in_doubt or self.disputed or bool(self.missing)

    @property
    def is_cleared_by_model(self) -> bool:
        """Whether it is absent on no person's word, so that any doubt can still change that."""
        return self.verdict is EyeVerdict.ABSENT and self.decided_by is not Decider.PERSON

    @property
    def is_named_and_scarred(self) -> bool:
        return self.verdict is EyeVerdict.PRESENT and self.side is not Side.UNKNOWN


BY_PERSON = {
    EyeVerdict.PRESENT: ImageFinding(ImageVerdict.PRESENT, "a person confirmed laser scars"),
    EyeVerdict.ABSENT: ImageFinding(ImageVerdict.ABSENT, "a person found no laser scars"),
    EyeVerdict.UNDETERMINED: ImageFinding(
        ImageVerdict.UNGRADABLE, "a person could not judge it", Refusal.POOR
    ),
}
# Triage passes over an ungradable image, which must not clear one that the model suspected.
STILL_SUSPECTED = ImageFinding(ImageVerdict.UNCERTAIN, "a person could not judge possible scars")
REGROUPED = ImageFinding(
    ImageVerdict.UNCERTAIN, "a person saw laser scars in an eye whose images have since changed"
)
DISPUTED = ImageFinding(ImageVerdict.UNCERTAIN, "two people disagree, and a third must decide")


def in_force(reviews: Sequence[Review]) -> list[Review]:
    """Return the reviews that count, without any that was only noted or that was withdrawn."""
    return [
        review
        for number, review in enumerate(reviews)
        if review.role is not ReviewRole.NOTED and not _is_withdrawn(review, reviews[number + 1 :])
    ]


def _is_withdrawn(review: Review, later: Sequence[Review]) -> bool:
    """Return whether its author has changed a "scars" to "cannot judge", before any dispute."""
    if review.verdict is not EyeVerdict.PRESENT or review.role is ReviewRole.DISPUTES:
        return False
    left = review.images
    for each in (each for each in later if each.images & review.images):
        if each.role is ReviewRole.DISPUTES:
            break
        if each.who == review.who and each.verdict is EyeVerdict.UNDETERMINED:
            if review.of_whole_eye or not _leaves_marks(each):
                left -= each.images
            if each.role is ReviewRole.WITHDRAWS or not left:
                return True
    return False


def _leaves_marks(review: Review) -> bool:
    """Return whether a review only gives up on an eye, so that marks on single images stay."""
    return review.of_whole_eye and review.verdict is EyeVerdict.UNDETERMINED and not review.role


def review_images(images: Sequence[Image], reviews: Sequence[Review]) -> dict[str, ImageFinding]:
    """Return the findings, by key, that reviews (oldest first) put in place of the model's."""
    latest, found = standing_reviews(in_force(reviews)), {}
    # At this visit, even a "scars" that was withdrawn keeps the model from clearing the eye.
    answers = _latest([each for each in reviews if each.verdict is not EyeVerdict.UNDETERMINED])
    scarred = {key for key, answer in answers.items() if answer.verdict is EyeVerdict.PRESENT}
    for image in images:
        if not (review := latest.get(image.key)):
            continue
        suspected = image.finding.may_show_scars or image.key in scarred
        if review.role is ReviewRole.DISPUTES:
            found[image.key] = DISPUTED
        elif review.verdict is EyeVerdict.UNDETERMINED and suspected:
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
    images: Sequence[Image], reviews: Sequence[Review], protocol: VisitProtocol
) -> list[DecidedEye]:
    """Return each imaged eye's verdict from its own images and their reviews, oldest first."""
    counted = in_force(reviews)
    latest, standing = _latest(counted), standing_reviews(counted)
    reviewed = review_images(images, reviews)
    findings = {image.key: reviewed.get(image.key, image.finding) for image in images}
    confirmed = set()
    for image in images:
        if _vouches(standing.get(image.key), image.side, images):
            findings[image.key] = BY_PERSON[EyeVerdict.PRESENT]
            confirmed.add(image.side)

    # A review changes what is found in a picture, and not which picture it is.
    judged = (
        (i.side, replace(findings[i.key], coverage=i.finding.coverage, sketch=i.finding.sketch))
        for i in images
    )
    # Triage passes over some images of unknown side, but not once a person has seen them.
    seen_unknown = any(image.side is Side.UNKNOWN and image.key in latest for image in images)
    by_model = judge_eyes([(i.side, i.finding) for i in images], protocol, keep_unknown=True)
    is_same = not (reviewed or confirmed or Side.UNKNOWN in by_model)  # as for most visits
    with_reviews = by_model if is_same else judge_eyes(judged, protocol, keep_unknown=seen_unknown)
    eyes = []
    for eye in with_reviews.values():
        own = [image for image in images if image.side is eye.side]
        model = by_model[eye.side].verdict
        verdict = EyeVerdict.PRESENT if eye.side in confirmed else _cleared(eye, own, latest)
        if verdict is EyeVerdict.ABSENT and any(findings[i.key] is STILL_SUSPECTED for i in own):
            verdict = EyeVerdict.UNDETERMINED
        decided = DecidedEye(
            eye.side, eye.verdict, eye.reason, Decider.MODEL, model, missing=eye.missing
        )
        if any(reviewed.get(image.key) is DISPUTED for image in own):
            verdict, reason = EyeVerdict.UNDETERMINED, DISPUTED.reason
            decided = DecidedEye(eye.side, verdict, reason, Decider.PERSON, model, disputed=True)
        elif verdict:
            reason = BY_PERSON[verdict].reason
            decided = DecidedEye(eye.side, verdict, reason, Decider.PERSON, model)
        eyes.append(decided)
    return eyes


def _latest(reviews: Sequence[Review]) -> dict[str, Review]:
    return {key: review for review in reviews for key in review.images}


def standing_reviews(reviews: Sequence[Review]) -> dict[str, Review]:
    """Return each image's latest review, of those that are in force."""
    found: dict[str, Review] = {}
    for review in reviews:
        gives_up = _leaves_marks(review)
        marked = {key for key, mark in found.items() if gives_up and not mark.of_whole_eye}
        found |= dict.fromkeys(review.images - marked, review)
    return found


def _vouches(review: Review | None, side: Side, images: Sequence[Image]) -> bool:
    """Return whether a review found scars in images that all belong to this eye still."""
    in_eye = {image.key for image in images if image.side is side}
    return review is not None and review.verdict is EyeVerdict.PRESENT and review.images <= in_eye


def _cleared(
    eye: EyeFinding, images: Sequence[Image], latest: Mapping[str, Review]
) -> EyeVerdict | None:
    """Return a person's verdict on an eye in which they saw no scars, if they saw all of it."""
    marks = [latest[image.key] for image in images if image.key in latest]
    if len(marks) < len(images) or any(mark.verdict is EyeVerdict.PRESENT for mark in marks):
        return None
    clear = [mark for mark in marks if mark.verdict is EyeVerdict.ABSENT]
    if not clear:
        return EyeVerdict.UNDETERMINED
    # Clearing single images does not make up for those that are missing.
    enough = eye.verdict is EyeVerdict.ABSENT or any(mark.of_whole_eye for mark in clear)
    return EyeVerdict.ABSENT if enough else None
