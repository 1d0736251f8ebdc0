"""The triage rules, image to eye to study, as pure functions. Doubt is never "absent"."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    IMAGE = "image"
    EYE = "eye"
    STUDY = "study"


class Side(StrEnum):
    RIGHT = "R"
    LEFT = "L"
    UNKNOWN = "U"


class ImageVerdict(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    UNCERTAIN = "uncertain"
    UNGRADABLE = "ungradable"
    SKIPPED = "skipped"


URGENCY = (
    ImageVerdict.PRESENT,
    ImageVerdict.UNCERTAIN,
    ImageVerdict.UNGRADABLE,
    ImageVerdict.ABSENT,
    ImageVerdict.SKIPPED,
)


class EyeVerdict(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    UNDETERMINED = "undetermined"


class Pathway(StrEnum):
    STABILITY_CHECK = "stability_check"
    DR_GRADING = "dr_grading"
    MANUAL_REVIEW = "manual_review"


class DefectKind(StrEnum):
    DARK = "dark"
    BLURRED = "blurred"
    BLANK = "blank"
    DAMAGED = "damaged"
    UNDECODABLE = "undecodable"
    WRONG_COLOUR = "wrong_colour"
    NOT_RETINA = "not_retina"
    DOCUMENT = "document"  # plainly no eye at all: a screenshot, a page
    CRASHED = "crashed"  # it kept ending the process that read it


OUTRANKED_BY_CLEAR_SCARS = frozenset({DefectKind.DARK, DefectKind.BLURRED})


@dataclass(frozen=True)
class Defect:
    """Why an image cannot be cleared. `reason` is a short phrase for a grader."""

    kind: DefectKind
    reason: str


@dataclass(frozen=True)
class Thresholds:
    """Under `absent_below` is absent, `present_from` or more is present, between is uncertain."""

    absent_below: float
    present_from: float

    def __post_init__(self) -> None:
        if not 0 <= self.absent_below <= self.present_from <= 1:
            raise ValueError(
                f"absent_below ({self.absent_below:g}) must not exceed present_from "
                f"({self.present_from:g}), and both must lie between 0 and 1"
            )


@dataclass(frozen=True)
class ImageFinding:
    verdict: ImageVerdict
    reason: str


@dataclass(frozen=True)
class EyeFinding:
    side: Side
    verdict: EyeVerdict
    reason: str


@dataclass(frozen=True)
class StudyFinding:
    """`eyes` holds only the eyes that were imaged."""

    pathway: Pathway
    eyes: tuple[EyeFinding, ...]


def judge_image(
    probability: float | None,
    thresholds: Thresholds,
    defect: Defect | None = None,
    *,
    may_be_document: bool = False,
) -> ImageFinding:
    """`may_be_document` is for a Secondary Capture or VL object that names no side."""
    if defect and defect.kind is DefectKind.DOCUMENT and may_be_document:
        return ImageFinding(ImageVerdict.SKIPPED, defect.reason)
    if probability is None or not math.isfinite(probability):
        reason = defect.reason if defect else "the model gave no score"
        return ImageFinding(ImageVerdict.UNGRADABLE, reason)
    clear_scars = probability >= thresholds.present_from
    if defect and not (clear_scars and defect.kind in OUTRANKED_BY_CLEAR_SCARS):
        return ImageFinding(ImageVerdict.UNGRADABLE, defect.reason)
    if clear_scars:
        caveat = f", although {defect.reason}" if defect else ""
        return ImageFinding(ImageVerdict.PRESENT, f"laser scars found{caveat}")
    if probability < thresholds.absent_below:
        return ImageFinding(ImageVerdict.ABSENT, "no laser scars found")
    return ImageFinding(ImageVerdict.UNCERTAIN, "possible laser scars")


def judge_eye(side: Side, images: Sequence[ImageFinding], min_gradable_images: int) -> EyeFinding:
    """`images` are the eye's photographs: at least one, none of them skipped."""
    count = Counter(image.verdict for image in images)

    def share(verdict: ImageVerdict) -> str:
        return f"{count[verdict]} of {len(images)} image{'s' if len(images) > 1 else ''}"

    if count[ImageVerdict.PRESENT]:
        return EyeFinding(side, EyeVerdict.PRESENT, f"laser scars in {share(ImageVerdict.PRESENT)}")
    if count[ImageVerdict.UNCERTAIN]:
        reason = f"possible laser scars in {share(ImageVerdict.UNCERTAIN)}"
        return EyeFinding(side, EyeVerdict.UNDETERMINED, reason)
    gradable = count[ImageVerdict.ABSENT]
    if gradable >= min_gradable_images:
        reason = f"no laser scars in {gradable} gradable image{'s' if gradable > 1 else ''}"
        return EyeFinding(side, EyeVerdict.ABSENT, reason)
    reason = f"only {gradable} of {min_gradable_images} needed images gradable"
    defects = sorted({i.reason for i in images if i.verdict is ImageVerdict.UNGRADABLE})
    if not gradable:
        reason = "no gradable image"
    if defects:
        reason += f": {', '.join(defects)}"
    return EyeFinding(side, EyeVerdict.UNDETERMINED, reason)


def choose_pathway(eyes: Iterable[EyeVerdict]) -> Pathway:
    verdicts = set(eyes)
    if EyeVerdict.PRESENT in verdicts:
        return Pathway.STABILITY_CHECK
    if verdicts == {EyeVerdict.ABSENT}:
        return Pathway.DR_GRADING
    return Pathway.MANUAL_REVIEW


def judge_study(
    images: Iterable[tuple[Side, ImageFinding]], min_gradable_images: int
) -> StudyFinding | None:
    """None when the study holds no fundus photograph."""
    by_side: dict[Side, list[ImageFinding]] = {side: [] for side in Side}
    for side, image in images:
        if image.verdict is not ImageVerdict.SKIPPED:
            by_side[side].append(image)
    if by_side[Side.RIGHT] and by_side[Side.LEFT]:
        # Screeners add a picture of the outer eye, which has no side and is never gradable.
        by_side[Side.UNKNOWN] = [
            image for image in by_side[Side.UNKNOWN] if image.verdict is not ImageVerdict.UNGRADABLE
        ]
    eyes = tuple(
        judge_eye(side, findings, min_gradable_images)
        for side, findings in by_side.items()
        if findings
    )
    return StudyFinding(choose_pathway(eye.verdict for eye in eyes), eyes) if eyes else None
