"""Study rows: locking, versions, and which are ready for triage."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any

from sqlalchemy import Boolean, Select, bindparam, case, exists, or_, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.columns import UtcDateTime
from laserscar_pacs.db.states import AT_REST, Origin, StudyState
from laserscar_pacs.db.tables import StudyRow, queue, studies
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import id_key

_BY_ID = select(studies).where(studies.c.id == bindparam("study_id"))
_ID_BY_UID = select(studies.c.id).where(studies.c.study_instance_uid == bindparam("uid"))
_UPDATE = studies.update().where(studies.c.id == bindparam("study_id"))
_ANY_IN_PROGRESS = select(studies.c.id).where(studies.c.state == StudyState.IN_PROGRESS).limit(1)
_SETTLED = or_(*(studies.c.state == state for state in AT_REST))
_MARK_CHANGED = studies.update().values(
    version=studies.c.version + 1,
    only_rescored=(_SETTLED | studies.c.only_rescored) & bindparam("by_rescoring", type_=Boolean),
    state=case((_SETTLED, StudyState.IN_PROGRESS.value), else_=studies.c.state),
    state_since=case((_SETTLED, bindparam("now", type_=UtcDateTime)), else_=studies.c.state_since),
)
# Wider than the rule for one patient, which is safe: an unchanged study is not reported.
_MARK_WITH_LATER = _MARK_CHANGED.where(
    (studies.c.id == bindparam("study_id"))
    | (studies.c.patient_id == bindparam("patient"))
    & (studies.c.study_date.is_(None) | (studies.c.study_date >= bindparam("day")))
)


def dump_header(header: StudyHeader) -> str:
    return json.dumps(vars(header), ensure_ascii=False)


def load_header(stored: str | None) -> StudyHeader:
    return StudyHeader(**json.loads(stored)) if stored else StudyHeader("")


def header_columns(header: StudyHeader, default_issuer: str) -> dict[str, Any]:
    day = date.fromisoformat(header.study_date) if header.study_date else None
    return {
        "header": dump_header(header),
        "patient_id": header.patient_id,
        "patient_key": id_key(header.patient_id) or None,
        "issuer": header.issuer or default_issuer,
        "accession_number": header.accession_number,
        "accession_key": header.accession_number.casefold(),
        "study_date": day,
        "study_time": header.study_time,
    } | ({"photographed_on": day} if day else {})


def get(tx: Transaction, study_id: int) -> StudyRow:
    return tx.one(StudyRow, _BY_ID, study_id=study_id)


def find(tx: Transaction, study_id: int) -> StudyRow | None:
    """A study's row, or None when its patient has been erased meanwhile."""
    return tx.row(StudyRow, _BY_ID, study_id=study_id)


def find_id(tx: Transaction, study_instance_uid: str) -> int | None:
    study_id: int | None = tx.scalar(_ID_BY_UID, uid=study_instance_uid)
    return study_id


def require_id(tx: Transaction, study_instance_uid: str) -> int:
    study_id = find_id(tx, study_instance_uid)
    if study_id is None:
        raise InputError(f"there is no study {study_instance_uid}")
    return study_id


def create(
    tx: Transaction,
    header: StudyHeader,
    default_issuer: str,
    origin: Origin,
    sends: bool,
    model_hash: str,
) -> int:
    """Add a study and return its id. Two listeners that do so at once get the same row."""
    tx.insert_if_new(
        studies,
        study_instance_uid=header.study_instance_uid,
        **{"photographed_on": tx.now.date()} | header_columns(header, default_issuer),
        origin=origin,
        sends=sends,
        awaits_review=False,
        only_rescored=False,
        model_hash=model_hash,
        version=0,
        state=StudyState.IN_PROGRESS,
        state_since=tx.now,
        first_received_at=tx.now,
        last_received_at=tx.now,
    )
    return require_id(tx, header.study_instance_uid)


def update(tx: Transaction, study_id: int, **values: object) -> None:
    tx.execute(_UPDATE, study_id=study_id, **values)


def lock(tx: Transaction, study_ids: Collection[int], patient_ids: Collection[str] = ()) -> None:
    """Lock these studies and their patients' others, in id order. Call it before other writes.

    `patient_ids` are patients that the studies may be about to move to.
    """
    if tx.is_postgresql and (patient_ids or not tx.locked_studies.issuperset(study_ids)):
        tx.locked_studies.update(study_ids)
        named = studies.c.id.in_(study_ids)
        patients = tx.execute(select(studies.c.patient_id).where(named)).scalars()
        tx.execute(
            select(studies.c.id)
            .where(named | studies.c.patient_id.in_({*patients, *patient_ids} - {""}))
            .order_by(studies.c.id)
            .with_for_update(key_share=True)
        )


def lock_patient_id(tx: Transaction, patient_id: str) -> None:
    """Keep a new study from slipping past a merge or an erasure. Call it before `lock`."""
    tx.lock_name(f"patient {patient_id}")


@contextmanager
def changing(tx: Transaction, study_id: int, *, by_rescoring: bool = False) -> Iterator[StudyRow]:
    """Lock a study for a change of its inputs, and have it triaged again. Yields its row.

    The end of the block raises its version and those of its patient's later studies, so that a
    report drafted before cannot commit. To change several studies, first `lock` them together.
    """
    lock(tx, [study_id])
    before = get(tx, study_id)
    yield before
    # If its patient or date has changed, it leaves one history and joins another.
    for patient, day in {(s.patient_id, s.study_date) for s in (before, get(tx, study_id))}:
        later = {"patient": patient or None, "day": day or date.min}
        tx.execute(
            _MARK_WITH_LATER, study_id=study_id, by_rescoring=by_rescoring, now=tx.now, **later
        )


def history_changed(tx: Transaction, patient_ids: Collection[str]) -> None:
    """Lock every study of these patients, and have it triaged again."""
    lock(tx, [], patient_ids)
    theirs = studies.c.patient_id.in_({*patient_ids} - {""})
    tx.execute(_MARK_CHANGED.where(theirs), by_rescoring=False, now=tx.now)


def of_patients(tx: Transaction, patient_ids: Collection[str]) -> list[StudyRow]:
    """The studies under these patient IDs, whatever the issuer and birth date, oldest first."""
    named = select(studies).where(studies.c.patient_id.in_({*patient_ids} - {""}))
    return tx.rows(
        StudyRow, named.order_by(studies.c.photographed_on, studies.c.study_time, studies.c.id)
    )


def ready_ids(tx: Transaction, quiet_seconds: float, limit: int) -> Sequence[int]:
    """Changed studies that have gone quiet and are wholly scored by their standing model."""
    if not tx.first(_ANY_IN_PROGRESS):  # all that an idle node asks
        return []
    # Fresh arrivals go before old studies that were changed in bulk.
    query = _ready(tx, quiet_seconds).order_by(studies.c.last_received_at.desc()).limit(limit)
    return tx.execute(query).scalars().all()


def is_ready(tx: Transaction, study: StudyRow, quiet_seconds: float) -> bool:
    """Whether a study is ready for triage, and still at the version that `study` shows."""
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
