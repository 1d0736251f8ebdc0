"""The list of patients who may be one, which is kept up to date for each patient key."""

from itertools import islice

from sqlalchemy import bindparam, exists, func, select

from laserscar_pacs.db import corrections
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.studies import OLDEST_FIRST, dump_header, load_header
from laserscar_pacs.db.tables import PatientPairRow, patient_pairs, studies, treated_eyes
from laserscar_pacs.rules.identity import doubtful_pairs, patient_only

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
    visits = [
        (patient_only(load_header(header)), study_id)
        for study_id, header in tx.tuples(_VISITS, key=key)
    ]
    newest_study = dict(visits)
    ids = {patient.patient_id for patient in newest_study}
    imported = [patient for patient, _ in corrections.treated_nearly(tx, ids, default_issuer)]
    parted = corrections.parted(tx, ids | {patient.patient_id for patient in imported})
    newest_first = [patient for patient, _ in reversed(visits)]
    pairs = doubtful_pairs(newest_first, imported, default_issuer, parted)
    stale = {(row.patient, row.other): row.id for row in tx.rows(PatientPairRow, _OF_KEY, key=key)}
    for patient, other in islice(pairs, MOST_FOR_A_KEY):
        values = {"study_id": newest_study[patient], "other_is_imported": other not in newest_study}
        both = dump_header(patient), dump_header(other)
        if number := stale.pop(both, None):
            tx.execute(patient_pairs.update().filter_by(id=number).values(values))
        else:
            tx.insert(patient_pairs, patient_key=key, patient=both[0], other=both[1], **values)
    if stale:
        tx.execute(patient_pairs.delete().where(patient_pairs.c.id.in_(stale.values())))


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
