"""Read the words and identifiers in a sheet's cells."""

import re
from collections.abc import Mapping
from functools import lru_cache

from laserscar_pacs.rules.triage import Side

LONGEST_IDENTIFIER = 256  # as in a header
YES_OR_NO = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "yes", "y", "true", "present"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "no", "n", "false", "absent"], False),
}
NO_EYE = ("no eye", "eye absent", "absent eye", "enucleated", "prosthesis", "prosthetic eye")
_SIDES = {
    **dict.fromkeys(["r", "rt", "right", "od", "re"], (Side.RIGHT,)),
    **dict.fromkeys(["l", "lt", "left", "os", "le"], (Side.LEFT,)),
    **dict.fromkeys(
        ["b", "both", "bilateral", "bilat", "bl", "ou", "be", "rl", "lr"], (Side.RIGHT, Side.LEFT)
    ),
}


@lru_cache(256)
def read_sides(cell: str) -> tuple[Side, ...]:
    """Return the eyes that a cell names, such as "Lt", "O.D." or "R+L"; none if it is unclear."""
    text = re.sub(r"\.|\beyes?\b|\band\b", "", cell.casefold().replace("b/l", "both"))
    words = re.findall(r"[^\s+&/\\,;()]+", text)
    if not all(word in _SIDES for word in words):
        return ()
    return tuple(side for side in Side if any(side in _SIDES[word] for word in words))


def read_side(cell: str) -> Side | None:
    """Return the one eye that a cell names, UNKNOWN if it says so, and otherwise None."""
    if cell.casefold() in ("u", "unknown"):
        return Side.UNKNOWN
    sides = read_sides(cell)
    return sides[0] if len(sides) == 1 else None


def identifier_problem(cell: str, noun: str) -> str | None:
    """Return the problem with an identifier such as 1.23E+11 or #N/A, if it has any."""
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d+", cell, re.IGNORECASE):
        return f"the {noun} was rounded: format its column as text"
    if re.fullmatch(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|#+)", cell):
        return f"the {noun} is {cell}, which is the error of a formula"
    if re.search(r"[\x00-\x1f]", cell):
        return f"the {noun} holds a line break, a tab, a NUL or another control character"
    if len(cell) > LONGEST_IDENTIFIER:
        return f"the {noun} is longer than {LONGEST_IDENTIFIER} characters"
    return None


def patient_problem(row: Mapping[str, str]) -> str | None:
    """Return the problem with a row's patient ID or issuer, if any."""
    return identifier_problem(row["patient"], "ID") or identifier_problem(row["issuer"], "issuer")


def with_leading_zeros(cell: str) -> list[str]:
    """Return what an identifier may have been before a spreadsheet took it for a number."""
    return [cell.zfill(width) for width in range(len(cell) + 1, 17)] if cell.isdecimal() else []
