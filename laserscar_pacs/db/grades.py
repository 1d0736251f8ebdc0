"""The programme's own grades, as they stand."""

from collections.abc import Mapping
from enum import StrEnum

from sqlalchemy import ColumnElement, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import GRADE_STANDS, GradeRow, grade_imports, grades, studies
from laserscar_pacs.rules.triage import Side


class Grade(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    UNGRADABLE = "ungradable"


Grades = Mapping[tuple[int, Side], Grade]  # by study id and side


def standing(tx: Transaction, *which: ColumnElement[bool]) -> Grades:
    """Return each eye's grade. `which` may name the columns of its study."""
    rows = tx.rows(GradeRow, select(grades).join(studies).where(GRADE_STANDS, *which))
    return {(row.study_id, Side(row.laterality)): Grade(row.grade) for row in rows}


def count(tx: Transaction) -> int:
    """Return how many eyes are graded as lasered or not."""
    query = select(func.count()).where(GRADE_STANDS, grades.c.grade != Grade.UNGRADABLE)
    return int(tx.scalar(query))


def add(tx: Transaction, given: Grades, actor: str) -> int:
    """Store grades as one import, and return its number."""
    number: int = tx.insert(grade_imports, actor=actor, imported_at=tx.now)
    rows = [
        {"study_id": study_id, "laterality": side, "import_id": number, "grade": grade}
        for (study_id, side), grade in given.items()
    ]
    tx.insert_many(grades, rows)
    return number
