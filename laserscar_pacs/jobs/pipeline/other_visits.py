"""Read what the rules need to know of a patient beyond the study in hand."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import bindparam, exists, select

from laserscar_pacs.db import corrections, patient_index, reviews, standing, studies, tables
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.grades import Grade
from laserscar_pacs.db.patient_index import Candidate
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import GRADE_STANDS, StudyRow, TreatedEyeRow
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import photographs, triage_images
from laserscar_pacs.rules.history import Treatment
from laserscar_pacs.rules.matching import Likeness
from laserscar_pacs.rules.triage import ImageVerdict, Refusal, Side
from laserscar_pacs.rules.visit import Visit

_study, _image, _grade = tables.studies.c, tables.standing_images.c, tables.grades.c
_SUSPECT = (_image.model_verdict == ImageVerdict.PRESENT) | (_image.refusal == Refusal.UNJUDGED)
_LASERED = GRADE_STANDS & (_grade.grade == Grade.PRESENT)
_LASERED_EYES = select(_grade.study_id, _grade.laterality, _grade.is_exact).where(
    _grade.study_id.in_(bindparam("ids")), _LASERED
)
# Any other visit tells the rules nothing.
_TELLING = select(_study.id, _study.header, _study.state, _study.first_received_at).where(
    _study.id.in_(bindparam("ids")),
    exists().where(_image.study_id == _study.id, _SUSPECT)
    | exists().where(tables.reviews.c.study_id == _study.id)
    | exists().where(_grade.study_id == _study.id, _grade.grade == Grade.PRESENT)
    | _study.id.in_(bindparam("also")),
)


@dataclass(frozen=True)
class Past:
    """The other visits and the treatments of all who may be a study's patient."""

    visits: Sequence[Visit] = ()
    treatments: Sequence[Treatment] = ()


def read_past(
    node: Node, tx: Transaction, study: StudyRow, model_hash: str, also: Collection[int]
) -> Past:
    """Return a study's past. The visits whose ids are in `also` are judged anew by this model."""
    return read_pasts(node, tx, [study], model_hash, also)[0]


def read_pasts(
    node: Node,
    tx: Transaction,
    among: Sequence[StudyRow],
    model_hash: str = "",
    also: Collection[int] = (),
) -> list[Past]:
    """Return `read_past` for each of these studies, with a few statements for thousands of them."""
    candidates = _candidates(node, tx, among)
    everybody = [each for found in candidates for each in found]
    eye_ids = filter(None, (each.treated_eye_id for each in everybody))
    treated = {eye.id: eye for eye in corrections.treated(tx, eye_ids)}
    visits: dict[int, Visit] = {}
    for ids in in_batches({each.study_id for each in everybody if each.study_id}):
        visits |= _telling_visits(node, tx, ids, model_hash, also)
    return [_past(found, visits, treated) for found in candidates]


def _past(
    found: Sequence[Candidate], visits: Mapping[int, Visit], treated: Mapping[int, TreatedEyeRow]
) -> Past:
    same = {each.treated_eye_id for each in found if each.match.likeness is Likeness.SAME}
    eye_ids = {each.treated_eye_id for each in found if each.treated_eye_id}
    return Past(
        [
            replace(visit, header=visit.header.with_patient(c.patient), likeness=c.match.likeness)
            for c in found
            if (visit := visits.get(c.study_id or 0))
        ],
        [
            Treatment(Side(eye.laterality), eye.treated_on, eye.id in same)
            for eye in filter(None, map(treated.get, sorted(eye_ids)))
        ],
    )


def visits_of_patient(node: Node, tx: Transaction, study: StudyRow) -> list[StudyRow]:
    """Return the other studies of a study's own patient, oldest first."""
    patient = studies.load_header(study.header).patient
    others = studies.oldest_first(tx, {each.study_id or 0 for each in _same(node, tx, study)})
    # A held study is in the index under each of its patients, and its row names one.
    return [
        other
        for other in others
        if other.state != StudyState.HELD
        or node.matcher.same_record(patient, studies.load_header(other.header).patient)
    ]


def imported_eyes(node: Node, tx: Transaction, study: StudyRow) -> list[TreatedEyeRow]:
    """Return the eyes of a study's own patient that standing imports list as treated."""
    ids = (each.treated_eye_id for each in _same(node, tx, study))
    return corrections.treated(tx, filter(None, ids))


def _same(node: Node, tx: Transaction, study: StudyRow) -> list[Candidate]:
    [found] = _candidates(node, tx, [study])
    return [each for each in found if each.match.likeness is Likeness.SAME]


def _candidates(node: Node, tx: Transaction, among: Sequence[StudyRow]) -> list[list[Candidate]]:
    patients = [studies.load_header(study.header).patient for study in among]
    return [
        [each for each in found if each.study_id != study.id]
        for study, found in zip(
            among, patient_index.find_all(tx, node.matcher, patients), strict=True
        )
    ]


def _telling_visits(
    node: Node, tx: Transaction, ids: list[int], model_hash: str, also: Collection[int]
) -> dict[int, Visit]:
    rows = tx.tuples(_TELLING, ids=ids, also=list(also))
    if not (telling := {study_id: rest for study_id, *rest in rows}):
        return {}
    images, said = standing.photographs_by_study(tx, telling), reviews.by_study(tx, telling)
    for other_id in telling.keys() & also:
        images[other_id] = photographs(triage_images(node, tx, other_id, model_hash))
    lasered: dict[int, dict[Side, bool]] = defaultdict(dict)
    for study_id, side, is_exact in tx.tuples(_LASERED_EYES, ids=list(telling)):
        lasered[study_id][Side(side)] = is_exact
    return {
        study_id: Visit(
            studies.load_header(header),
            images[study_id],
            said[study_id],
            is_held=state == StudyState.HELD,
            received_on=received_at.date(),
            graded_as_lasered=lasered[study_id],
        )
        for study_id, (header, state, received_at) in telling.items()
    }
