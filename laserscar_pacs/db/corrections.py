"""Corrections, which lie over what was received, and the treated eyes that a site imported."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, bindparam, select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind
from laserscar_pacs.db.studies import load_header
from laserscar_pacs.db.tables import (
    CorrectionRow,
    TreatedEyeRow,
    corrections,
    rejected_images,
    treated_eyes,
)
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import (
    Pair,
    follows,
    id_key,
    merge_headers,
    same_patient,
    with_patient_of,
)

IS_MERGE = corrections.c.kind == CorrectionKind.MERGE
_STANDING = select(corrections).where(corrections.c.undone_at.is_(None)).order_by(corrections.c.id)
_OF_STUDY = _STANDING.where(corrections.c.study_id == bindparam("study_id"))
_MERGES_AWAY = _STANDING.where(
    IS_MERGE, corrections.c.source_id == bindparam("patient"), corrections.c.id > bindparam("after")
)
_REJECTED = (
    select(rejected_images.c.sop_instance_uid)
    .join(corrections)
    .where(rejected_images.c.study_instance_uid == bindparam("study"))
    .where(corrections.c.undone_at.is_(None))
)
_PARTED = _STANDING.where(
    corrections.c.kind == CorrectionKind.PART, corrections.c.source_id.in_(bindparam("ids"))
)


def record(tx: Transaction, kind: CorrectionKind, actor: str, **about: Any) -> int:
    """Add a correction with its audit event, and return its number."""
    number: int = tx.insert(corrections, kind=kind, actor=actor, made_at=tx.now, **about)
    study_id = about.get("study_id")
    audit.record(tx, audit.Action.CORRECTED, study_id, actor, correction=number, kind=kind)
    return number


def lock(tx: Transaction) -> None:
    """Wait for other corrections to commit, since each applies on top of those before it."""
    tx.lock_name("corrections")


def standing(tx: Transaction, *which: ColumnElement[bool]) -> list[CorrectionRow]:
    """Return the corrections that were not undone, oldest first."""
    return tx.rows(CorrectionRow, _STANDING.where(*which))


def of_study(tx: Transaction, study_id: int) -> list[CorrectionRow]:
    return tx.rows(CorrectionRow, _OF_STUDY, study_id=study_id)


def is_withdrawn(own: Sequence[CorrectionRow]) -> bool:
    return any(correction.kind == CorrectionKind.WITHDRAW for correction in own)


def rejected_uids(tx: Transaction, study_instance_uid: str) -> set[str]:
    """Return the SOP Instance UIDs of a study that standing rejection notes name."""
    return set(tx.execute(_REJECTED, study=study_instance_uid).scalars())


def parted(tx: Transaction, patient_ids: Collection[str]) -> list[Pair]:
    """Return the pairs of patients under these IDs whom a person has said are two."""
    rows = tx.rows(CorrectionRow, _PARTED, ids=list(patient_ids))
    return [(load_header(row.source), load_header(row.target)) for row in rows]


def corrected(
    tx: Transaction, header: StudyHeader, study_id: int | None, default_issuer: str
) -> StudyHeader:
    """Return the header after this study's latest move, and after each merge in turn."""
    merged = _merged(tx, header, 0, default_issuer)
    own = of_study(tx, study_id) if study_id else ()
    for move in reversed([each for each in own if each.kind == CorrectionKind.MOVE]):
        # Its source is the patient as sent, so it outlasts the undoing of any merge.
        source = _merged(tx, load_header(move.source), 0, default_issuer)
        if follows(merged, (source, load_header(move.target)), default_issuer):
            moved = with_patient_of(header, load_header(move.target))
            return _merged(tx, moved, move.id, default_issuer)
    return merged


