"""Find the one patient whom a person means."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import select

from laserscar_pacs.db import corrections, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import TreatedEyeRow, receipts, treated_eyes
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import merge_headers, patient_only, several_patients


@dataclass(frozen=True)
class PatientReference:
    """The issuer and the birth date are needed only where the ID alone is ambiguous."""

    patient_id: str
    issuer: str | None = None
    birth_date: date | None = None

    @property
    def header(self) -> StudyHeader:
        born = f"{self.birth_date:%Y%m%d}" if self.birth_date else ""
        return StudyHeader("", self.patient_id, self.issuer or "", birth_date=born)


def find_patient(node: Node, tx: Transaction, name: PatientReference) -> StudyHeader | None:
    """Return a patient as their newest study has them, or None if nothing is known of them."""
    if not name.patient_id.strip():
        raise InputError("the patient ID is empty")
    wanted, default = name.header, node.default_issuer
    visits = reversed(studies.of_patients(tx, [name.patient_id]))
    received = select(receipts.c.header).where(receipts.c.sent_patient_id == name.patient_id)
    received = received.where(receipts.c.patient_id == name.patient_id).distinct()
    imported = select(treated_eyes).where(treated_eyes.c.patient_id == name.patient_id)
    known = [studies.load_header(visit.header) for visit in visits] or [
        *map(studies.load_header, tx.execute(received).scalars()),
        *map(corrections.patient_of_treated, tx.rows(TreatedEyeRow, imported)),
    ]
    matches = [
        header
        for header in known
        if name.issuer in (None, header.issuer or default)
        and (not wanted.birth_date or header.birth_date in ("", wanted.birth_date))
    ]
    if several_patients(matches, default):
        raise InputError(
            "several patients have that ID: give the issuer or the birth date of the one you mean. "
            "If only their names differ, first `laserscar studies move` one's studies to another ID"
        )
    if not matches:
        refuse_if_merged_away(node, tx, wanted)
        return None
    return patient_only(merge_headers([*matches, wanted]))


def require_patient(node: Node, tx: Transaction, name: PatientReference) -> StudyHeader:
    if patient := find_patient(node, tx, name):
        return patient
    raise InputError("there is no such patient: check the ID, with any leading zeros")


def refuse_if_merged_away(node: Node, tx: Transaction, patient: StudyHeader) -> None:
    survivor = corrections.corrected(tx, patient, None, node.default_issuer)
    if survivor.patient_id != patient.patient_id:
        raise InputError("that patient was merged into another: see `laserscar corrections list`")
