"""Corrections that were made in the PACS, repeated here. Each is audited and can be undone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlalchemy import func, select

from laserscar_pacs.db import (
    corrections,
    merges,
    patient_index,
    patient_pairs,
    receipts,
    studies,
)
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind, ReceiptState, StudyState
from laserscar_pacs.db.tables import CorrectionRow, TreatedEyeRow, treated_eyes
from laserscar_pacs.db.tables import corrections as corrections_table
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.dicom.reading.values import clean_identifier, clean_name
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections import resolutions
from laserscar_pacs.jobs.corrections.patients import (
    PatientReference,
    known_patient,
    refuse_if_merged_away,
    require_patient,
)
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline import rejection
from laserscar_pacs.jobs.pipeline.filing import file_studies
from laserscar_pacs.jobs.pipeline.refiling import refile
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.rules.triage import Side

COLUMNS = (
    "number",
    "kind",
    "made_at",
    "actor",
    "undone_at",
    "source_id",
    "target_id",
    "laterality",
    "eyes",
    "study_instance_uid",
    "sop_instance_uid",
)


def merge(
    node: Node, source: PatientReference, target: PatientReference, name: str, actor: str
) -> int:
    """Give all that is known of `source`, and all that still arrives for them, to `target`."""
    with node.database.write() as tx:
        corrections.lock(tx, {source.patient_id, target.patient_id})
        _refuse_placeholder(node, source)
        old, new = require_patient(node, tx, source), _target(node, tx, target, name)
        refuse_if_merged_away(node, tx, old)
        if not node.matcher.conflict(old, new):
            raise InputError("those two are the same patient already")
        return make(node, tx, CorrectionKind.MERGE, actor, **merges.between(old, new))


def move(
    node: Node, study_instance_uid: str, target: PatientReference, name: str, actor: str
) -> int:
    with node.database.write() as tx:
        corrections.lock(tx, {target.patient_id})
        study = studies.get(tx, studies.require_id(tx, study_instance_uid))
        if study.state == StudyState.HELD:
            raise InputError(f"the study is held: see `laserscar resolve {study_instance_uid}`")
        old = studies.load_header(study.header).patient
        new = _target(node, tx, target, name)
        if not node.matcher.conflict(old, new):
            raise InputError("the study is that patient's already")
        sent = next((each.patient for each in receipts.study_headers(tx, study.id)), old)
        return make(
            node, tx, CorrectionKind.MOVE, actor, study_id=study.id, **merges.between(sent, new)
        )


def withdraw(node: Node, study_instance_uid: str, actor: str) -> int:
    with node.database.write() as tx:
        corrections.lock(tx)
        study_id = studies.require_id(tx, study_instance_uid)
        if corrections.is_withdrawn(tx, study_id):
            raise InputError("the study is withdrawn already")
        return make(node, tx, CorrectionKind.WITHDRAW, actor, study_id=study_id)


def set_side(node: Node, sop_instance_uid: str, side: Side, actor: str) -> int:
    with node.database.write() as tx:
        corrections.lock(tx)
        found = receipts.with_uid(tx, sop_instance_uid)
        study_ids = {each.study_id for each in found if each.state == ReceiptState.CURRENT}
        if not study_ids:
            raise InputError(f"there is no image {sop_instance_uid}")
        if len(study_ids) > 1:
            raise InputError(f"image {sop_instance_uid} is in two studies: see `laserscar status`")
        about = {"sop_instance_uid": sop_instance_uid, "laterality": side}
        return make(node, tx, CorrectionKind.SET_SIDE, actor, study_id=study_ids.pop(), **about)


def undo(node: Node, number: int, actor: str) -> None:
    with node.database.write() as tx:
        corrections.lock(tx)
        named = corrections_table.c.id == number
        if not (found := corrections.standing(tx, named)):
            raise InputError(f"there is no correction {number} that still stands")
        take_back(node, tx, found[0], actor)


def take_back(node: Node, tx: Transaction, made: CorrectionRow, actor: str) -> None:
    corrections.undo(tx, made, actor)
    for withdrawal in resolutions.restore(node, tx, made):
        take_back(node, tx, withdrawal, actor)
    recompute(node, tx, made.id)


def list_corrections(tx: Transaction) -> Iterator[dict[str, Any]]:
    own = corrections_table.c
    eyes = select(func.nullif(func.count(), 0)).where(treated_eyes.c.correction_id == own.id)
    query = select(
        corrections_table,
        own.id.label("number"),
        studies_table.c.study_instance_uid,
        eyes.scalar_subquery().label("eyes"),
    )
    return map(dict, tx.execute(query.outerjoin(studies_table).order_by(own.id)).mappings())


def make(node: Node, tx: Transaction, kind: CorrectionKind, actor: str, **about: Any) -> int:
    """Record a correction, apply it, and return its number."""
    number = corrections.record(tx, kind, actor, **about)
    recompute(node, tx, number)
    return number


def recompute(node: Node, tx: Transaction, number: int) -> None:
    """Bring up to date all that a correction, made or undone, can have touched."""
    made = tx.one(CorrectionRow, select(corrections_table).where(corrections_table.c.id == number))
    if made.kind == CorrectionKind.IMPORT:
        _recompute_import(node, tx, made)
        return
    if made.kind == CorrectionKind.REJECT:
        file_studies(node, tx, *rejection.recompute(node, tx, number))
        return
    refile(node, tx, made)


def _recompute_import(node: Node, tx: Transaction, made: CorrectionRow) -> None:
    eyes = tx.rows(TreatedEyeRow, select(treated_eyes).filter_by(correction_id=made.id))
    eye_ids = [eye.id for eye in eyes]
    if not made.undone_at:
        patient_index.index_eyes(tx, node.matcher, eyes)
    related = patient_index.related_studies(tx, eye_ids=eye_ids)
    if made.undone_at:
        patient_index.drop_eyes(tx, eye_ids)
    studies.history_changed(tx, related)
    patient_pairs.refresh(tx, node.matcher, related)


def _refuse_placeholder(node: Node, patient: PatientReference) -> None:
    if patient.patient_id.strip() and node.matcher.names_nobody(patient.patient_id):
        raise InputError(
            "that ID is one of triage.placeholder_ids, which name nobody: "
            "give each study to its patient with `laserscar studies move`"
        )


def _target(node: Node, tx: Transaction, target: PatientReference, name: str) -> Patient:
    """Return the patient that a merge or a move leads to.

    A patient who is new to the node must be named, so that a mistyped ID is noticed.
    """
    _refuse_placeholder(node, target)
    patient = known_patient(node, tx, target)
    if not (patient or name):
        raise InputError("the node does not know the patient that you give: add --name if so")
    patient = patient or target.patient
    if clean_identifier(patient.patient_id, b"") != patient.patient_id:
        raise InputError("a patient ID has no control characters, and no space at either end")
    refuse_if_merged_away(node, tx, patient)
    return replace(patient, name=clean_name(name) or patient.name)
