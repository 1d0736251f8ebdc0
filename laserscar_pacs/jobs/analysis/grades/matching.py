"""Find the study that each listed grade is of. Where several fit, none is guessed."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, select

from laserscar_pacs.db import corrections
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.grades import Grades
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.studies import load_header
from laserscar_pacs.db.tables import StudyRow, standing_images, studies
from laserscar_pacs.jobs.analysis.grades.sheet import ListedGrade, VisitReference, read_grades
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.identity import id_key, several_patients
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.sheets.options import SheetOptions
from laserscar_pacs.support.sheets.values import with_leading_zeros

NO_GRADE = "the programme gave no grade"
ANOTHER_PATIENT = "that accession number is another patient's"

_PHOTOGRAPHIC = studies.c.state.not_in([StudyState.NO_PHOTOGRAPHS, StudyState.WITHDRAWN])


@dataclass(frozen=True)
class Matched:
    by_eye: dict[tuple[int, Side], tuple[ListedGrade, StudyRow]]
    left_out: dict[str, list[int]]  # the rows, by the reason

    @property
    def grades(self) -> Grades:
        return {eye: listed.grade for eye, (listed, _) in self.by_eye.items() if listed.grade}


def match_sheet(node: Node, tx: Transaction, file: Path, options: SheetOptions) -> Matched:
    """Read a sheet of grades, and join it to the node's studies."""
    claims: dict[tuple[int, Side], list[tuple[ListedGrade, StudyRow]]] = defaultdict(list)
    left_out = defaultdict(set)
    rows = [
        (listed, _find_study(node, tx, listed) if listed.grade else NO_GRADE)
        for listed in read_grades(file, options, tx.now.year)
    ]
    pairs = [(listed.visit, found) for listed, found in rows if not isinstance(found, str)]
    # A column that fits no study at all may be of another numbering, or the day of something else.
    ids_count = any(_names_its_patient(tx, visit, study) for visit, study in pairs)
    days_count = any(visit.day and visit.day == study.study_date for visit, study in pairs)
    for listed, found in rows:
        visit = listed.visit
        if isinstance(found, str):
            left_out[found].add(listed.row)
        elif ids_count and visit.patient_id and not _names_its_patient(tx, visit, found):
            left_out[ANOTHER_PATIENT].add(listed.row)
        elif days_count and visit.day and found.study_date and visit.day < found.study_date:
            left_out["that accession number is of a later day"].add(listed.row)
        else:
            claims[found.id, listed.side].append((listed, found))
    by_eye = {}
    for eye, rivals in claims.items():
        if len({listed.grade for listed, _ in rivals}) == 1:
            by_eye[eye] = rivals[0]
        else:
            left_out["these rows grade one eye differently"] |= {each.row for each, _ in rivals}
    return Matched(by_eye, {reason: sorted(rows) for reason, rows in left_out.items()})


def _find_study(node: Node, tx: Transaction, listed: ListedGrade) -> StudyRow | str:
    """Return the study that a grade is of, or the reason why there is none."""
    visit = listed.visit
    if visit.accession:
        what, found = "that accession number", _by_accession(tx, visit.accession)
        if found and (theirs := {study.id for study in _by_patient(tx, visit)}):
            found = [study for study in found if study.id in theirs]
            if not found:
                return ANOTHER_PATIENT
    else:
        what = "that patient and date"
        found = [study for study in _by_patient(tx, visit) if study.study_date == visit.day]
    if not several_patients([load_header(study.header) for study in found], node.default_issuer):
        # Some cameras make a study for each eye.
        found = [study for study in found if _shows(tx, study, listed.side)] or found
    if len(found) != 1:
        return f"{'several studies have' if found else 'no study has'} {what}"
    return found[0]


def _names_its_patient(tx: Transaction, visit: VisitReference, study: StudyRow) -> bool:
    listed = id_key(visit.patient_id)
    return listed == study.patient_key or any(
        listed == id_key(former) != "" for former in corrections.former_ids(tx, study.patient_id)
    )


def _by_accession(tx: Transaction, accession: str) -> list[StudyRow]:
    spellings = [accession.casefold(), *with_leading_zeros(accession)]
    near = _studies(tx, studies.c.accession_key.in_(spellings))
    return [study for study in near if study.accession_number == accession] or near


def _by_patient(tx: Transaction, visit: VisitReference) -> list[StudyRow]:
    if not visit.patient_id:
        return []
    near = _studies(tx, studies.c.patient_key == id_key(visit.patient_id))
    if not near and not visit.accession:
        near = _studies(tx, studies.c.patient_id.in_(corrections.heirs(tx, [visit.patient_id])))
    near = [study for study in near if visit.issuer in ("", study.issuer)]
    return [study for study in near if study.patient_id == visit.patient_id] or near


def _studies(tx: Transaction, which: ColumnElement[bool]) -> list[StudyRow]:
    return tx.rows(StudyRow, select(studies).where(which, _PHOTOGRAPHIC))


def _shows(tx: Transaction, study: StudyRow, side: Side) -> bool:
    return tx.any(select(standing_images).filter_by(study_id=study.id, laterality=side))
