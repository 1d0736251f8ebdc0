"""Read what the rules need to know of a patient beyond the study in hand."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, exists, select

from laserscar_pacs.db import corrections, reviews, standing, studies, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import photographs, triage_images
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.history import Treatment
from laserscar_pacs.rules.identity import (
    Likeness,
    Pair,
    id_key,
    likeness_to_listed,
    resembles_former_self,
    same_patient,
)
from laserscar_pacs.rules.triage import ImageVerdict, Refusal, Side
from laserscar_pacs.rules.visit import Visit

_study, _image = tables.studies.c, tables.standing_images.c
_SUSPECT = (_image.model_verdict == ImageVerdict.PRESENT) | (_image.refusal == Refusal.UNJUDGED)
# Any other visit tells the rules nothing.
_TELLING = (
    select(_study.id, _study.header, _study.state)
    .where(_study.patient_key.in_(bindparam("keys")) | _study.id.in_(bindparam("held")))
    .where(_study.id != bindparam("study_id"))
    .where(
        exists().where(_image.study_id == _study.id, _SUSPECT)
        | exists().where(tables.reviews.c.study_id == _study.id)
        | _study.id.in_(bindparam("also"))
    )
)
_HELD_PATIENTS = (
    select(tables.objects.c.study_id, tables.receipts.c.patient_id, tables.receipts.c.header)
    .join_from(tables.objects, tables.receipts)
    .where(tables.objects.c.study_id.in_(select(_study.id).where(_study.state == StudyState.HELD)))
)


@dataclass(frozen=True)
class Past:
    """The other visits and the treatments of all who may be a study's patient."""

    visits: Sequence[Visit] = ()
    treatments: Sequence[Treatment] = ()
    parted: Sequence[Pair] = ()
    former_selves: Sequence[StudyHeader] = ()


def read_past(
    node: Node, tx: Transaction, study: StudyRow, model_hash: str, also: Collection[int]
) -> Past:
    """Return a study's past. The visits whose ids are in `also` are judged anew by this model."""
    patient = studies.load_header(study.header)
    if not (key := node.patient_key(patient)):
        return Past()
    former = corrections.former_selves(tx, patient, node.default_issuer)
    keys = {key, *(id_key(each.patient_id) for each in former)}
    visits = _telling_visits(node, tx, keys, study.id, model_hash, also)
    imported = corrections.treated_nearly(tx, [patient.patient_id], node.default_issuer)
    everyone = [
        patient,
        *former,
        *(visit.header for visit in visits),
        *(each for each, _ in imported),
    ]
    parted = corrections.parted(tx, {each.patient_id for each in everyone})
    treatments = []
    for listed, row in imported:
        alike = likeness_to_listed(patient, listed, node.default_issuer, parted)
        if alike is not Likeness.OTHER or resembles_former_self(
            (patient, listed), former, node.default_issuer, parted
        ):
            side = Side(row.laterality)
            treatments.append(Treatment(side, row.treated_on, alike is Likeness.SAME))
    return Past(visits, treatments, parted, former)


def visits_of_patient(node: Node, tx: Transaction, study: StudyRow) -> list[StudyRow]:
    """Return the other studies of a study's own patient, oldest first."""
    patient = node.identity(studies.load_header(study.header))
    return [
        other
        for other in studies.sharing_history(tx, study)
        if other.id != study.id
        and same_patient(patient, studies.load_header(other.header), node.default_issuer)
    ]


def _telling_visits(
    node: Node,
    tx: Transaction,
    keys: set[str],
    study_id: int,
    model_hash: str,
    also: Collection[int],
) -> list[Visit]:
    # A held study's row names only the first of its patients.
    held = {
        held_id: header
        for held_id, patient_id, header in tx.tuples(_HELD_PATIENTS)
        if id_key(patient_id) in keys
    }
    which = {"keys": list(keys), "held": list(held), "study_id": study_id, "also": list(also)}
    telling = [
        (each, held.get(each, header), state)
        for each, header, state in tx.tuples(_TELLING, **which)
    ]
    others = {other_id for other_id, _, _ in telling}
    if not others:
        return []
    images, said = standing.photographs_by_study(tx, others), reviews.by_study(tx, others)
    for other_id in others.intersection(also):
        images[other_id] = photographs(triage_images(node, tx, other_id, model_hash))
    return [
        Visit(studies.load_header(header), images[each], said[each], state == StudyState.HELD)
        for each, header, state in telling
    ]
