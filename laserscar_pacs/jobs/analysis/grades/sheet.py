"""Read a sheet of grades, with a row for each eye, or for each visit."""

import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from laserscar_pacs.db.grades import Grade
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.sheets import headings
from laserscar_pacs.support.sheets.dates import read_dates
from laserscar_pacs.support.sheets.options import SheetOptions
from laserscar_pacs.support.sheets.reader import Sheet, read_any_layout
from laserscar_pacs.support.sheets.values import YES_OR_NO, identifier_problem, read_side

# A retinopathy grade comes last, since beside a column on laser its lack of a P means nothing.
_ABOUT_LASER = (
    "photocoagulation|treated|lasered",
    "laserscars?|pgrade|lasertreat(ed|ment)|(previous|prior|past)laser",
    "finalgrade",
    "grade",
)


def _for_one_eye(eye: str) -> headings.Patterns:
    """Return the headings of one eye's column: about laser, then about a grade, then bare."""
    kinds = ("(laser|p)", *_ABOUT_LASER)
    either_way = [f"{eye}({what})|(?!grader$)({what}){eye}" for what in kinds]
    return (*either_way, eye, f"(final)?grade{eye}")  # "Grade R" reads the same as "Grader"


FIELDS: dict[str, headings.Patterns] = {
    "accession": headings.ACCESSION,
    "patient": headings.PATIENT,
    "issuer": headings.ISSUER,
    "date": headings.VISIT_DATE,
    "eye": headings.SIDE,
    "laser": _ABOUT_LASER,
    "right": _for_one_eye("((r|rt|right)(eye)?|re|od)"),
    "left": _for_one_eye("((l|lt|left)(eye)?|le|os)"),
}
WAYS = ("eye", "laser"), ("right", "left")
LAYOUTS = [(*visit, *way) for visit in (["accession"], ["patient", "date"]) for way in WAYS]
UNGRADABLE = ("u", "ungradable", "ungradeable", "unassessable")
NOT_GRADED = ("", "n/a", "na", "-")
NHS_GRADE = re.compile(r"(?:r[0-3][as]?\W*m[01]\W*)?p([01]?)|r[0-3][as]?\W*m[01]")


@dataclass(frozen=True)
class VisitReference:
    """How a row names its visit: by accession number, or else by patient and day."""

    accession: str
    patient_id: str
    issuer: str
    day: date | None


@dataclass(frozen=True)
class ListedGrade:
    row: int
    visit: VisitReference
    side: Side
    grade: Grade | None


def read_grades(file: Path, options: SheetOptions, year: int) -> list[ListedGrade]:
    """Return each eye that a sheet lists, once. Raises InputError with every bad row."""
    sheet = _read_one_layout(file, options)
    _refuse_grades_without_laser(sheet, options)
    days = _read_days(sheet, options, year)
    listed: dict[tuple[VisitReference, Side], ListedGrade] = {}
    for number, row in sheet.rows.items():
        visit = VisitReference(row["accession"], row["patient"], row["issuer"], days.get(number))
        try:
            _check_visit(row)
            eyes = [ListedGrade(number, visit, *each) for each in _read_eyes(sheet, row)]
        except ValueError as problem:
            sheet.problems.append((number, str(problem)))
            continue
        for eye in eyes if visit.accession or visit.day else ():
            first = listed.setdefault((visit, eye.side), eye)
            if not first.grade:
                listed[visit, eye.side] = eye
            elif eye.grade not in (None, first.grade):
                sheet.problems.append((number, f"row {first.row} grades the same eye otherwise"))
    sheet.refuse_problems()
    return list(listed.values())


def _read_one_layout(file: Path, options: SheetOptions) -> Sheet:
    """Read a sheet by eye or by visit, and leave the other way's columns unused."""
    told: list[str] = []
    sheet = read_any_layout(file, FIELDS, LAYOUTS, replace(options, tell=told.append))
    whole = [way for way in WAYS if sheet.headings.keys() >= set(way)]
    chosen = [way for way in whole if any(map(options.headings.get, way))] or whole
    if len(chosen) > 1:
        eye, right = sheet.headings["eye"], sheet.headings["right"]
        raise InputError(
            f"{file} has a column {eye!r} and also one for each eye, such as {right!r}. Leave one "
            "way out, with --column eye= or with --column right="
        )
    other = {name: "" for way in WAYS if way not in chosen for name in way}
    if other.keys() & sheet.headings.keys():
        return read_any_layout(
            file, FIELDS, LAYOUTS, replace(options, headings={**options.headings, **other})
        )
    for line in told:
        options.tell(line)
    return sheet


def _refuse_grades_without_laser(sheet: Sheet, options: SheetOptions) -> None:
    """Refuse retinopathy grades that never have a P, where another column may be about laser."""
    field, *_ = fields = [name for name in ("laser", "right", "left") if name in sheet.headings]
    cells = (row[name].casefold() for row in sheet.rows.values() for name in fields)
    says_p = {"p" in cell for cell in cells if NHS_GRADE.fullmatch(cell)}
    for heading, _ in sheet.unused if says_p == {False} and field not in options.headings else ():
        if re.search("laser|photocoag|prp|treat", heading.casefold()):
            raise InputError(
                f"no grade under {sheet.headings[field]!r} has a P. Does that column say which "
                f"eyes were lasered, or {heading!r}? Choose with --column {field}=HEADING"
            )


def _read_days(sheet: Sheet, options: SheetOptions, year: int) -> dict[int, date]:
    """Return the dates by row. Only a row without an accession number needs a good one."""
    dated = Sheet(sheet.path, sheet.headings, sheet.rows)
    days = read_dates(dated, "date", options.date_order, year)
    sheet.problems += [each for each in dated.problems if not sheet.rows[each[0]]["accession"]]
    return days


def _check_visit(row: dict[str, str]) -> None:
    key, noun = ("accession", "accession number") if row["accession"] else ("patient", "ID")
    if not (row["accession"] or (row["patient"] and row["date"])):
        raise ValueError("it has no accession number, nor a patient and a date")
    if "\0" in row["accession"] + row["patient"] + row["issuer"]:
        raise ValueError("it holds a NUL character")
    if problem := identifier_problem(row[key], noun):
        raise ValueError(problem)


def _read_eyes(sheet: Sheet, row: dict[str, str]) -> list[tuple[Side, Grade | None]]:
    if not {"eye", "laser"} <= sheet.headings.keys():
        return [(Side.RIGHT, _read_grade(row, "right")), (Side.LEFT, _read_grade(row, "left"))]
    side = read_side(row["eye"])
    if not side or side is Side.UNKNOWN:
        raise ValueError(f"eye is {row['eye']!r}; write R or L")
    return [(side, _read_grade(row, "laser"))]


def _read_grade(row: dict[str, str], field: str) -> Grade | None:
    word = row[field].casefold()
    if word in NOT_GRADED:
        return None
    if word in UNGRADABLE:
        return Grade.UNGRADABLE
    nhs = NHS_GRADE.fullmatch(word)
    # The NHS form writes P or P1 for scars, and P0 or nothing for none.
    lasered = nhs[1] in ("", "1") if nhs else YES_OR_NO.get(word)
    if lasered is None:
        advice = "write yes or no, P1 or P0, or U for ungradable"
        raise ValueError(f"{field} is {row[field]!r}; {advice}")
    return Grade.PRESENT if lasered else Grade.ABSENT
