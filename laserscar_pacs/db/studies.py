"""Study rows: locking, versions, and which are ready for triage."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any

from sqlalchemy import Boolean, Select, bindparam, case, exists, func, or_, select

from laserscar_pacs.db import patient_index
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.schema.columns import UtcDateTime
from laserscar_pacs.db.states import AT_REST, Origin, StudyState
from laserscar_pacs.db.stored_patients import dump_header as dump_header
from laserscar_pacs.db.stored_patients import load_header as load_header
from laserscar_pacs.db.tables import StudyRow, queue, studies
from laserscar_pacs.db.work import leases
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import id_key
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.rules.study_day import age_on, believable_day

OLDEST_FIRST = (studies.c.photographed_on, studies.c.study_time, studies.c.id)

_BY_ID = select(studies).where(studies.c.id == bindparam("study_id"))
_ID_BY_UID = select(studies.c.id).where(studies.c.study_instance_uid == bindparam("uid"))
_BY_UID = select(studies).where(studies.c.study_instance_uid == bindparam("uid"))
_STANDING_ON = select(studies.c.id).where(
    studies.c.id.in_(bindparam("ids")), studies.c.model_hash == bindparam("model")
)
_UPDATE = studies.update().where(studies.c.id == bindparam("study_id"))
_ANY_IN_PROGRESS = select(studies.c.id).where(studies.c.state == StudyState.IN_PROGRESS).limit(1)
_SETTLED = or_(*(studies.c.state == state for state in AT_REST))
_MARK_CHANGED = studies.update().values(
    version=studies.c.version + 1,
    only_rescored=(_SETTLED | studies.c.only_rescored) & bindparam("by_rescoring", type_=Boolean),
    state=case((_SETTLED, StudyState.IN_PROGRESS.value), else_=studies.c.state),
    state_since=case((_SETTLED, bindparam("now", type_=UtcDateTime)), else_=studies.c.state_since),
)
_MARK = _MARK_CHANGED.where(studies.c.id.in_(bindparam("ids")))


def header_columns(
    header: StudyHeader, default_issuer: str, patient_key: str | None, received_on: date
) -> dict[str, Any]:
    day = date.fromisoformat(header.study_date) if header.study_date else None
    photographed_on = believable_day(header, received_on) or received_on
    return {
        "header": dump_header(header),
        "patient_id": header.patient_id,
        "patient_key": patient_key,
        "issuer": header.issuer or default_issuer,
        "accession_number": header.accession_number,
        "accession_key": header.accession_number.casefold(),
        "study_date": day,
        "study_time": header.study_time,
        "photographed_on": photographed_on,
    } | demographic_columns(header, received_on)


def demographic_columns(header: StudyHeader, received_on: date) -> dict[str, Any]:
    """Return the age and the sex. A study without a believable date has no age."""
    day = believable_day(header, received_on)
    return {"age": age_on(day, header) if day else None, "sex": header.sex or None}


def get(tx: Transaction, study_id: int) -> StudyRow:
    return tx.one(StudyRow, _BY_ID, study_id=study_id)


def find(tx: Transaction, study_id: int) -> StudyRow | None:
    """Return a study's row, or None when its patient has been erased meanwhile."""
    return tx.row(StudyRow, _BY_ID, study_id=study_id)


def by_id(tx: Transaction, study_ids: Collection[int]) -> dict[int, StudyRow]:
    """Return those of these studies that have not been erased, in the order of their ids."""
    ordered = select(studies).order_by(studies.c.id)
    return {
        study.id: study
        for ids in in_batches(sorted(study_ids))
        for study in tx.rows(StudyRow, ordered.where(studies.c.id.in_(ids)))
    }


def standing_on(tx: Transaction, model_hash: str, study_ids: Collection[int]) -> set[int]:
    """Return those of a few studies whose standing model is this one."""
    return set(tx.scalars(_STANDING_ON, ids=list(study_ids), model=model_hash))


def find_id(tx: Transaction, study_instance_uid: str) -> int | None:
    study_id: int | None = tx.scalar(_ID_BY_UID, uid=study_instance_uid)
    return study_id


def by_uid(tx: Transaction, study_instance_uid: str) -> StudyRow | None:
    return tx.row(StudyRow, _BY_UID, uid=study_instance_uid)


def newest_id(tx: Transaction) -> int:
    return int(tx.scalar(select(func.max(studies.c.id))) or 0)


def require_id(tx: Transaction, study_instance_uid: str) -> int:
    study_id = find_id(tx, study_instance_uid)
    if study_id is None:
        raise InputError(f"there is no study {study_instance_uid}")
    return study_id


