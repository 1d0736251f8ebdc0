"""From the findings on a visit's images to each eye's verdict. Doubt is never "absent"."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from laserscar_pacs.rules.protocol import (
    VisitProtocol,
    are_copies,
    group_by_side,
    shortfall,
    without_copies,
)
from laserscar_pacs.rules.side import NAMED_SIDES
from laserscar_pacs.rules.triage import (
    EyeFinding,
    EyeVerdict,
    ImageFinding,
    ImageVerdict,
    Refusal,
    Side,
    StudyFinding,
    choose_pathway,
)


def judge_study(
    images: Iterable[tuple[Side, ImageFinding]], protocol: VisitProtocol
) -> StudyFinding | None:
    """Return the pathway, and each eye by the images alone. None if there is no photograph."""
    eyes = tuple(judge_eyes(images, protocol).values())
    return StudyFinding(choose_pathway(eye.verdict for eye in eyes), eyes) if eyes else None


def judge_eyes(
    images: Iterable[tuple[Side, ImageFinding]],
    protocol: VisitProtocol,
    *,
    keep_unknown: bool = False,
) -> dict[Side, EyeFinding]:
    """Return the finding on each eye that has photographs: right, left, then unknown.

    Beside photographs of both eyes, those of unknown side that tell nothing are passed over.
    With `keep_unknown`, the eye of unknown side is judged even if that leaves it none.
    """
    by_side, protocols = group_by_side(images), dict.fromkeys(Side, protocol)
    telling = [image for image in by_side[Side.UNKNOWN] if _tells_something(image)]
    if all(by_side[side] for side in NAMED_SIDES) and not (telling or keep_unknown):
        by_side[Side.UNKNOWN] = []
    elif all(_judged(by_side[side]) for side in NAMED_SIDES):
        by_side[Side.UNKNOWN] = telling or by_side[Side.UNKNOWN]
        protocols[Side.UNKNOWN] = replace(protocol, required_fields=(), expect_both_eyes=False)
    return {side: _judge_eye(side, by_side, protocols[side]) for side in Side if by_side[side]}


def _tells_something(image: ImageFinding) -> bool:
    """Screeners add a picture of the outer eye or of the periphery, and often give it no side."""
    return (image.is_gradable and not _misses_macula(image)) or image.may_show_scars


def _misses_macula(image: ImageFinding) -> bool:
    """Return whether the macula is known to be out of view. An older model cannot tell."""
    return image.coverage is not None and not image.shows_macula


def _judged(images: Sequence[ImageFinding]) -> list[ImageFinding]:
    return [image for image in images if image.verdict is not ImageVerdict.UNGRADABLE]


def _judge_eye(
    side: Side, visit: Mapping[Side, Sequence[ImageFinding]], protocol: VisitProtocol
) -> EyeFinding:
    images = visit[side]
    count, lacks = Counter(image.verdict for image in images), shortfall(images, protocol)
    other_eyes = _lacking_eyes(side, visit) if protocol.expect_both_eyes else []
    fields = lacks.phrases if protocol.required_fields else []
    if protocol.required_fields and side is Side.UNKNOWN:  # they may be two eyes' fields
        fields.append("a side for each photograph")
    missing = " and ".join([*fields, *other_eyes])

    def share(number: int) -> str:
        return f"{number} of {len(images)} image{'s' if len(images) > 1 else ''}"

    if scarred := count[ImageVerdict.PRESENT]:
        return EyeFinding(
            side, EyeVerdict.PRESENT, f"laser scars in {share(scarred)}", missing=missing
        )
    refused = [image for image in images if image.verdict is ImageVerdict.UNGRADABLE]
    clear = [image for image in images if image.verdict is ImageVerdict.ABSENT]
    ordinary = [image for image in clear if not image.is_widefield]
    gradable = len(without_copies(ordinary))
    if suspect := count[ImageVerdict.UNCERTAIN]:
        reason, refused = f"possible laser scars in {share(suspect)}", []
    elif not gradable:
        reason = (
            "a widefield picture alone cannot rule out laser scars"
            if clear
            else "no gradable image"
        )
    elif gradable < protocol.min_gradable_images:
        reason = (
            f"only {gradable} of {protocol.min_gradable_images} needed images "
            f"{'is' if gradable == 1 else 'are'} gradable"
        )
        reason += ", since copies count once" if gradable < len(ordinary) else ""
    elif lacks.macula:
        reason = "no gradable image shows the macula"
    elif side is Side.UNKNOWN and protocol.require_macula and any(map(_misses_macula, ordinary)):
        reason = "an image that may be of the other eye does not show the macula"
    elif refused := [image for image in refused if not _is_outvoted(image, side)]:
        reason = f"{share(len(refused))} could not be judged"
    else:
        reason = f"no laser scars in {gradable} gradable image{'s' if gradable > 1 else ''}"
        if not missing:
            return EyeFinding(side, EyeVerdict.ABSENT, reason)
    if refused:
        reason += f": {', '.join(sorted({image.reason for image in refused}))}"
    return EyeFinding(side, EyeVerdict.UNDETERMINED, reason, missing=missing)


def _lacking_eyes(side: Side, visit: Mapping[Side, Sequence[ImageFinding]]) -> list[str]:
    """Return, in words, each other eye that has no photograph which could be judged."""
    lacking = []
    for other in (each for each in NAMED_SIDES if each is not side):
        judged, eye = _judged(visit[other]), f"the {other.name.lower()} eye"
        if not judged:
            lacking.append(f"a gradable photograph of {eye}")
        elif all(any(are_copies(theirs, own) for own in visit[side]) for theirs in judged):
            lacking.append(f"a photograph of {eye} that is not a copy of this eye's photograph")
    return lacking


def _is_outvoted(image: ImageFinding, side: Side) -> bool:
    # Two images of unknown side need not be of one eye, so the clear one may be no retake.
    if side is Side.UNKNOWN:
        return image.refusal is Refusal.NO_RETINA
    return not image.may_show_scars
