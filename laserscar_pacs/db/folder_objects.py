"""The objects that came from files, and those among them that contradict each other."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Select, select

from laserscar_pacs.db.corrections import stands_on
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.folder_tables import FolderObjectRow, folder_objects
from laserscar_pacs.db.states import CorrectionKind, ReceiptState, StudyState
from laserscar_pacs.db.tables import objects, receipts, studies

_other, _other_object = folder_objects.alias("other"), objects.alias("other_object")
_other_receipt = receipts.alias("other_receipt")
# Each picture with its twins: the same pixels from the same folder, under another name.
_TWINS: Select[Any] = (
    select(_other_object.c.study_id)
    .select_from(objects)
    .join(folder_objects, folder_objects.c.object_id == objects.c.id)
    .join(_other, _other.c.picture_sha256 == folder_objects.c.picture_sha256)
    .join(_other_object, _other_object.c.id == _other.c.object_id)
    .where(_other.c.folder == folder_objects.c.folder, _other.c.object_id != objects.c.id)
)
# Twins are rivals while both stand, under two patients or as two eyes.
_RIVALS = (
    _TWINS.join(receipts, receipts.c.object_id == objects.c.id)
    .join(_other_receipt, _other_receipt.c.object_id == _other.c.object_id)
    .where(receipts.c.state == ReceiptState.CURRENT, _other_receipt.c.state == ReceiptState.CURRENT)
    .where(
        (receipts.c.patient_id != _other_receipt.c.patient_id)
        | (receipts.c.laterality != _other_receipt.c.laterality),
        ~stands_on(_other_object.c.study_id, CorrectionKind.WITHDRAW),
    )
)
_WITH_STUDY = _RIVALS.join(studies, studies.c.id == _other_object.c.study_id)


def add(tx: Transaction, row: FolderObjectRow) -> None:
    tx.insert_if_new(folder_objects, **asdict(row))


def of_study(tx: Transaction, study_id: int) -> dict[int, FolderObjectRow]:
    """Return a study's objects that came from files, by their ids."""
    query = select(folder_objects).join(objects).where(objects.c.study_id == study_id)
    return {row.object_id: row for row in tx.rows(FolderObjectRow, query)}


def from_path(tx: Transaction, path_key: str, state: ReceiptState) -> list[FolderObjectRow]:
    """Return the objects in this state that came from one path."""
    query = select(folder_objects).filter_by(path_key=path_key)
    query = query.join(receipts, receipts.c.object_id == folder_objects.c.object_id)
    return tx.rows(FolderObjectRow, query.where(receipts.c.state == state))


def recent_studies(
    tx: Transaction, folder: str, patient_ids: Collection[str], since: datetime
) -> list[int]:
    """Return these patients' studies that have had a file from this folder since that time."""
    query = (
        select(objects.c.study_id)
        .join(receipts, receipts.c.object_id == objects.c.id)
        .join(folder_objects, folder_objects.c.object_id == objects.c.id)
        .where(receipts.c.sent_patient_id.in_(patient_ids), objects.c.created_at >= since)
        .where(folder_objects.c.folder == folder)
    )
    return sorted(set(tx.scalars(query)))


def studies_with_twins(tx: Transaction, study_id: int) -> set[int]:
    """Return the studies with a twin of one of this study's pictures, itself perhaps among them."""
    return set(tx.scalars(_TWINS.where(objects.c.study_id == study_id)))


def studies_to_hold(tx: Transaction, study_id: int) -> set[int]:
    """Return a study and those with rivals of its pictures, if it has rivals."""
    rivals = _WITH_STUDY.where(objects.c.study_id == study_id)
    if not tx.any(rivals.limit(1)):
        return set()
    return {study_id, *tx.scalars(rivals.where(studies.c.state != StudyState.HELD))}


def conflict(tx: Transaction, study_id: int) -> str | None:
    """Return why a study must be held for a file that was renamed or copied, if it must."""
    two_patients = receipts.c.patient_id != _other_receipt.c.patient_id
    query = _WITH_STUDY.with_only_columns(studies.c.study_instance_uid, two_patients)
    for uid, differ in tx.tuples(query.where(objects.c.study_id == study_id).limit(1)):
        how = "under another patient" if differ else "with another side"
        return f"a file was renamed or copied: study {uid} has the same picture {how}"
    return None


def rivals(tx: Transaction, study_ids: Collection[int]) -> set[int]:
    """Return the ids of the objects that are rivals of these studies' pictures."""
    query = _RIVALS.with_only_columns(_other.c.object_id).where(objects.c.study_id.in_(study_ids))
    return set(tx.scalars(query))


def emptied(tx: Transaction, study_ids: Collection[int]) -> list[int]:
    """Return those of these studies that came from picture files, and have no object left."""
    with_objects = select(objects.c.study_id).where(objects.c.study_id.in_(study_ids))
    standing = with_objects.join(receipts).where(receipts.c.state == ReceiptState.CURRENT)
    named = with_objects.join(folder_objects).where(folder_objects.c.picture_sha256.is_not(None))
    return sorted(tx.scalars(named.except_(standing)))


def contradicted_by(tx: Transaction, kept_id: int) -> set[int]:
    """Return the objects that are wrong if this one is right.

    They are its rivals, and the rivals of each picture that moved between the same two studies in
    the same direction, as when a patient's folder is renamed.
    """
    study_id = tx.scalar(select(objects.c.study_id).where(objects.c.id == kept_id))
    query = _RIVALS.with_only_columns(objects.c.id, _other.c.object_id, _other_object.c.study_id)
    pairs = tx.tuples(query.where(objects.c.study_id == study_id))
    moves = {(other_study, own < other) for own, other, other_study in pairs if own == kept_id}
    return {
        other
        for own, other, other_study in pairs
        if own == kept_id or (other_study != study_id and (other_study, own < other) in moves)
    }
