"""Keep a sheet's grades, list what was kept, and take an import back."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from laserscar_pacs.db import audit, corrections, grades, studies, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import GradeImportRow, grade_imports
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.analysis.grades.matching import Matched, match_sheet
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions

COLUMNS = ("number", "imported_at", "actor", "eyes", "standing", "undone_at")


@dataclass(frozen=True)
class ImportedGrades:
    number: int | None  # None when nothing was stored
    new: int
    changed: int
    known_already: int
    matched: Matched


def import_grades(
    node: Node,
    file: Path,
    actor: str,
    options: SheetOptions = DEFAULT_OPTIONS,
    *,
    dry_run: bool = False,
) -> ImportedGrades:
    """Store the grades that match a study. Importing the same file again changes nothing."""
    with node.database.read() as tx:
        matched, before = match_sheet(node, tx, file, options), grades.standing(tx)
    if not (given := matched.grades):
        reasons = "; ".join(matched.left_out) or "it has no rows"
        raise InputError(f"no grade in {file} matches a study: {reasons}")
    new = len(given.keys() - before.keys())
    known = sum(before.get(eye) == grade for eye, grade in given.items())
    number = None
    if known < len(given) and not dry_run:
        with node.database.write() as tx:
            corrections.lock(tx)  # an erasure holds it, and may have come between
            kept = studies.by_id(tx, {study_id for study_id, _ in given})
            # The known ones too, so that they outlast the undoing of an earlier import.
            number = grades.add(tx, {e: g for e, g in given.items() if e[0] in kept}, actor)
            audit.record(tx, audit.Action.GRADES_IMPORTED, None, actor, number=number)
    return ImportedGrades(number, new, len(given) - new - known, known, matched)


def undo_import(node: Node, number: int, actor: str) -> None:
    """Take an import back. Each of its eyes then has the grade that it had before, if any."""
    with node.database.write() as tx:
        found = tx.row(GradeImportRow, select(grade_imports).filter_by(id=number))
        if not found:
            raise InputError(f"there is no import {number}: see `laserscar grades list`")
        if found.undone_at:
            raise InputError(f"import {number} has been undone already")
        tx.execute(grade_imports.update().filter_by(id=number).values(undone_at=tx.now))
        audit.record(tx, audit.Action.GRADES_UNDONE, None, actor, number=number)


def list_imports(tx: Transaction) -> list[dict[str, Any]]:
    """Return each import, with its number of eyes and of those whose grade still stands."""
    import_id = tables.grades.c.import_id
    tally = select(import_id, func.count()).group_by(import_id)
    eyes, standing = dict(tx.tuples(tally)), dict(tx.tuples(tally.where(tables.GRADE_STANDS)))
    return [
        asdict(row)
        | {"number": row.id, "eyes": eyes.get(row.id, 0), "standing": standing.get(row.id, 0)}
        for row in tx.rows(GradeImportRow, select(grade_imports).order_by(grade_imports.c.id))
    ]
