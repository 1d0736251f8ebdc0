"""Received objects: one receipt for each distinct data set."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, func, select

from laserscar_pacs.db import cameras, folder_objects
from laserscar_pacs.db.corrections import stands_on
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind, ReceiptState
from laserscar_pacs.db.stored_patients import dump_header, load_header
from laserscar_pacs.db.tables import (
    ObjectRow,
    ReceiptRow,
    StudyRow,
    corrections,
    objects,
    receipts,
    scores,
    studies,
)
from laserscar_pacs.rules.header import Header, StudyHeader

FIRST_PAGE = 3

_CURRENT = receipts.c.state == ReceiptState.CURRENT
_ALL = select(objects, receipts).join(receipts).order_by(objects.c.id)
_BY_ID, _BY_STUDY, _BY_UID = (
    _ALL.where(objects.c[name] == bindparam("key"))
    for name in ("id", "study_id", "sop_instance_uid")
)
# A rejection note may well name the wrong patient that it is there to take away.
_NOTES = select(corrections.c.sop_instance_uid).filter_by(
    study_id=bindparam("study_id"), kind=CorrectionKind.REJECT
)
_NEWEST_CORRECTION = func.max(case((receipts.c.corrects, objects.c.id), else_=0))
_NO_PHOTOGRAPH = func.min(case((receipts.c.skip_reason.is_(None), 0), else_=1))
_HEADERS = (
    select(receipts.c.header)
    .join(objects)
    .where(objects.c.study_id == bindparam("study_id"), _CURRENT)
    .where(objects.c.sop_instance_uid.not_in(_NOTES))
    .group_by(receipts.c.header)
    .order_by(_NEWEST_CORRECTION.desc(), _NO_PHOTOGRAPH, func.min(objects.c.id))
)


def patient_columns(header: StudyHeader, default_issuer: str) -> dict[str, Any]:
    return {
        "header": dump_header(header),
        "patient_id": header.patient_id,
        "issuer": header.issuer or default_issuer,
    }


def header_columns(header: Header, default_issuer: str) -> dict[str, Any]:
    return patient_columns(header.study, default_issuer) | {
        "sent_patient_id": header.study.patient_id,
        "laterality": header.side,
        "skip_reason": header.skip_reason,
        "may_be_document": header.may_be_document,
        "camera_maker": header.camera.maker,
        "camera_model": header.camera.model,
        "camera_serial_number": header.camera.serial_number,
        "station": header.camera.station,
    }


def provenance_columns(header: Header) -> dict[str, Any]:
    """Return who took a photograph and where. A resend that changes only these corrects nothing."""
    return {"photographer": header.photographer or None, "institution": header.institution or None}


def find(tx: Transaction, *conditions: ColumnElement[bool]) -> list[ReceiptRow]:
    """Return the matching receipts with their objects, oldest first."""
    return tx.rows(ReceiptRow, _ALL.where(*conditions))


def get(tx: Transaction, object_id: int) -> ReceiptRow:
    return tx.one(ReceiptRow, _BY_ID, key=object_id)


def of_study(tx: Transaction, study_id: int) -> list[ReceiptRow]:
    return tx.rows(ReceiptRow, _BY_STUDY, key=study_id)


def with_uid(tx: Transaction, sop_instance_uid: str) -> list[ReceiptRow]:
    return tx.rows(ReceiptRow, _BY_UID, key=sop_instance_uid)


def current_with_same_uid(tx: Transaction, receipt: ReceiptRow) -> list[ReceiptRow]:
    """Return other current receipts with its SOP Instance UID, in any study."""
    same_uid = with_uid(tx, receipt.sop_instance_uid)
    return [
        each for each in same_uid if each.state == ReceiptState.CURRENT and each.id != receipt.id
    ]


def studies_sharing_uids(tx: Transaction, study_id: int) -> set[int]:
    """Return other studies that hold one of this study's SOP Instance UIDs or picture files."""
    other = objects.alias("other")
    query = select(other.c.study_id).join(
        objects, objects.c.sop_instance_uid == other.c.sop_instance_uid
    )
    sharing = set(tx.scalars(query.where(objects.c.study_id == study_id)))
    return (sharing | folder_objects.studies_with_twins(tx, study_id)) - {study_id}


def studies_naming(tx: Transaction, patient_ids: Collection[str]) -> set[int]:
    """Return the studies with an object that came under one of these IDs, or has been given one."""
    named = receipts.c.patient_id.in_(patient_ids) | receipts.c.sent_patient_id.in_(patient_ids)
    return set(tx.scalars(select(objects.c.study_id).join(receipts).where(named)))


def update(tx: Transaction, object_id: int, **values: object) -> None:
    cameras.hold_names(tx)
    tx.execute(receipts.update().where(receipts.c.object_id == object_id).values(**values))


def study_headers(tx: Transaction, study_id: int) -> list[StudyHeader]:
    """Return a study's distinct headers: the newest correction first, then photographs by age."""
    return [load_header(stored) for stored in tx.scalars(_HEADERS, study_id=study_id)]


def find_uid_clash(tx: Transaction, study_id: int) -> ObjectRow | None:
    """Return another current object that claims one of this study's SOP Instance UIDs."""
    other, other_receipt = objects.alias("other"), receipts.alias("other_receipt")
    withdrawn = stands_on(other.c.study_id, CorrectionKind.WITHDRAW)
    return tx.row(
        ObjectRow,
        select(other)
        .select_from(objects)
        .join(receipts, receipts.c.object_id == objects.c.id)
        .join(other, other.c.sop_instance_uid == objects.c.sop_instance_uid)
        .join(other_receipt, other_receipt.c.object_id == other.c.id)
        .where(objects.c.study_id == study_id, other.c.id != objects.c.id)
        .where(_CURRENT, other_receipt.c.state == ReceiptState.CURRENT, ~withdrawn)
        .limit(1),
    )


def studies_with_same_photograph(
    tx: Transaction, study: StudyRow, *which: ColumnElement[bool]
) -> Iterator[StudyRow]:
    """Yield the other studies with its accession number and one of its photographs, newest first.

    Scored photographs match even if one was losslessly recompressed. Withdrawn studies never do.
    """
    others = select(studies).where(
        studies.c.accession_number == study.accession_number, studies.c.id != study.id, *which
    )
    if not (study.accession_number and tx.any(others.limit(1))):
        return
    photographs = (
        select(receipts.c.pixels_sha256, scores.c.crop_fingerprint)
        .select_from(objects.join(receipts).outerjoin(scores, scores.c.object_id == objects.c.id))
        .where(_CURRENT, receipts.c.skip_reason.is_(None))
    )
    own = tx.tuples(photographs.where(objects.c.study_id == study.id))
    pixels, crops = {digest for digest, _ in own}, {crop for _, crop in own if crop}
    same = receipts.c.pixels_sha256.in_(pixels) | scores.c.crop_fingerprint.in_(crops)
    shares = photographs.where(objects.c.study_id == studies.c.id, same).exists()
    withdrawn = stands_on(studies.c.id, CorrectionKind.WITHDRAW)
    query = others.where(shares, ~withdrawn).order_by(studies.c.id.desc())
    # The first page is short, because most callers need only one.
    page = tx.rows(StudyRow, query.limit(FIRST_PAGE))
    yield from page
    if len(page) == FIRST_PAGE:
        yield from tx.rows(StudyRow, query.where(studies.c.id < page[-1].id))
