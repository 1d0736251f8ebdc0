"""What a photographer is told of each photograph and of each eye. None of it depends on scars."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.protocol import Shortfall
from laserscar_pacs.rules.triage import DefectCause, DefectKind, Side
from laserscar_pacs.support.captions import FIELD_TITLES

OVERDUE_AFTER = timedelta(seconds=10)

# The cause comes first, since a kind says only how a defect counts in triage.
ADVICE_BY_CAUSE: dict[str | None, str] = {
    DefectCause.DARK: "Raise the flash, dim the room, and give the pupil time to widen.",
    DefectCause.BLURRED: "Focus again, ask the patient to blink, and clean the lens.",
    DefectCause.HIDDEN: "Centre on the pupil, check the distance, and lift the lid.",
    DefectCause.SMALL: "Set the camera to send its full resolution.",
    DefectCause.COMPRESSED: "Set the camera to its best JPEG quality.",
    DefectCause.GRAINY: (
        "Raise the flash, lower the camera's gain, and set it to its best JPEG quality."
    ),
    DefectCause.CLUTTERED: "Send each photograph by itself.",
    DefectCause.NOT_ROUND: "Send single fields, uncropped.",
}
ADVICE_BY_KIND: dict[str | None, str] = {
    DefectKind.BLANK: "Check the flash and the lens cap, and that the eye is open.",
    DefectKind.SECOND_PICTURE: "Send each photograph by itself, with no stereo pair or inset.",
    DefectKind.WRONG_COLOUR: "Switch the camera to colour, with no filter.",
    DefectKind.DISTORTED: "Check the camera's white balance and its export settings.",
    DefectKind.NOT_RETINA: "Line up on the pupil, and move in until the retina fills the field.",
    DefectKind.DOCUMENT: "Send the photograph itself.",
}
OTHER_ADVICE = "Take it again. If this keeps happening, tell the administrator."


class ShotState(StrEnum):
    """How a photograph, or a whole eye, stands for its photographer."""

    GOOD = "good"
    RETAKE = "retake"
    WAITING = "waiting"
    OTHER = "other"


@dataclass(frozen=True)
class Shot:
    """One photograph on the page, with what the quality gate made of it."""

    image: StandingImage
    state: ShotState
    headline: str
    reason: str = ""
    advice: str = ""


@dataclass(frozen=True)
class EyeProgress:
    """Whether one eye of the current patient still needs a photograph."""

    side: Side
    shots: Sequence[Shot]  # newest first
    state: ShotState
    headline: str
    reason: str = ""
    advice: str = ""
    needs: Sequence[str] = ()


def describe_shot(image: StandingImage, now: datetime) -> Shot:
    """Say whether a photograph can be judged, and if not, what to change."""
    if image.finding and not image.score:  # it is skipped or withdrawn
        return Shot(image, ShotState.OTHER, "Not checked", image.finding.reason)
    if not image.score and now - image.receipt.created_at > OVERDUE_AFTER:
        advice = "Judge its quality yourself. If this keeps happening, tell the administrator."
        return Shot(
            image,
            ShotState.WAITING,
            "Not checked yet",
            "the node is busy with other photographs",
            advice,
        )
    if not image.score:
        return Shot(image, ShotState.WAITING, "Checking…")
    defect, field = image.score.defect, image.coverage and image.coverage.field
    if not defect:
        return Shot(image, ShotState.GOOD, "Usable", FIELD_TITLES[field] if field else "")
    if field is RetinalField.WIDEFIELD and defect.kind is DefectKind.DISTORTED:
        return Shot(image, ShotState.OTHER, "Not checked", defect.reason)  # no retake would help
    advice = ADVICE_BY_CAUSE.get(defect.cause) or ADVICE_BY_KIND.get(defect.kind, OTHER_ADVICE)
    return Shot(image, ShotState.RETAKE, "Not usable", defect.reason, advice)


def describe_eye(side: Side, shots: Sequence[Shot], lacks: Shortfall | None) -> EyeProgress:
    """Say what an eye needs, given its photographs, newest first, and what the protocol `lacks`."""
    needs = lacks.phrases if lacks else []
    checked = [shot for shot in shots if shot.state is not ShotState.OTHER]
    is_complete = not lacks and any(shot.state is ShotState.GOOD for shot in shots)
    waiting = [shot for shot in shots if shot.state is ShotState.WAITING]
    if side is Side.UNKNOWN and checked:
        advice = "The photograph is not marked as right or left. Set the eye on the camera."
    elif is_complete:
        advice = "Nothing more is needed for this eye."
    else:
        advice = ""
    if is_complete:
        return EyeProgress(side, shots, ShotState.GOOD, "Can be judged", advice=advice)
    if waiting:
        first = waiting[-1]
        return EyeProgress(side, shots, first.state, first.headline, first.reason, first.advice)
    if not checked:
        headline = "Not checked" if shots else "No photograph yet"
        return EyeProgress(side, shots, ShotState.OTHER, headline, needs=needs)
    if (last := checked[0]).state is ShotState.RETAKE:
        advice = f"{last.advice} {advice}".strip()
        return EyeProgress(side, shots, last.state, "Take it again", last.reason, advice, needs)
    return EyeProgress(side, shots, ShotState.RETAKE, "Take another", "", advice, needs)