def _merged(tx: Transaction, header: StudyHeader, after: int, default_issuer: str) -> StudyHeader:
    for merge in tx.rows(CorrectionRow, _MERGES_AWAY, patient=header.patient_id, after=after):
        if follows(header, (load_header(merge.source), load_header(merge.target)), default_issuer):
            survivor = load_header(merge.target)
            if not survivor.patient_name:  # only the IDs were known then
                survivor = replace(merge_headers([survivor, header]), issuer=survivor.issuer)
            target = with_patient_of(header, survivor)
            return _merged(tx, target, merge.id, default_issuer)
    return header


def former_ids(tx: Transaction, patient_id: str) -> set[str]:
    """Return this ID, and each that was merged into it."""
    found, newest = {patient_id}, {patient_id}
    while newest:
        merged = standing(tx, IS_MERGE, corrections.c.target_id.in_(newest))
        newest = {merge.source_id for merge in merged if merge.source_id is not None} - found
        found |= newest
    return found


def former_selves(tx: Transaction, patient: StudyHeader, default_issuer: str) -> list[StudyHeader]:
    """Return the patients under other IDs who were merged into this one."""
    ids = former_ids(tx, patient.patient_id) - {patient.patient_id}
    merges = standing(tx, IS_MERGE, corrections.c.source_id.in_(ids)) if ids else []
    return [
        source
        for source in (load_header(merge.source) for merge in merges)
        if same_patient(corrected(tx, source, None, default_issuer), patient, default_issuer)
    ]


def heirs(tx: Transaction, patient_ids: Iterable[str]) -> set[str]:
    """Return the IDs into which one of these, or nearly the same, was merged."""
    near = _standing_among(tx, corrections.c.source_key, set(map(id_key, patient_ids)))
    merges = [each for each in near if each.kind == CorrectionKind.MERGE]
    return later_ids(tx, filter(None, (each.target_id for each in merges)))


def later_ids(tx: Transaction, patient_ids: Iterable[str]) -> set[str]:
    """Return these IDs, and each that a merge or a move leads to from them."""
    since = dict.fromkeys(patient_ids, 0)  # the earliest correction that leads to each
    waiting = set(since)
    while waiting:
        onward, waiting = _standing_among(tx, corrections.c.source_id, waiting), set()
        for each in onward:
            source, target = each.source_id or "", each.target_id
            if target is not None and since[source] < each.id < since.get(target, math.inf):
                since[target] = each.id
                waiting.add(target)
    return set(since)


def _standing_among(
    tx: Transaction, column: ColumnElement[str], values: Collection[str]
) -> list[CorrectionRow]:
    listed, most = list(values), 5000  # a statement takes only so many values
    parts = (listed[start : start + most] for start in range(0, len(listed), most))
    return [row for part in parts for row in standing(tx, column.in_(part))]


def treated_rows(
    tx: Transaction, patient: StudyHeader, default_issuer: str, *which: ColumnElement[bool]
) -> list[TreatedEyeRow]:
    def is_theirs(row: TreatedEyeRow) -> bool:
        listed = corrected(tx, patient_of_treated(row), None, default_issuer)
        return same_patient(listed, patient, default_issuer)

    named = treated_eyes.c.patient_id.in_(former_ids(tx, patient.patient_id))
    rows = tx.rows(TreatedEyeRow, select(treated_eyes).join(corrections).where(named, *which))
    return [row for row in rows if is_theirs(row)]


def treated_nearly(
    tx: Transaction, patient_ids: Iterable[str], default_issuer: str
) -> list[tuple[StudyHeader, TreatedEyeRow]]:
    """Return the eyes imported under these IDs or nearly the same, each with its patient now."""
    keys = {id_key(former) for each in patient_ids for former in former_ids(tx, each)}
    query = select(treated_eyes).join(corrections).where(treated_eyes.c.patient_key.in_(keys))
    rows = tx.rows(TreatedEyeRow, query.where(corrections.c.undone_at.is_(None)))
    return [(corrected(tx, patient_of_treated(row), None, default_issuer), row) for row in rows]


def patient_of_treated(treated: TreatedEyeRow) -> StudyHeader:
    return StudyHeader("", treated.patient_id, treated.issuer, birth_date=treated.birth_date)
