"""Which eye an image shows, from all that its header says. A conflict means unknown."""

import re
from collections.abc import Collection, Iterable, Sequence

from laserscar_pacs.rules.triage import Side

NAMED_SIDES = (Side.RIGHT, Side.LEFT)
OTHER_SIDE = {Side.RIGHT: Side.LEFT, Side.LEFT: Side.RIGHT}

_WORDS = {
    Side.RIGHT: "R RE RT RIGHT OD",
    Side.LEFT: "L LE LT LEFT OS",
    Side.UNKNOWN: "B BOTH OU BILATERAL",
}
# SNOMED CT and SNOMED RT, for the side itself and for the eye of that side.
_CODES = {
    Side.RIGHT: "24028007 G-A100 18944008 T-AA010",
    Side.LEFT: "7771000 G-A101 8966001 T-AA020",
    Side.UNKNOWN: "51440002 G-A102 40638003 T-AA180",
}
_SIDE_OF = {name: side for side in Side for name in f"{_WORDS[side]} {_CODES[side]}".split()}
# The optic disc, a retake, red-free and red-green light, and one half of a stereo pair.
_NO_SIDE = re.compile(
    r"\b(OD.CENT|R.FREE|R.G\b|STEREO\W*(PAIR\W*)?(L|R|LEFT|RIGHT)\b"
    r"|RE[- ]?(TAKE|DO\b)|RE-(SHO|TEST|SC[AR]|CALL|TRY|CHECK|EXAM|IMAG|PHOT|CAPT|ACQ|GRAD|SEN))"
)


def stated_sides(values: Iterable[str]) -> list[Side]:
    """Return the sides that laterality values or codes name. `UNKNOWN` stands for both eyes."""
    words = (word for value in values for word in re.findall(r"[\w-]+", value.upper()))
    return [_SIDE_OF[word] for word in words if word in _SIDE_OF]


def described_side(text: str) -> Side | None:
    """Return the one eye that free text such as "Color OS" names; None for neither or both."""
    plain = _NO_SIDE.sub(" ", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).upper())
    words = re.findall(r"[^\W\d]+", re.sub(r"\bO\.([DSU])\b", r"O\1", plain))
    sides = set(stated_sides(word for word in words if word != "B"))
    return sides.pop() if len(sides) == 1 and Side.UNKNOWN not in sides else None


def choose_side(of_image: Sequence[Side], of_series: Sequence[Side], texts: Iterable[str]) -> Side:
    """Return an image's side.

    `of_image` is what the image and its frames state. `of_series` is what its series and then its
    anatomy do, which may well say both eyes. Free text can contradict a side, and never gives one.
    """
    stated = [*of_image, *of_series]
    if not stated or Side.UNKNOWN in of_image:
        return Side.UNKNOWN
    conflict = {*stated, *map(described_side, texts)} >= set(NAMED_SIDES)
    return Side.UNKNOWN if conflict else stated[0]


def flips_back(sent_before: Collection[Side], standing: Side, resent: Side) -> bool:
    """Return whether an image is resent with a side that was since corrected to the other.

    That may be a late retry or a correction undone, so nothing says which side is right.
    """
    return resent in sent_before and standing is OTHER_SIDE.get(resent)


def standing_side(sent: Side, *, disputed: bool, set_by_person: Side | None) -> Side:
    """Return the side that counts: a person's, or else the header's unless resends dispute it."""
    return set_by_person or (Side.UNKNOWN if disputed else sent)


def looks_like_other_eye(side: Side, from_pixels: Side | None) -> bool:
    """Return whether the pixels contradict a side. They never give one."""
    return from_pixels is not None and from_pixels is OTHER_SIDE.get(side)
