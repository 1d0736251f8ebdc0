"""Which photographs a visit must have, and what an eye still needs. No rule here looks at scars."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.side import NAMED_SIDES
from laserscar_pacs.rules.triage import ImageFinding, ImageVerdict, Side

# Of a sketch's 256 bits. Resizing, brightening or compressing a photograph changed at most 31.
MOST_BITS_BETWEEN_COPIES = 40

_FIELD_NAMES = {
    RetinalField.MACULAR: "centred on the macula",
    RetinalField.DISC_CENTRED: "centred on the optic disc",
    RetinalField.OTHER: "of a peripheral field",
    RetinalField.WIDEFIELD: "from a widefield camera",
}


@dataclass(frozen=True)
class VisitProtocol:
    """A site's statement of the photographs that a visit needs. See docs/reference/rules.md."""

    min_gradable_images: int = 1
    require_macula: bool = True
    required_fields: tuple[RetinalField, ...] = ()  # a field that is named twice is needed twice
    expect_both_eyes: bool = False
    leave_out_unjudged_widefield: bool = False


DEFAULT_PROTOCOL = VisitProtocol()


@dataclass(frozen=True)
class Shortfall:
    """The gradable photographs that one eye still needs. It is false if the eye needs none."""

    photographs: int = 0  # ordinary ones, of any field; those of `fields` count towards it
    macula: bool = False  # one that shows the macula
    fields: tuple[RetinalField, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.photographs or self.macula or self.fields)

    @property
    def phrases(self) -> list[str]:
        """Each need in words, such as "a gradable photograph centred on the optic disc"."""
        wanted = {_FIELD_NAMES[field]: count for field, count in Counter(self.fields).items()}
        ordinary = sum(field is not RetinalField.WIDEFIELD for field in self.fields)
        if self.macula and RetinalField.MACULAR not in self.fields:
            wanted["that shows the macula"] = 1
            ordinary += 1
        if self.photographs > ordinary:
            wanted["of any field"] = self.photographs - ordinary
        return [
            f"a gradable photograph {which}"
            if count == 1
            else f"{count} gradable photographs {which}"
            for which, count in wanted.items()
        ]


def still_needed(
    images: Iterable[tuple[Side, ImageFinding]], protocol: VisitProtocol
) -> dict[Side, Shortfall]:
    """Return what each eye of a visit lacks: right, left, then unknown. A complete eye is left out.

    An eye with no photograph is listed only if the protocol expects both eyes. Photographs of
    unknown side need nothing once both eyes have their own.
    """
    by_side = group_by_side(images)
    expected = [side for side in NAMED_SIDES if by_side[side] or protocol.expect_both_eyes]
    if by_side[Side.UNKNOWN] and len(expected) < len(NAMED_SIDES):
        expected.append(Side.UNKNOWN)
    return {side: lacks for side in expected if (lacks := shortfall(by_side[side], protocol))}


def group_by_side(images: Iterable[tuple[Side, ImageFinding]]) -> dict[Side, list[ImageFinding]]:
    """Return each side's images, without those that are skipped."""
    by_side: dict[Side, list[ImageFinding]] = {side: [] for side in Side}
    for side, image in images:
        if image.verdict is not ImageVerdict.SKIPPED:
            by_side[side].append(image)
    return by_side


def shortfall(images: Sequence[ImageFinding], protocol: VisitProtocol) -> Shortfall:
    """Return what one eye lacks. A widefield picture stands in for no ordinary photograph."""
    ordinary = [image for image in images if not image.is_widefield]
    gradable = [image for image in ordinary if image.is_gradable]
    distinct = without_copies(gradable)
    wide = without_copies(image for image in images if image.is_widefield and image.is_gradable)
    if gradable and not any(image.coverage for image in ordinary):
        # An older model cannot tell fields apart, so the photographs can only be counted.
        fields = sum(field is not RetinalField.WIDEFIELD for field in protocol.required_fields)
        return Shortfall(max(0, max(protocol.min_gradable_images, fields) - len(distinct)))
    lacking = list(protocol.required_fields)
    for image in (*distinct, *wide):
        if image.coverage and image.coverage.field in lacking:
            lacking.remove(image.coverage.field)
    return Shortfall(
        max(0, protocol.min_gradable_images - len(distinct)),
        protocol.require_macula and not any(image.shows_macula for image in gradable),
        tuple(sorted(lacking, key=protocol.required_fields.index)),
    )


def without_copies(images: Iterable[ImageFinding]) -> list[ImageFinding]:
    """Return one image for each picture. The order in which the images come does not matter."""
    kept: list[ImageFinding] = []
    for image in sorted(images, key=lambda each: (each.sketch or "", _field_of(each))):
        if not any(are_copies(image, other) for other in kept):
            kept.append(image)
    return kept


def _field_of(image: ImageFinding) -> str:
    return image.coverage.field if image.coverage else "unknown"


def are_copies(one: ImageFinding, other: ImageFinding) -> bool:
    """Return whether two images are one picture, even if it was resized or compressed again."""
    return are_same_picture(one.sketch, other.sketch)


def are_same_picture(sketch: str | None, other: str | None) -> bool:
    if not (sketch and other):
        return False
    return (int(sketch, 16) ^ int(other, 16)).bit_count() <= MOST_BITS_BETWEEN_COPIES
