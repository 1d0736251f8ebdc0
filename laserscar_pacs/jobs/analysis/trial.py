"""The silent trial: the programme's own grades against what the model said by itself."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import (
    EyeRow,
    StudyRow,
    receipts,
    standing_eyes,
    standing_images,
    studies,
)
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Side, choose_pathway
from laserscar_pacs.support.accuracy import Accuracy, Case, Rate, measure_accuracy, rate
from laserscar_pacs.support.sheets.headings import ACCESSION, SIDE, Patterns
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions
from laserscar_pacs.support.sheets.reader import read_sheet
from laserscar_pacs.support.sheets.values import (
    YES_OR_NO,
    identifier_problem,
    read_side,
    with_leading_zeros,
)

FIELDS: dict[str, Patterns] = {
    "accession": ACCESSION,
    "eye": SIDE,
    "laser": ("grade|photocoagulation|treated|lasered", "laserscars?|(final|p)grade"),
}
NOT_GRADED = ("", "u", "ungradable", "unassessable", "n/a")
NHS_GRADE = re.compile(r"(?:r[0-3][as]?\W*m[01]\W*)?p([01]?)|r[0-3][as]?\W*m[01]")


@dataclass(frozen=True)
class Grade:
    row: int
    accession: str
    side: Side
    lasered: bool | None


@dataclass(frozen=True)
class Disagreement:
    accession: str
    side: Side
    programme: str
    node: str
    camera: str
    study_instance_uid: str


@dataclass(frozen=True)
class Group:
    camera: str | None  # None for all together
    eyes: int
    accuracy: Accuracy
    workload: dict[str, Rate]  # the share of studies that each pathway would get


@dataclass(frozen=True)
class Trial:
    overall: Group
    by_camera: list[Group]
    disagreements: list[Disagreement]
    left_out: dict[str, list[int]]  # the rows, by the reason
    models: dict[str, int]  # eyes, by the model that judged them


@dataclass(frozen=True)
class _Match:
    grade: Grade
    study: StudyRow
    camera: str
    verdict: EyeVerdict
    pathway: Pathway


def run_trial(tx: Transaction, file: Path, options: SheetOptions = DEFAULT_OPTIONS) -> Trial:
    matches, left_out = [], defaultdict(list)
    for grade in read_grades(file, options):
        match = _match(tx, grade)
        if isinstance(match, str):
            left_out[match].append(grade.row)
        else:
            matches.append(match)
    if not matches:
        raise InputError(f"no grade in {file} matches a result: {'; '.join(left_out) or 'no rows'}")
    cameras = sorted({match.camera for match in matches})
    return Trial(
        _group(None, matches),
        [_group(name, [m for m in matches if m.camera == name]) for name in cameras],
        _disagreements(matches),
        dict(left_out),
        dict(Counter(match.study.model_hash for match in matches)),
    )


def read_grades(file: Path, options: SheetOptions) -> list[Grade]:
    sheet = read_sheet(file, FIELDS, tuple(FIELDS), options)
    grades: dict[tuple[str, Side], Grade] = {}
    for number, row in sheet.rows.items():
        word, side = row["laser"].casefold(), read_side(row["eye"])
        nhs = NHS_GRADE.fullmatch(word)
        # The NHS form writes P or P1 for scars, and P0 or nothing for none.
        lasered = nhs[1] in ("", "1") if nhs else YES_OR_NO.get(word)
        if not row["accession"] or "\0" in row["accession"]:
            problem = "it has no accession number"
        elif spoilt := identifier_problem(row["accession"], "accession number"):
            problem = spoilt
        elif not side or side is Side.UNKNOWN:
            problem = f"eye is {row['eye']!r}; write R or L"
        elif lasered is None and word not in NOT_GRADED:
            problem = f"laser is {row['laser']!r}; write yes or no, P1 or P0, or U for ungradable"
        else:
            grade = Grade(number, row["accession"], side, lasered)
            first = grades.setdefault((grade.accession, side), grade)
            if first.lasered == lasered:
                continue
            problem = f"row {first.row} grades the same eye otherwise"
        sheet.problems.append((number, problem))
    sheet.refuse_problems()
    return list(grades.values())


def _match(tx: Transaction, grade: Grade) -> _Match | str:
    """Find the study that a grade is of, or return the reason why there is none."""
    if grade.lasered is None:
        return "the programme gave no grade"
    photographic = studies.c.state.not_in([StudyState.NO_PHOTOGRAPHS, StudyState.WITHDRAWN])
    spellings = [grade.accession, *with_leading_zeros(grade.accession)]
    near = tx.rows(
        StudyRow, select(studies).where(studies.c.accession_number.in_(spellings), photographic)
    )
    found = [study for study in near if study.accession_number == grade.accession] or near
    if len(found) != 1:
        return f"{'several studies have' if found else 'no study has'} that accession number"
    study = found[0]
    own = select(standing_eyes).where(standing_eyes.c.study_id == study.id)
    eyes = {eye.laterality: EyeVerdict(eye.model_verdict) for eye in tx.rows(EyeRow, own)}
    if grade.side not in eyes:
        return "the node has no result for that eye"
    image = standing_images.c
    cameras = tx.execute(
        select(receipts.c.camera)
        .join(standing_images, image.object_id == receipts.c.object_id)
        .where(image.study_id == study.id, image.laterality == grade.side)
        .where(image.model_verdict.is_not(None))
    ).scalars()
    camera = " + ".join(sorted(set(cameras)))
    return _Match(grade, study, camera, eyes[grade.side], choose_pathway(eyes.values()))


def _disagreements(matches: list[_Match]) -> list[Disagreement]:
    """List where model and grade differ, first the scars that the node would have passed."""
    found = []
    for match in sorted(matches, key=lambda m: (not m.grade.lasered, m.verdict, m.camera)):
        graded = "present" if match.grade.lasered else "absent"
        if match.verdict != graded:
            found.append(
                Disagreement(
                    accession=match.study.accession_number,
                    side=match.grade.side,
                    programme=graded,
                    node=match.verdict,
                    camera=match.camera,
                    study_instance_uid=match.study.study_instance_uid,
                )
            )
    return found


def _group(camera: str | None, matches: list[_Match]) -> Group:
    def patient(match: _Match) -> object:
        study = match.study
        return (study.patient_id, study.issuer) if study.patient_id else study.id

    cases = [Case(patient(m), bool(m.grade.lasered), m.verdict) for m in matches]
    one_each = {match.study.id: match for match in matches}.values()
    workload = {
        pathway.value: rate([(patient(m), m.pathway is pathway) for m in one_each])
        for pathway in Pathway
    }
    return Group(camera, len(matches), measure_accuracy(cases), workload)
