"""The list of patients who may be one, which is kept up to date for each patient key."""

from itertools import islice

from sqlalchemy import bindparam, exists, func, select

from laserscar_pacs.db import corrections
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.studies import OLDEST_FIRST, dump_header, load_header
from laserscar_pacs.db.tables import PatientPairRow, patient_pairs, studies, treated_eyes
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import (
    Pair,
    doubtful_pairs,
    id_key,
    patient_only,
    resembles_former_self,
    same_patient,
)

MOST_FOR_A_KEY = 10  # more follow as these are settled; a crowd under one ID wants a placeholder

_OF_KEY = select(patient_pairs).where(patient_pairs.c.patient_key == bindparam("key"))
_VISITS = (
    select(studies.c.id, studies.c.header)
    .where(studies.c.patient_key == bindparam("key"))
    .where(studies.c.state != StudyState.WITHDRAWN, studies.c.state != StudyState.NO_PHOTOGRAPHS)
    .order_by(*OLDEST_FIRST)
)


def listed(tx: Transaction) -> list[PatientPairRow]:
    return tx.rows(PatientPairRow, select(patient_pairs).order_by(patient_pairs.c.id))


def find(tx: Transaction, number: int) -> PatientPairRow | None:
    return tx.row(PatientPairRow, select(patient_pairs).filter_by(id=number))


def refresh(tx: Transaction, key: str | None, default_issuer: str) -> None:
    """List the pairs under a key, whose studies must be locked. One that stays keeps its number."""
    if not key:
        return
    visits = _visits(tx, key)
    newest_study = dict(visits)
    ids = {patient.patient_id for patient in newest_study}
    imported = [patient for patient, _ in corrections.treated_nearly(tx, ids, default_issuer)]
    parted = corrections.parted(tx, ids | {patient.patient_id for patient in imported})
    newest_first = [patient for patient, _ in reversed(visits)]
    pairs = list(
        islice(doubtful_pairs(newest_first, imported, default_issuer, parted), MOST_FOR_A_KEY)
    )
    for patient in dict.fromkeys(newest_first):
        pairs += _inherited(tx, patient, imported, default_issuer, pairs)
    stale = {(row.patient, row.other): row.id for row in tx.rows(PatientPairRow, _OF_KEY, key=key)}
    for patient, other in pairs[:MOST_FOR_A_KEY]:
        is_imported = other in imported and other not in newest_study
        values = {"study_id": newest_study[patient], "other_is_imported": is_imported}
        both = dump_header(patient), dump_header(other)
        if number := stale.pop(both, None):
            tx.execute(patient_pairs.update().filter_by(id=number).values(values))
        else:
            tx.insert(patient_pairs, patient_key=key, patient=both[0], other=both[1], **values)
    if stale:
        tx.execute(patient_pairs.delete().where(patient_pairs.c.id.in_(stale.values())))


def _visits(tx: Transaction, key: str) -> list[tuple[StudyHeader, int]]:
    rows = tx.tuples(_VISITS, key=key)
    return [(patient_only(load_header(header)), study_id) for study_id, header in rows]


def _inherited(
    tx: Transaction,
    patient: StudyHeader,
    imported: list[StudyHeader],
    default_issuer: str,
    listed_already: list[Pair],
) -> list[Pair]:
    """Return the pairs of a patient with those who may be somebody merged into them."""
    if not (former := corrections.former_selves(tx, patient, default_issuer)):
        return []
    keys = sorted({id_key(each.patient_id) for each in former})
    others = [other for key in keys for other, _ in _visits(tx, key)] + imported
    ids = {each.patient_id for each in (patient, *former, *others)}
    settled, found = corrections.parted(tx, ids) + listed_already, list[Pair]()
    for other in others:
        if not same_patient(patient, other, default_issuer) and resembles_former_self(
            (patient, other), former, default_issuer, settled + found
        ):
            found.append((patient, other))
    return found


def refresh_if_listed(tx: Transaction, key: str | None, default_issuer: str) -> None:
    """Refresh the pairs under a key that a study has left, unless it has none."""
    if tx.any(_OF_KEY, key=key):
        refresh(tx, key, default_issuer)


def refresh_imported(tx: Transaction, correction_id: int, default_issuer: str) -> None:
    """Refresh the pairs that an import, or its undoing, can have changed."""
    row = treated_eyes.c
    matches = (
        (studies.c.patient_id == row.patient_id)
        & (studies.c.issuer == func.coalesce(func.nullif(row.issuer, ""), default_issuer))
        & studies.c.header.contains(row.birth_date)
    )
    near = exists().where(studies.c.patient_key == row.patient_key, ~matches)
    keys = select(row.patient_key).where(row.correction_id == correction_id, near).distinct()
    for (key,) in tx.tuples(keys):
        refresh(tx, key, default_issuer)
