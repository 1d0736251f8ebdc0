"""Import the eyes that a site knows to be treated, from a spreadsheet."""

import re
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path

from sqlalchemy import select

from laserscar_pacs.db import corrections, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind
from laserscar_pacs.db.tables import corrections as corrections_table
from laserscar_pacs.db.tables import treated_eyes
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections.correct import recompute
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import Likeness, id_key, likeness_to_listed
from laserscar_pacs.support.sheets import headings
from laserscar_pacs.support.sheets.dates import read_dates
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions
from laserscar_pacs.support.sheets.reader import Sheet, read_sheet
from laserscar_pacs.support.sheets.values import (
    YES_OR_NO,
    identifier_problem,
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


@dataclass(frozen=True)
class TreatedEye:
    patient_id: str
    issuer: str
    birth_date: str
    laterality: str
    treated_on: date | None


@dataclass(frozen=True)
class Imported:
    correction: int | None  # None when nothing was new
    eyes: int
    known_already: int
    listed: list[dict[str, object]] = field(default_factory=list, compare=False)  # as it was read
    near_misses: list[int] = field(default_factory=list, compare=False)  # the rows' numbers


def import_treated(
    node: Node,
    file: Path,
    actor: str,
    options: SheetOptions = DEFAULT_OPTIONS,
    *,
    dry_run: bool = False,
) -> Imported:
    """Import every row of a sheet, or none. Importing the same file again changes nothing."""
    sheet = read_sheet(file, FIELDS, ("patient", "eye"), options)
    _refuse_misleading_columns(sheet, options)
    with node.database.read() as tx:
        eyes = _read_eyes(sheet, options, tx.now.year)
        _find_other_issuers(tx, sheet, eyes, node.default_issuer)
        near = [
            row for row, each in eyes.items() if _nearly_matches(tx, each[0], node.default_issuer)
        ]
    sheet.refuse_problems()
    if not eyes:
        raise InputError(f"{file} lists no treated eyes")
    with node.database.write() as tx:
        corrections.lock(tx)
        standing = select(*(treated_eyes.c[name] for name in TreatedEye.__annotations__))
        standing = standing.join(corrections_table).where(corrections_table.c.undone_at.is_(None))
        listed = {eye for row in eyes.values() for eye in row}
        new = listed - {TreatedEye(*row) for row in tx.execute(standing)}
        number = (
            corrections.record(tx, CorrectionKind.IMPORT, actor) if new and not dry_run else None
        )
        if number:
            tx.insert_many(treated_eyes, [asdict(eye) | {"correction_id": number} for eye in new])
            recompute(node, tx, number)
    rows = [{"row": row, **asdict(eye)} for row, each in eyes.items() for eye in each]
    return Imported(number, len(new), len(listed) - len(new), rows, near)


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
        if lasered is None:
            advice = "write yes or no, or give --column laser= if every row was treated"
            sheet.problems.append((number, f"laser is {row['laser']!r}; {advice}"))
        elif not row["patient"] or "\0" in row["patient"] + row["issuer"]:
            sheet.problems.append((number, "it names no patient"))
        elif problem := identifier_problem(row["patient"], "ID"):
            sheet.problems.append((number, problem))
        elif lasered and not sides:
            sheet.problems.append((number, f"eye is {row['eye']!r}; write R, L or both"))
        elif lasered and sides:
            birth = f"{born[number]:%Y%m%d}" if number in born else ""
            who = row["patient"], row["issuer"], birth
            eyes[number] = [TreatedEye(*who, side, treated.get(number)) for side in sides]
    return eyes


def _find_other_issuers(
    tx: Transaction, sheet: Sheet, eyes: dict[int, list[TreatedEye]], default_issuer: str
) -> None:
    """Add a problem for each row whose ID the node knows only under another issuer.

    That is a fault of the whole column, which is quicker mended than confirmed row by row.
    """
    for number, (eye, *_) in eyes.items():
        known = [studies.load_header(v.header) for v in studies.of_patients(tx, [eye.patient_id])]
        issuers = {each.issuer or default_issuer for each in known}
        somebody_else = eye.issuer and eye.birth_date not in ("", *(k.birth_date for k in known))
        if known and (eye.issuer or default_issuer) not in issuers and not somebody_else:
            text = "the images of this ID give another issuer: put theirs in an issuer column"
            sheet.problems.append((number, text))


def _nearly_matches(tx: Transaction, eye: TreatedEye, default_issuer: str) -> bool:
    """Return whether the node has a patient who is perhaps, and only perhaps, this eye's."""
    listed = StudyHeader("", eye.patient_id, eye.issuer, birth_date=eye.birth_date)
    visits = studies.under_key(tx, id_key(eye.patient_id))
    return any(
        likeness_to_listed(studies.load_header(visit.header), listed, default_issuer)
        is Likeness.PERHAPS
        for visit in visits
    )
