"""The programme's own grades as they stand, and the studies that a grade can be of."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select

from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import GRADE_STANDS, grade_imports, grades, standing_images, studies
from laserscar_pacs.rules.triage import Side


class Grade(StrEnum):
    """What the programme found of laser scars in an eye."""

    PRESENT = "present"
    ABSENT = "absent"
    UNGRADABLE = "ungradable"


class GradableStudy(NamedTuple):
    """A study with photographs, by the columns that a sheet of grades may know it by."""

    id: int
    patient_id: str
    accession_number: str
    study_date: date | None


Eyes = Collection[tuple[int, Side]]  # study id and side
Grades = Mapping[tuple[int, Side], Grade]

_GRADABLE = select(*(studies.c[name] for name in GradableStudy._fields)).where(
    studies.c.state.not_in([StudyState.NO_PHOTOGRAPHS, StudyState.WITHDRAWN])
)
_BY_ID = _GRADABLE.where(studies.c.id.in_(bindparam("values")))
_BY_ACCESSION = _GRADABLE.where(studies.c.accession_key.in_(bindparam("values")))


def standing(tx: Transaction, *which: ColumnElement[bool]) -> Grades:
    """Return each eye's grade. `which` may name the columns of its study."""
    query = select(grades.c.study_id, grades.c.laterality, grades.c.grade).join(studies)
    rows = tx.tuples(query.where(GRADE_STANDS, *which))
    sides, words = {each.value: each for each in Side}, {each.value: each for each in Grade}
    return {(study_id, sides[side]): words[grade] for study_id, side, grade in rows}


def standing_of(tx: Transaction, study_ids: Collection[int], *which: ColumnElement[bool]) -> Grades:
    """Return `standing` for these studies alone."""
    parts = (standing(tx, grades.c.study_id.in_(ids), *which) for ids in in_batches(study_ids))
    return {eye: grade for part in parts for eye, grade in part.items()}


def history(tx: Transaction) -> set[tuple[int, str, bool]]:
    """Return the grades that count for later visits, as study id, side and `is_exact`."""
    query = select(grades.c.study_id, grades.c.laterality, grades.c.is_exact)
    return set(tx.tuples(query.where(GRADE_STANDS, grades.c.grade == Grade.PRESENT)))


def count(tx: Transaction) -> int:
    """Return how many eyes are graded as lasered or not."""
    query = select(func.count()).where(GRADE_STANDS, grades.c.grade != Grade.UNGRADABLE)
    return int(tx.scalar(query))


def add(tx: Transaction, given: Grades, loose: Eyes, actor: str, correction: int | None) -> int:
    """Store grades as one import, and return its number."""
    number: int = tx.insert(grade_imports, actor=actor, imported_at=tx.now, correction=correction)
    rows = [
        {
            "study_id": study_id,
            "laterality": side,
            "import_id": number,
            "grade": grade,
            "is_exact": (study_id, side) not in loose,
        }
        for (study_id, side), grade in given.items()
    ]
    tx.insert_many(grades, rows)
    return number


def studies_by_id(tx: Transaction, study_ids: Collection[int]) -> dict[int, GradableStudy]:
    return {study.id: study for study in tx.rows_among(GradableStudy, _BY_ID, study_ids)}


def studies_by_accession(tx: Transaction, keys: Collection[str]) -> dict[str, list[GradableStudy]]:
    """Return the studies under each of these case-folded accession numbers that has any."""
    found = defaultdict(list)
    for study in tx.rows_among(GradableStudy, _BY_ACCESSION, keys):
        found[study.accession_number.casefold()].append(study)
    return dict(found)


def eyes_shown(tx: Transaction, study_ids: Collection[int]) -> set[tuple[int, Side]]:
    """Return the eyes of which these studies have an image."""
    query = select(standing_images.c.study_id, standing_images.c.laterality).distinct()
    return {
        (study_id, Side(side))
        for ids in in_batches(study_ids)
        for study_id, side in tx.tuples(query.where(standing_images.c.study_id.in_(ids)))
    }
