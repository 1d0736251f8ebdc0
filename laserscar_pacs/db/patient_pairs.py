"""The list of patients who may be one, until a person joins or parts them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, select

from laserscar_pacs.db import corrections, merges, patient_index
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.states import CorrectionKind, StudyState
from laserscar_pacs.db.stored_patients import dump_patient, load_header, load_patient
from laserscar_pacs.db.tables import PatientPairRow, patient_pairs, studies
from laserscar_pacs.db.tables import corrections as corrections_table
from laserscar_pacs.rules.identity import id_key
from laserscar_pacs.rules.matching import Likeness, Matcher
from laserscar_pacs.rules.merges import MergeDoubt
from laserscar_pacs.rules.patient import Pair, Patient

MOST_FOR_AN_ID = 10  # more follow as these are settled

_OF_STUDIES = select(patient_pairs).where(patient_pairs.c.study_id.in_(bindparam("values")))
_UNLISTED = (StudyState.WITHDRAWN, StudyState.NO_PHOTOGRAPHS, StudyState.HELD)
_VISITS = select(*studies.c["photographed_on", "study_time", "id", "header"]).where(
    studies.c.id.in_(bindparam("values")), *(studies.c.state != state for state in _UNLISTED)
)


def listed(tx: Transaction) -> list[PatientPairRow]:
    return tx.rows(PatientPairRow, select(patient_pairs).order_by(patient_pairs.c.id))


def find(tx: Transaction, number: int) -> PatientPairRow | None:
    return tx.row(PatientPairRow, select(patient_pairs).filter_by(id=number))


def patients_of(row: PatientPairRow) -> Pair:
    return load_patient(row.patient), load_patient(row.other)


def refresh_around(tx: Transaction, matcher: Matcher, study_ids: Collection[int]) -> None:
    """List the pairs of these locked studies and their related ones. Pairs keep their numbers."""
    refresh(tx, matcher, patient_index.related_studies(tx, study_ids))


def refresh(tx: Transaction, matcher: Matcher, related: set[int]) -> None:
    """List the pairs of locked studies that `related_studies` has given."""
    stale = {
        (row.patient, row.other): row.id
        for row in tx.rows_among(PatientPairRow, _OF_STUDIES, related)
    }
    new = []
    for both, values in _doubtful_pairs(tx, matcher, related).items():
        if number := stale.pop(both, None):
            tx.execute(patient_pairs.update().filter_by(id=number).values(values))
        else:
            new.append({"patient": both[0], "other": both[1], **values})
    tx.insert_many(patient_pairs, new)
    for numbers in in_batches(stale.values()):
        tx.execute(patient_pairs.delete().where(patient_pairs.c.id.in_(numbers)))


def _doubtful_pairs(
    tx: Transaction, matcher: Matcher, study_ids: set[int]
) -> dict[tuple[str, str], dict[str, Any]]:
    """Return each pair once, under the patient who was seen last, with the rest of its row."""
    newest: dict[Patient, int] = {}
    visits = _visits(tx, study_ids)
    for study_id, patient in visits.items():
        newest.setdefault(patient, study_id)
    found = zip(newest, patient_index.find_all(tx, matcher, list(newest)), strict=True)
    doubts = [(p, c) for p, each in found for c in each if c.match.likeness is Likeness.PERHAPS]
    if not doubts:
        return {}
    others = _visits(tx, {each.study_id for _, each in doubts if each.study_id} - study_ids)
    known = [patients_of(row) for row in tx.rows_among(PatientPairRow, _OF_STUDIES, others)]
    settled: dict[frozenset[str], list[Pair]] = defaultdict(list)
    for pair in known:
        settled[_ids(pair)].append(pair)
    waiting = _waiting(tx, {each.patient_id for p, c in doubts for each in (p, c.patient)})

    rows, counts = {}, dict[str, int]()
    for patient, other in doubts:
        pair, key = (patient, replace(other.patient, former=())), id_key(patient.patient_id)
        if (
            counts.get(key, 0) < MOST_FOR_AN_ID
            and (other.treated_eye_id or other.study_id in visits or other.study_id in others)
            and _ids(pair) not in waiting
            and not matcher.is_among(pair, settled[_ids(pair)])
        ):
            settled[_ids(pair)].append(pair)
            counts[key] = counts.get(key, 0) + 1
            rows[dump_patient(pair[0]), dump_patient(pair[1])] = {
                "study_id": newest[patient],
                "other_is_imported": other.study_id is None,
                "reason": other.match.reason,
            }
    return rows


def _ids(pair: Pair) -> frozenset[str]:
    return frozenset(each.patient_id for each in pair)


def _waiting(tx: Transaction, patient_ids: Collection[str]) -> set[frozenset[str]]:
    """Return the IDs of each merge that waits for a person, which is a question of its own."""
    own = corrections_table.c
    waits = own.kind == CorrectionKind.WAITING_MERGE, own.doubt != MergeDoubt.OTHER_TYPE
    batches = in_batches(patient_ids)
    rows = [r for ids in batches for r in corrections.standing(tx, *waits, own.source_id.in_(ids))]
    return {_ids((merge.source, merge.target)) for merge in map(merges.read, rows)}


def _visits(tx: Transaction, study_ids: Collection[int]) -> dict[int, Patient]:
    """Return the patients of those studies that can be in a pair, newest first."""
    rows = [row for ids in in_batches(study_ids) for row in tx.tuples(_VISITS, values=ids)]
    patients = {id_: load_header(header).patient for *_, id_, header in sorted(rows, reverse=True)}
    return {study_id: patient for study_id, patient in patients.items() if patient.patient_id}
