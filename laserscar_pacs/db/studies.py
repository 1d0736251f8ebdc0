"""Study rows: locking, versions, and which are ready for triage."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import date, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Select, case, exists, literal, or_, select

from laserscar_pacs.db.database import Record, Transaction
from laserscar_pacs.db.states import Origin, StudyState
from laserscar_pacs.db.tables import UtcDateTime, queue, studies
from laserscar_pacs.errors import InputError
from laserscar_pacs.header import StudyHeader


def dump_header(header: StudyHeader) -> str:
    return json.dumps(asdict(header), ensure_ascii=False)


def load_header(stored: str) -> StudyHeader:
    return StudyHeader(**json.loads(stored))


def header_columns(header: StudyHeader, default_issuer: str) -> dict[str, Any]:
    return {
        "header": dump_header(header),
        "patient_id": header.patient_id,
        "issuer": header.issuer or default_issuer,
        "accession_number": header.accession_number,
        "study_date": date.fromisoformat(header.study_date) if header.study_date else None,
        "study_time": header.study_time,
    }


def get(tx: Transaction, study_id: int) -> Record:
    return tx.execute(select(studies).where(studies.c.id == study_id)).one()


def find_id(tx: Transaction, study_instance_uid: str) -> int | None:
    named = studies.c.study_instance_uid == study_instance_uid
    study_id: int | None = tx.scalar(select(studies.c.id).where(named))
    return study_id


def require_id(tx: Transaction, study_instance_uid: str) -> int:
    study_id = find_id(tx, study_instance_uid)
    if study_id is None:
        raise InputError(f"there is no study {study_instance_uid}")
    return study_id


def create(
    tx: Transaction, header: StudyHeader, default_issuer: str, origin: Origin, model_hash: str
) -> int:
    """Another listener may be creating it at the same moment; both get the same row."""
    tx.insert_if_new(
        studies,
        study_instance_uid=header.study_instance_uid,
        **header_columns(header, default_issuer),
        origin=origin,
        sends=origin is Origin.LIVE,
        model_hash=model_hash,
        version=0,
        state=StudyState.IN_PROGRESS,
        state_since=tx.now,
        first_received_at=tx.now,
        last_received_at=tx.now,
    )
    return require_id(tx, header.study_instance_uid)


def update(tx: Transaction, study_id: int, **values: object) -> None:
    tx.execute(studies.update().where(studies.c.id == study_id).values(**values))


def lock(tx: Transaction, study_ids: Collection[int], patient_ids: Collection[str] = ()) -> None:
    """Lock these studies and their patients' others, in id order. Call it before other writes.

    `patient_ids` are patients that the studies may be about to move to.
    """
    if tx.is_postgresql:
        named = studies.c.id.in_(study_ids)
        patients = tx.execute(select(studies.c.patient_id).where(named)).scalars()
        tx.execute(
            select(studies.c.id)
            .where(named | studies.c.patient_id.in_({*patients, *patient_ids} - {""}))
            .order_by(studies.c.id)
            .with_for_update(key_share=True)
        )


def raise_version(tx: Transaction, study_id: int) -> None:
    """Mark a change of this study's inputs, which are inputs of the patient's later studies too.

    Any report that is being built from the older version will fail to commit.
    """
    study = get(tx, study_id)
    affected: ColumnElement[bool] = studies.c.id == study_id
    if study.patient_id and study.study_date:
        # Wider than the rule for one patient, which is safe: an unchanged study is not reported.
        affected |= (studies.c.patient_id == study.patient_id) & (
            studies.c.study_date >= study.study_date
        )
    settled = studies.c.state.in_([StudyState.REPORTED, StudyState.NO_PHOTOGRAPHS])
    tx.execute(
        studies.update()
        .where(affected)
        .values(
            version=studies.c.version + 1,
            state=case((settled, StudyState.IN_PROGRESS.value), else_=studies.c.state),
            state_since=case((settled, literal(tx.now, UtcDateTime)), else_=studies.c.state_since),
        )
    )


def ready_ids(tx: Transaction, quiet_seconds: float, limit: int) -> Sequence[int]:
    """Changed studies that have gone quiet and are wholly scored by their standing model."""
    # Fresh arrivals go before old studies that were changed in bulk.
    query = _ready(tx, quiet_seconds).order_by(studies.c.last_received_at.desc()).limit(limit)
    return tx.execute(query).scalars().all()


def is_ready(tx: Transaction, study: Record, quiet_seconds: float) -> bool:
    """Whether it is ready, and still at the version that `study` shows."""
    unchanged = (studies.c.id == study.id, studies.c.version == study.version)
    return tx.first(_ready(tx, quiet_seconds).where(*unchanged)) is not None


def _ready(tx: Transaction, quiet_seconds: float) -> Select[Any]:
    unscored = exists().where(
        queue.c.study_id == studies.c.id, queue.c.model_hash == studies.c.model_hash
    )
    return select(studies.c.id).where(
        studies.c.state == StudyState.IN_PROGRESS,
        studies.c.last_received_at <= tx.now - timedelta(seconds=quiet_seconds),
        or_(studies.c.retry_at.is_(None), studies.c.retry_at <= tx.now),
        ~unscored,
    )
