"""Import the eyes that a site knows to be treated, from a spreadsheet."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from laserscar_pacs.db import corrections, patient_index
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind
from laserscar_pacs.db.tables import corrections as corrections_table
from laserscar_pacs.db.tables import treated_eyes
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections.correct import recompute
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.matching import Likeness, MatchReason
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.support.progress import step
from laserscar_pacs.support.sheets import headings
from laserscar_pacs.support.sheets.dates import read_dates
from laserscar_pacs.support.sheets.match_counts import MatchCounts
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions
from laserscar_pacs.support.sheets.reader import Sheet, describe_left_out, read_sheet
from laserscar_pacs.support.sheets.values import (
    NO_EYE,
    YES_OR_NO,
    patient_problem,
    read_sides,
)

FIELDS: dict[str, headings.Patterns] = {
    "patient": headings.PATIENT,
    "eye": headings.SIDE,
    "issuer": headings.ISSUER,
    "birth_date": headings.BIRTH_DATE,
    "treated_on": headings.TREATMENT_DATE,
    "laser": ("treated|lasered",),
}
PLANNED_YEARS = 1  # a treatment that is dated 15-Jun-27 may lie this far ahead
NOT_TREATED = "they name no treated eye"


class TreatedEye(NamedTuple):
    """An eye that a sheet lists as treated, by the columns of `treated_eyes`."""

    patient_id: str
    issuer: str
    birth_date: str
    laterality: str
    treated_on: date | None


@dataclass(frozen=True)
class ImportedRegister:
    """What an import of treated eyes did, or in a dry run would do."""

    correction: int | None  # None when the same eyes were imported before
    eyes: int
    known_already: int
    by_row: Mapping[int, Sequence[TreatedEye]]
    counts: MatchCounts


def import_treated(
    node: Node,
    file: Path,
    actor: str,
    options: SheetOptions = DEFAULT_OPTIONS,
    *,
    dry_run: bool = False,
) -> ImportedRegister:
    """Import every row of a sheet, or none. Importing the same file again changes nothing."""
    sheet = read_sheet(file, FIELDS, ("patient", "eye"), options)
    _refuse_misleading_columns(sheet, options)
    with node.database.read() as tx, step("Matching the rows to patients"):
        eyes = _read_eyes(sheet, options, tx.now.year)
        counts = _match_rows(node, tx, sheet, eyes)
    sheet.refuse_problems()
    if not eyes:
        raise InputError(f"{file} lists no treated eyes")
    if untreated := [row for row in sheet.rows if row not in eyes]:
        options.tell(*describe_left_out({NOT_TREATED: untreated}))
    listed = {eye for row in eyes.values() for eye in row}
    with node.database.write() as tx, step("Storing the treated eyes"):
        corrections.lock(tx)
        standing = _standing_imports(tx)
        new = listed.difference(*standing)
        # The known eyes too, so that they outlast the undoing of an earlier import.
        number = None if dry_run or listed in standing else add_treated(node, tx, listed, actor)
    return ImportedRegister(number, len(new), len(listed) - len(new), eyes, counts)


def not_yet_stored(tx: Transaction, eyes: set[TreatedEye]) -> set[TreatedEye]:
    """Return those of these eyes that no standing import has."""
    return eyes and eyes.difference(*_standing_imports(tx))


def _standing_imports(tx: Transaction) -> list[set[TreatedEye]]:
    """Return the eyes of each import that was not undone."""
    query = select(*treated_eyes.c[("correction_id", *TreatedEye._fields)]).join(corrections_table)
    found = defaultdict(set)
    for number, *eye in tx.tuples(query.where(corrections_table.c.undone_at.is_(None))):
        found[number].add(TreatedEye(*eye))
    return list(found.values())


def add_treated(
    node: Node, tx: Transaction, eyes: Collection[TreatedEye], actor: str
) -> int | None:
    """Store eyes as one correction, and return its number. The caller holds `corrections.lock`."""
    if not eyes:
        return None
    number = corrections.record(tx, CorrectionKind.IMPORT, actor)
    tx.insert_many(treated_eyes, [eye._asdict() | {"correction_id": number} for eye in eyes])
    recompute(node, tx, number)
    return number


def _refuse_misleading_columns(sheet: Sheet, options: SheetOptions) -> None:
    """Refuse a sheet whose unused columns suggest that not all of its eyes were treated."""
    for heading, cells in sheet.unused:
        if headings.simplify(heading) == "verdict":
            raise InputError(
                f"{sheet.path} has a verdict column, as the node's own results do. Imported eyes "
                "count as treated for good, so import treatment records; name a yes or no column "
                "'laser'"
            )
        if headings.fits(heading, headings.SIDE) and "eye" not in options.headings:
            used = (read_sides(row["eye"]) for row in sheet.rows.values())
            pairs = zip(used, map(read_sides, cells), strict=False)
            if any(other and other != sides for sides, other in pairs):
                raise InputError(
                    f"is the treated eye under {sheet.headings['eye']!r} or {heading!r}? "
                    "Choose with --column eye=HEADING"
                )
        says_no = any(YES_OR_NO.get(cell.casefold()) is False for cell in cells)
        about_treatment = re.search("laser|treat|prp", heading.casefold())
        if says_no and about_treatment and "laser" not in options.headings:
            raise InputError(
                f"if column {heading!r} says whether the eye was treated, call it 'laser' or give "
                "--column laser=HEADING; if every row was treated, give --column laser="
            )


def _read_eyes(sheet: Sheet, options: SheetOptions, year: int) -> dict[int, list[TreatedEye]]:
    """Return the treated eyes by row, and add the unreadable rows to the sheet's problems."""
    born = read_dates(sheet, "birth_date", options.date_order, year)
    treated = read_dates(sheet, "treated_on", options.date_order, year + PLANNED_YEARS, whole=False)
    eyes = {}
    says_whether = any(row["laser"] for row in sheet.rows.values())
    for number, row in sheet.rows.items():
        lasered = YES_OR_NO.get(row["laser"].casefold()) if says_whether else True
        sides = read_sides(row["eye"])
        if row["eye"].casefold() in NO_EYE:
            continue
        if lasered is None:
            advice = "write yes or no, or give --column laser= if every row was treated"
            sheet.problems.append((number, f"laser is {row['laser']!r}; {advice}"))
        elif not row["patient"]:
            sheet.problems.append((number, "it names no patient"))
        elif problem := patient_problem(row):
            sheet.problems.append((number, problem))
        elif lasered and not sides:
            sheet.problems.append((number, f"eye is {row['eye']!r}; write R, L or both"))
        elif lasered and sides:
            birth = born[number].isoformat().replace("-", "") if number in born else ""
            who = row["patient"], row["issuer"], birth
            eyes[number] = [TreatedEye(*who, side, treated.get(number)) for side in sides]
    return eyes


def _match_rows(
    node: Node, tx: Transaction, sheet: Sheet, eyes: Mapping[int, Sequence[TreatedEye]]
) -> MatchCounts:
    """Count the rows by how well they match a patient who has a study.

    If none matches exactly, a row whose ID the node knows under another issuer is a problem. That
    is a fault of the whole column, which is quicker to repair than to confirm row by row.
    """
    listed = [
        Patient.of(eye.patient_id, eye.issuer, born=eye.birth_date) for eye, *_ in eyes.values()
    ]
    likeness, other_issuer = {}, []
    for row, found in zip(eyes, patient_index.find_all(tx, node.matcher, listed), strict=True):
        matches = [each.match for each in found if each.study_id]
        if any(match.likeness is Likeness.SAME for match in matches):
            likeness[row] = Likeness.SAME
        else:
            likeness[row] = Likeness.PERHAPS if matches else Likeness.DIFFERENT
        if {match.reason for match in matches} == {MatchReason.ISSUER}:
            other_issuer.append(row)
    counts = MatchCounts.of(likeness)
    if not counts.matched:
        text = "the images of this ID give another issuer: put theirs in an issuer column"
        sheet.problems += [(row, text) for row in other_issuer]
    return counts
