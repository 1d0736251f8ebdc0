"""Read a photograph's patient, side and date from its path, by a pattern. Nothing is guessed."""

import re
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import PurePath

from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.dates import DateOrder, possible_dates

SIDE_WORDS = {
    Side.RIGHT: "r re rt od right rechts rechtes rechter droit droite derecho destro direito",
    Side.LEFT: "l le lt os og left links linkes linker gauche izquierdo sinistro esquerdo",
    Side.UNKNOWN: "u unknown",
}
_SIDES = {word: side for side, words in SIDE_WORDS.items() for word in words.split()}
# All but ASCII, spaces, dashes and brackets is a letter: an accent may be a character of its own,
# or a byte in an unknown encoding.
_LETTER = r"[^\x00-@\[-`{-\xa0\u2000-\u2015\u3000-\u3011\uff08\uff09]"
_WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)*")
_TEXT = "[^/]{1,64}"
_DATE = r"\d{8}|\d{1,4}[-._ /](?:\d\d?|[a-z]{3,9})[-._ /]\d{1,4}|\d\d?[a-z]{3}\d{4}"
FIELDS = {
    **dict.fromkeys(["patient", "accession", "family", "given"], _TEXT),
    **dict.fromkeys(["date", "birth_date"], _DATE),
    "side": "|".join([r"o\.?[dsg]\.?", *_SIDES]),
}
# A file with one of these is a picture even if it is damaged, or if nothing here can decode it.
PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        "jpg jpeg jpe jfif jif mpo png tif tiff bmp dib gif webp avif pcx tga psd ppm pgm pnm",
        "jp2 j2k j2c jpc jpf jpx jph jls jxl jxr wdp heic heif hif exr",
        "raw dng cr2 cr3 crw nef nrw arw sr2 orf raf rw2 pef srw",
    )
    for suffix in suffixes.split()
)
MOST_FREE_PARTS = 5  # each multiplies the ways in which a name can be tried
MOST_NAMES_TRIED, MOST_WORDS_IN_ID = 8, 5  # in a path that does not fit its pattern
AMBIGUOUS = "its name fits the pattern in more than one way"
_PART = re.compile(r"(\{\w*\}|\*)")


def check_pattern(pattern: str) -> str:
    """Return a pattern such as "{patient}/{date}_{side}*", without any file suffix."""
    pattern = pattern.replace("\\", "/").strip("/")
    if PurePath(pattern).suffix.lower() in (*PICTURE_SUFFIXES, ".*"):
        pattern = pattern.rpartition(".")[0]
    named = re.findall(r"\{(\w*)\}", pattern)
    if unknown := sorted(set(named) - set(FIELDS)):
        raise ValueError(f"{{{unknown[0]}}} is not one of the fields: {', '.join(FIELDS)}")
    if len(named) > len(set(named)) or not {"patient", "date"} <= set(named):
        raise ValueError("a pattern needs {patient} and {date}, and cannot have a field twice")
    if pattern.count("*") + sum(FIELDS[name] == _TEXT for name in named) > MOST_FREE_PARTS:
        raise ValueError(
            f"a pattern can have at most {MOST_FREE_PARTS} stars and fields of free text"
        )
    return pattern


def read_path(pattern: str, path: PurePath) -> dict[str, str]:
    """Return the fields in a path below its folder. Raises InputError, which quotes none of it."""
    # At any other depth, some folder's name would be taken for the patient.
    text = path.as_posix() if "/" in pattern else path.name
    texts = {text.removesuffix(path.suffix)}
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        texts.add(text)  # what follows the last dot may be part of the name, as in 1.2.2026_OS
    readings = [fields for each in texts for fields in _readings(pattern, each)]
    if not readings:
        raise InputError("its name does not fit the pattern")
    if any(fields != readings[0] for fields in readings):
        raise InputError(AMBIGUOUS)
    return readings[0]


def read_path_loosely(pattern: str, path: PurePath) -> dict[str, str]:
    """Return the visit that a path suggests, whatever it says of the side or after the date.

    This may raise doubt about a visit, and must never file a picture. Raises InputError.
    """
    with suppress(InputError):
        return read_path(pattern, path)
    loose = re.sub(r"\{date\}[^{/]*$", "{date}*", pattern.replace("{side}", "*"))
    text = (path.as_posix() if "/" in pattern else path.name).removesuffix(path.suffix)
    if not (found := _compiled(re.sub(r"\*+", "*", loose), lazy=True).fullmatch(text)):
        raise InputError("its name does not fit the pattern")
    return found.groupdict()


def possible_ids(path: PurePath) -> frozenset[str]:
    """Return each run of whole words in a path, since any of them may be a patient's ID.

    This may raise doubt about a visit, and must never file a picture.
    """
    found = set()
    for name in path.parts[-MOST_NAMES_TRIED:]:
        words = list(re.finditer(r"[^\W_]+", name))
        for place, first in enumerate(words):
            found |= {name[first.start() : last.end()] for last in words[place:][:MOST_WORDS_IN_ID]}
    return frozenset(each for each in found if each.isprintable())


def _readings(pattern: str, text: str) -> list[dict[str, str]]:
    """Return the fields with the longest and with the shortest free text, if the text fits."""
    longest, shortest = (_compiled(pattern, lazy).fullmatch(text) for lazy in (False, True))
    if not (longest and shortest):
        return []
    fields, rest = longest.groupdict(), text
    for start, end in map(longest.span, fields):
        rest = rest[:start] + " " * (end - start) + rest[end:]
    sides = {side_in(fields), *(_SIDES.get(word.lower()) for word in _WORD.findall(rest))}
    if sides >= {Side.RIGHT, Side.LEFT}:
        raise InputError(AMBIGUOUS)
    return [fields, shortest.groupdict()]


def side_in(fields: dict[str, str]) -> Side:
    return _SIDES.get(fields.get("side", "").lower().replace(".", ""), Side.UNKNOWN)


def date_in(fields: dict[str, str], name: str, order: DateOrder | None, today: date) -> str:
    """Return a field's date as YYYYMMDD, or nothing if the pattern has no such field."""
    if name not in fields:
        return ""
    text = fields[name]
    days = possible_dates(text, order, today.year)
    days = {day for day in days if (day - today).days <= 1}  # a camera may be a time zone ahead
    if len(days) != 1 or not (order or re.search(r"\d{4}", text)):  # 26-03-01 has three readings
        fault = "is ambiguous: set date_order" if days else "is not a date, or lies in the future"
        raise InputError(f"the {name.replace('_', ' ')} in its name {fault}")
    return f"{days.pop():%Y%m%d}"


@cache
def _compiled(pattern: str, lazy: bool) -> re.Pattern[str]:
    def translate(part: str) -> str:
        if part == "*":
            return "[^/]{0,64}" + "?" * lazy
        if not _PART.fullmatch(part):
            return re.escape(part)
        name = part[1:-1]
        field = f"(?P<{name}>{FIELDS[name]}{'?' * (lazy and FIELDS[name] == _TEXT)})"
        if name == "side":  # a whole word, and not the start of "l'oeil"
            return f"(?<!{_LETTER})(?<!{_LETTER}'){field}(?!'?{_LETTER})"
        time = r"(?:\d{6})?" * (name == "date")  # as in 20260301101500
        return rf"(?<!\d){field}{time}(?!\d)" if FIELDS[name] == _DATE else field

    return re.compile("".join(map(translate, _PART.split(pattern))), re.IGNORECASE | re.ASCII)