def create(
    tx: Transaction,
    header: StudyHeader,
    default_issuer: str,
    patient_key: str | None,
    origin: Origin,
    sends: bool,
    model_hash: str,
) -> int:
    """Add a study and return its id. Two listeners that do so at once get the same row."""
    tx.insert_if_new(
        studies,
        study_instance_uid=header.study_instance_uid,
        **header_columns(header, default_issuer, patient_key, tx.now.date()),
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


def lock(tx: Transaction, study_ids: Collection[int], patients: Collection[Patient] = ()) -> None:
    """Lock these studies and their patients' others, in id order. Call it before other writes.

    `patients` are those whom the studies may be about to move to.
    """
    if tx.is_postgresql and (patients or not tx.locked_studies.issuperset(study_ids)):
        tx.locked_studies.update(study_ids)
        locking = select(studies.c.id).order_by(studies.c.id).with_for_update(key_share=True)
        related = patient_index.related_studies(tx, study_ids, patients=patients)
        for ids in in_batches(sorted(related)):
            tx.execute(locking.where(studies.c.id.in_(ids)))


def lock_patient_id(tx: Transaction, patient_id: str) -> None:
    """Keep a new study from slipping past a merge or an erasure. Call it before `lock`."""
    tx.lock_name(f"patient {patient_id}")


@contextmanager
def changing(tx: Transaction, study_id: int, *, by_rescoring: bool = False) -> Iterator[StudyRow]:
    """Lock a study for a change of its inputs, and have it triaged again. Yields its row.

    The end of the block raises its version and those of its patient's later studies, so that a
    report drafted before cannot commit.
    """
    with changing_all(tx, [study_id], by_rescoring=by_rescoring) as (study,):
        yield study


@contextmanager
def changing_all(
    tx: Transaction, study_ids: Collection[int], *, by_rescoring: bool = False
) -> Iterator[list[StudyRow]]:
    """Do as `changing` for several studies, at a cost that grows only with their number."""
    lock(tx, study_ids)
    yield [get(tx, study_id) for study_id in sorted(study_ids)]
    _mark(tx, {*study_ids, *patient_index.later_studies(tx, study_ids)}, by_rescoring)


def triage_again(tx: Transaction, study_id: int, *, by_rescoring: bool) -> None:
    """Have a locked study triaged again, and none of its patient's others."""
    _mark(tx, [study_id], by_rescoring)


def triage_later_again(tx: Transaction, study: StudyRow) -> None:
    """Have the later studies of a locked study's patient triaged again."""
    _mark(tx, patient_index.later_studies(tx, [study.id]), study.only_rescored)


def triage_later_visits(tx: Transaction, study_ids: Collection[int]) -> None:
    """Lock these studies, and have each study in whose past one of them may lie triaged again."""
    lock(tx, study_ids)
    _mark(tx, patient_index.later_studies(tx, study_ids), by_rescoring=False)


def history_changed(tx: Transaction, study_ids: Collection[int]) -> None:
    """Lock these studies, and have them triaged again."""
    lock(tx, study_ids)
    _mark(tx, study_ids, by_rescoring=False)


def _mark(tx: Transaction, study_ids: Collection[int], by_rescoring: bool) -> None:
    for ids in in_batches(study_ids):
        tx.execute(_MARK, ids=ids, by_rescoring=by_rescoring, now=tx.now)


def set_placeholders(tx: Transaction, placeholder_ids: Collection[str]) -> None:
    """Make these IDs, and no others, name nobody: in the index, and in `patient_key`."""
    keys, keyless = {"", *map(id_key, placeholder_ids)}, studies.c.patient_key.is_(None)
    patient_index.set_placeholders(tx, keys)
    tx.execute(studies.update().where(studies.c.patient_key.in_(keys)).values(patient_key=None))
    for (patient_id,) in tx.tuples(select(studies.c.patient_id).where(keyless).distinct()):
        if (key := id_key(patient_id)) not in keys:
            theirs = studies.update().where(keyless, studies.c.patient_id == patient_id)
            tx.execute(theirs.values(patient_key=key))


def sharing_history(tx: Transaction, study: StudyRow) -> list[StudyRow]:
    """Return a study and all others that can share its history, oldest first."""
    return oldest_first(tx, patient_index.related_studies(tx, [study.id]))


def oldest_first(tx: Transaction, study_ids: Collection[int]) -> list[StudyRow]:
    found = by_id(tx, study_ids).values()
    return sorted(found, key=lambda study: (study.photographed_on, study.study_time, study.id))


def held_because_of(tx: Transaction, study_ids: Collection[int]) -> set[int]:
    """Return the held studies that a change of these may release: their problem names its UID."""
    other = studies.alias("other")
    held = select(other.c.id).where(
        other.c.accession_number == studies.c.accession_number,
        other.c.problem.contains(studies.c.study_instance_uid),
        other.c.state.concat("") == StudyState.HELD,  # so that the search is by accession number
        studies.c.accession_number != "",
    )
    batches = in_batches(study_ids)
    return {each for ids in batches for (each,) in tx.tuples(held.where(studies.c.id.in_(ids)))}


def of_patients(tx: Transaction, patient_ids: Collection[str]) -> list[StudyRow]:
    """Return the studies under these patient IDs, of any issuer and birth date, oldest first."""
    named = select(studies).where(studies.c.patient_id.in_({*patient_ids} - {""}))
    return tx.rows(StudyRow, named.order_by(*OLDEST_FIRST))


def ready_ids(tx: Transaction, quiet_seconds: float, limit: int) -> Sequence[int]:
    """Return changed studies that have gone quiet and are wholly scored by their standing model."""
    if not tx.any(_ANY_IN_PROGRESS):  # all that an idle node asks
        return []
    # Fresh arrivals go before old studies that were changed in bulk.
    query = _ready(tx, quiet_seconds).order_by(studies.c.last_received_at.desc()).limit(limit)
    return tx.scalars(query)


def is_ready(tx: Transaction, study: StudyRow, quiet_seconds: float) -> bool:
    """Return whether a study is ready for triage, and still at the version that `study` shows."""
    unchanged = (studies.c.id == study.id, studies.c.version == study.version)
    return tx.any(_ready(tx, quiet_seconds).where(*unchanged))


def _ready(tx: Transaction, quiet_seconds: float) -> Select[Any]:
    quiet_from = tx.now - timedelta(seconds=quiet_seconds, microseconds=-1)
    unscored = exists().where(
        queue.c.study_id == studies.c.id, queue.c.model_hash == studies.c.model_hash
    )
    return select(studies.c.id).where(
        studies.c.state == StudyState.IN_PROGRESS,
        ~studies.c.last_received_at.between(quiet_from, tx.now + leases.CLOCK_SLACK),
        studies.c.retry_at.is_(None) | leases.has_come(studies.c.retry_at, tx.now),
        ~unscored,
    )
