"""Reports, and their objects: one for each SR class that was needed, and any evidence."""

import hashlib
from collections.abc import Collection
from typing import Any

from sqlalchemy import bindparam, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReceiptState, StudyState
from laserscar_pacs.db.tables import (
    KEPT_FILE,
    ObjectRow,
    ReportRow,
    StudyRow,
    objects,
    outbox,
    receipts,
    reports,
    studies,
)

EXPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2.1"
_STRUCTURED = objects.c.path.is_(None)
_LATEST = (
    select(reports)
    .filter_by(study_id=bindparam("study_id"))
    .order_by(reports.c.revision.desc())
    .limit(1)
)
_OURS = select(objects.c.id).where(
    objects.c.sop_instance_uid == bindparam("uid"), objects.c.report_id.is_not(None)
)


def latest(tx: Transaction, study_id: int) -> ReportRow | None:
    return tx.row(ReportRow, _LATEST, study_id=study_id)


def get(tx: Transaction, report_id: int) -> ReportRow:
    return tx.one(ReportRow, select(reports).where(reports.c.id == report_id))


def studies_holding(tx: Transaction, sop_instance_uids: Collection[str]) -> list[StudyRow]:
    """Return the settled studies in which these photographs now count."""
    holders = (
        select(objects.c.study_id)
        .join_from(objects, receipts)
        .where(objects.c.sop_instance_uid.in_(sop_instance_uids))
        .where(receipts.c.state == ReceiptState.CURRENT)
    )
    settled = studies.c.state.not_in([StudyState.HELD, StudyState.WITHDRAWN])
    return tx.rows(StudyRow, select(studies).where(studies.c.id.in_(holders), settled))


def cited_uids(tx: Transaction, report_id: int | None) -> list[str]:
    findings = tx.scalar(select(reports.c.findings).where(reports.c.id == report_id))
    return sorted({image["sop_instance_uid"] for image in findings["images"]}) if findings else []


def add_object(
    tx: Transaction,
    study_id: int,
    report_id: int,
    *,
    sop_class_uid: str,
    sop_instance_uid: str,
    series_instance_uid: str,
    content: bytes,
    path: str | None = None,
) -> int:
    """Record an object of a report. Its content goes in the row, unless it has a `path`."""
    object_id: int = tx.insert(
        objects,
        study_id=study_id,
        report_id=report_id,
        sop_class_uid=sop_class_uid,
        sop_instance_uid=sop_instance_uid,
        series_instance_uid=series_instance_uid,
        transfer_syntax_uid=EXPLICIT_LITTLE_ENDIAN,
        size=len(content),
        sha256=hashlib.sha256(content).hexdigest(),
        content=None if path else content,
        path=path,
        created_at=tx.now,
    )
    return object_id


def get_object(tx: Transaction, object_id: int) -> ObjectRow:
    return tx.one(ObjectRow, select(objects).where(objects.c.id == object_id))


def objects_of(tx: Transaction, report_id: int) -> list[ObjectRow]:
    """Return a report's structured reports: the original, then its copies in other classes."""
    query = select(objects).where(objects.c.report_id == report_id, _STRUCTURED)
    return tx.rows(ObjectRow, query.order_by(objects.c.id))


def evidence_of(tx: Transaction, report_id: int) -> list[ObjectRow]:
    query = select(objects).where(objects.c.report_id == report_id, KEPT_FILE)
    return tx.rows(ObjectRow, query.order_by(objects.c.id))


def is_ours(tx: Transaction, sop_instance_uid: str) -> bool:
    return tx.any(_OURS, uid=sop_instance_uid)


def predecessors(tx: Transaction, previous: ReportRow) -> list[ObjectRow]:
    """Return the reports that a revision replaces: the last, and each destination's last.

    They differ when a revision was superseded unsent, or went out in another SR class.
    """
    last_delivered = (
        select(func.max(outbox.c.id))
        .join(objects, objects.c.id == outbox.c.object_id)
        .where(outbox.c.study_id == previous.study_id, _STRUCTURED)
        .where(outbox.c.delivered_at.is_not(None))
        .group_by(outbox.c.destination)
        .correlate(None)
    )
    sent = select(outbox.c.object_id).where(
        outbox.c.id.in_(last_delivered) | (outbox.c.report_id == previous.id)
    )
    query = select(objects).where(objects.c.id.in_(sent), _STRUCTURED)
    named = tx.rows(ObjectRow, query.order_by(objects.c.report_id.desc(), objects.c.id))
    if not any(each.report_id == previous.id for each in named):
        named.insert(0, objects_of(tx, previous.id)[0])
    return named


def findings_of(tx: Transaction, study_id: int) -> list[dict[str, Any]]:
    """Return what each of a study's reports has said."""
    return tx.scalars(select(reports.c.findings).filter_by(study_id=study_id))
