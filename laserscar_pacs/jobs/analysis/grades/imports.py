"""Keep a sheet's grades, list what was kept, and take an import back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from laserscar_pacs.db import audit, corrections, grades, studies, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search import worklist
from laserscar_pacs.db.tables import GradeImportRow, grade_imports
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.analysis.grades.matching import Matched, match_sheet
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.corrections.import_treated import TreatedEye, add_treated, not_yet_stored
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.progress import step
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions

COLUMNS = ("number", "imported_at", "actor", "eyes", "standing", "undone_at")


@dataclass(frozen=True)
class ImportedGrades:
    """What an import of grades did, or in a dry run would do."""

    number: int | None  # None when nothing was stored
    new: int
    changed: int
    known_already: int
    treated: int  # the lasered eyes that are kept as treated, since they fit no single study
    matched: Matched


def import_grades(
    node: Node,
    file: Path,
    actor: str,
    options: SheetOptions = DEFAULT_OPTIONS,
    *,
    dry_run: bool = False,
) -> ImportedGrades:
    """Store the grades that match a study. Importing the same file again changes nothing.

    A lasered eye that fits no single study is kept as a register's eye is, so that it still counts
    for the patient's later visits.
    """
    with node.database.read() as tx, step("Matching the rows to studies"):
        matched = match_sheet(node, tx, file, options)
        given = matched.grades
        graded = {study_id for study_id, _ in given}
        before = grades.standing_of(tx, graded)
        treated = {
            TreatedEye(eye.visit.patient_id, eye.visit.issuer, "", eye.side, eye.visit.day)
            for eye in matched.without_study
        }
        if not given and (matched.counts.matches_nobody or not treated):
            reasons = "; ".join(matched.left_out) or "it has no rows"
            raise InputError(f"no grade in {file} matches a study: {reasons}. {matched.counts}")
        new = len(given.keys() - before.keys())
        known = {eye for eye, grade in given.items() if before.get(eye) == grade}
        were_loose = grades.standing_of(tx, graded, ~tables.grades.c.is_exact).keys()
        loose = matched.loose - (known - were_loose)
        is_firmer = (known & were_loose) - loose
        has_news = len(known) < len(given) or is_firmer or not_yet_stored(tx, treated)
    number = None
    if has_news and not dry_run:
        with step("Storing the grades"), _changing_grades(node) as tx:
            kept = grades.studies_by_id(tx, graded)
            # The known ones too, so that they outlast the undoing of an earlier import.
            stored = {eye: grade for eye, grade in given.items() if eye[0] in kept}
            correction = add_treated(node, tx, treated, actor)
            number = grades.add(tx, stored, loose, actor, correction)
            audit.record(tx, audit.Action.GRADES_IMPORTED, None, actor, number=number)
    changed = len(given) - new - len(known)
    return ImportedGrades(number, new, changed, len(known), len(treated), matched)


def undo_import(node: Node, number: int, actor: str) -> None:
    """Take an import back. Each of its eyes then has the grade that it had before, if any."""
    with _changing_grades(node) as tx:
        found = tx.row(GradeImportRow, select(grade_imports).filter_by(id=number))
        if not found:
            raise InputError(f"there is no import {number}: see `laserscar grades list`")
        if found.undone_at:
            raise InputError(f"import {number} has been undone already")
        tx.execute(grade_imports.update().filter_by(id=number).values(undone_at=tx.now))
        for correction in corrections.standing(tx, tables.corrections.c.id == found.correction):
            correct.take_back(node, tx, correction, actor)
        audit.record(tx, audit.Action.GRADES_UNDONE, None, actor, number=number)


@contextmanager
def _changing_grades(node: Node) -> Iterator[Transaction]:
    """Open a transaction, and at its end have the visits triaged again whose history it changed."""
    with node.database.write() as tx:
        corrections.lock(tx)  # an erasure holds it, and may have come between
        before, waited = grades.history(tx), worklist.waiting_ids(tx)
        yield tx
        in_history = {study_id for study_id, *_ in before ^ grades.history(tx)}
        on_worklist = waited ^ worklist.waiting_ids(tx)
        studies.lock(tx, in_history | on_worklist)
        studies.triage_later_visits(tx, in_history)
        for study_id in on_worklist:
            studies.update(tx, study_id, change_number=None)  # the web API offers it again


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
