"""Read a table as people save it from a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import Side

DELIMITERS = ",;\t|"
END_MARK = "end of the sheet"  # an unclosed quote swallows it, as it does every later row
MAX_BYTES = 256 * 1024**2
CLEAR_DATES = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
RIVAL_DATES = frozenset({"%d %m %Y", "%m %d %Y"})

YES_OR_NO = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "yes", "y", "true", "present"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "no", "n", "false", "absent"], False),
}
SIDES = {
    **dict.fromkeys(["r", "right", "right eye", "od", "re"], Side.RIGHT),
    **dict.fromkeys(["l", "left", "left eye", "os", "le"], Side.LEFT),
}
SIDE_COLUMN = ("side", "laterality")
PATIENT_COLUMN = ("patient_id", "patientid")
ACCESSION_COLUMN = ("accession_number", "accessionnumber", "accession_no")


@dataclass
class Sheet:
    """Readers add what they cannot use to `problems`, so that all of it is told at once."""

    path: Path
    rows: dict[int, dict[str, str]]  # by the number that a spreadsheet shows
    problems: list[tuple[int, str]] = field(default_factory=list)

    def refuse_problems(self) -> None:
        listed = [f"row {row}: {text}" for row, text in sorted(self.problems, key=lambda p: p[0])]
        refuse(f"{self.path} cannot be used", listed)

    def dates(self, column: str) -> dict[int, date]:
        """03/04/2020 is read only if another row of the column shows which part is the day."""
        readings = {n: _readings(row[column]) for n, row in self.rows.items() if row[column]}
        certain = {pattern for each in readings.values() if len(each) == 1 for pattern in each}
        orders = certain & RIVAL_DATES
        found = {}
        for number, each in readings.items():
            days = set(each.values())
            if len(days) == 1:
                found[number] = days.pop()
            elif days and len(orders) == 1:
                found[number] = each[next(iter(orders))]
            else:
                cell, fault = self.rows[number][column], "is ambiguous" if each else "is no date"
                self.problems.append((number, f"{column} {cell!r} {fault}; write it as 2024-01-31"))
        return found


def refuse(summary: str, problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n  ".join([f"{summary}:", *problems]))


def read_sheet(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> Sheet:
    """`columns` gives each column's other names. One that the file lacks is empty in every row."""
    names = {other: name for name, others in columns.items() for other in others}

    def as_header(cells: Sequence[str]) -> list[str]:
        words = [re.sub(r"[\s_-]+", "_", cell.casefold()).strip(".:?") for cell in cells]
        return [word if names.get(word) in words else names.get(word, word) for word in words]

    text = f"{_read_text(path)}\n{END_MARK}"
    for delimiter in DELIMITERS:
        lines = _split(path, text, delimiter)
        start = next((n for n, cells in lines.items() if {*required} <= {*as_header(cells)}), None)
        if start:
            break
    else:
        wanted = " and ".join(map(repr, required))
        raise InputError(f"{path} has no header row with the columns {wanted}")
    if lines.pop(max(lines)) != [END_MARK]:
        raise InputError(f"{path} has a quotation mark that is never closed")
    header, sheet = as_header(lines[start]), Sheet(path, {})
    if repeated := [name for name in columns if header.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}")
    for number, cells in lines.items():
        if number <= start or as_header(cells) == header:
            continue
        if any(cells[len(header) :]):
            sheet.problems.append((number, "it has more cells than the header"))
        else:
            sheet.rows[number] = dict.fromkeys(columns, "") | dict(zip(header, cells, strict=False))
    return sheet


def spoilt_number(cell: str) -> bool:
    """Whether a spreadsheet has turned an identifier into a rounded number, such as 1.23E+11."""
    return bool(re.fullmatch(r"\d(?:[.,]\d+)?E\+\d+", cell, re.IGNORECASE))


def with_leading_zeros(cell: str) -> list[str]:
    """What an identifier may have been before a spreadsheet took it for a number."""
    return [cell.zfill(width) for width in range(len(cell) + 1, 17)] if cell.isdecimal() else []


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 1024**2} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error


def _split(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = {number: [cell.strip() for cell in row] for number, row in enumerate(reader, 1)}
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    return {number: cells for number, cells in rows.items() if any(cells)}


def _readings(cell: str) -> dict[str, date]:
    """Each date that the cell could mean, by the pattern that reads it. A year has four digits."""
    untimed = re.sub(r"[T ]\d{1,2}:\d\d.*", "", cell)
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", untimed)))
    found = {}
    for pattern in (*CLEAR_DATES, *RIVAL_DATES):
        try:
            day = datetime.strptime(f"{words} +0000", f"{pattern} %z").date()
        except ValueError:
            continue
        if day.year >= 1880 and (" " in words or len(words) == 8):
            found[pattern] = day
    return found
