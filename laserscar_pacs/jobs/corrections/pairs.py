"""A person's word on two patients who may be one. It is a correction, and can be undone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from laserscar_pacs.db import corrections, patient_pairs, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections.correct import between, lock_patients, make
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import StudyHeader, written_date
from laserscar_pacs.rules.identity import Pair, merge_headers

_DETAILS = ("patient_id", "issuer", "patient_name", "birth_date", "sex")
COLUMNS = (
    "pair",
    *_DETAILS,
    *(f"other_{name}" for name in _DETAILS),
    "other_is_from",
    "study_instance_uid",
)


def list_pairs(tx: Transaction) -> Iterator[dict[str, Any]]:
    """Yield each listed pair, with the keys of `COLUMNS`. The first patient was seen last."""
    for row in patient_pairs.listed(tx):
        patient, other = map(studies.load_header, (row.patient, row.other))
        yield {
            "pair": row.id,
            **_details(patient),
            **{f"other_{name}": value for name, value in _details(other).items()},
            "other_is_from": "import" if row.other_is_imported else "images",
            "study_instance_uid": studies.get(tx, row.study_id).study_instance_uid,
        }


def join(node: Node, number: int, actor: str, *, keep_other: bool = False) -> int:
    """Merge a pair into its first patient, or else the other. Returns the correction's number."""
    with node.database.write() as tx:
        pair = _lock_pair(tx, number)
        survivor, merged = pair[::-1] if keep_other else pair
        survivor = _completed(survivor, merged)
        merged = _completed(merged, survivor)  # or any stranger under an imported ID would follow
        return make(node, tx, CorrectionKind.MERGE, actor, **between(merged, survivor))


def part(node: Node, number: int, actor: str) -> int:
    """Record that a pair are two people. Returns the correction's number."""
    with node.database.write() as tx:
        return make(node, tx, CorrectionKind.PART, actor, **between(*_lock_pair(tx, number)))


def _lock_pair(tx: Transaction, number: int) -> Pair:
    corrections.lock(tx)
    if not (row := patient_pairs.find(tx, number)):
        raise InputError(f"pair {number} is not listed now: see `laserscar patients pairs`")
    pair = studies.load_header(row.patient), studies.load_header(row.other)
    lock_patients(tx, {each.patient_id for each in pair})
    return pair


def _completed(patient: StudyHeader, other: StudyHeader) -> StudyHeader:
    """Fill in what a patient lacks, as an imported one does a name, but not an issuer."""
    return replace(merge_headers([patient, other]), issuer=patient.issuer)


def _details(patient: StudyHeader) -> dict[str, str]:
    born = " or ".join(map(written_date, sorted(patient.possible_birth_dates)))
    return {name: getattr(patient, name) for name in _DETAILS} | {"birth_date": born}
