"""After a study's receipts change: settle whose study it is, or hold it for a person."""

import logging
from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement

from laserscar_pacs.db import (
    audit,
    corrections,
    folder_objects,
    patient_index,
    patient_pairs,
    receipts,
    standing,
    studies,
    tables,
)
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReceiptState, StudyState
from laserscar_pacs.db.tables import ReceiptRow, StudyRow
from laserscar_pacs.db.work import outbox, queue
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import refresh_receipt
from laserscar_pacs.jobs.pipeline.indexing import headers_of, index_study
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import merge_headers
from laserscar_pacs.rules.side import flips_back
from laserscar_pacs.rules.triage import Side

log = logging.getLogger(__name__)


def file_studies(node: Node, tx: Transaction, *study_ids: int) -> None:
    """Give each study the header that its receipts agree on, or hold it if they conflict."""
    touched = {*study_ids, *studies.held_because_of(tx, study_ids)}
    with studies.changing_all(tx, touched) as rows:
        studies.triage_later_visits(tx, touched)  # a study may be about to leave their history
        settle(node, tx, rows)


def settle(node: Node, tx: Transaction, locked: Sequence[StudyRow]) -> None:
    """File locked studies, without having those that stay at rest triaged again."""
    # Every header first, since whether one study is held can depend on another's.
    conflicts = {study.id: _settle_header(node, tx, study) for study in locked}
    for study_id, conflict in conflicts.items():
        study = studies.get(tx, study_id)
        if not corrections.is_withdrawn(tx, study_id):
            if conflict:
                _hold(tx, study, conflict)
                continue
            if other := next(rivals(node, tx, study), None):
                _hold_together(node, tx, study, other)
                continue
        if study.state == StudyState.HELD:
            again = {"state": StudyState.IN_PROGRESS, "state_since": tx.now, "problem": None}
            studies.update(tx, study_id, **again)
            outbox.refresh_delivery(tx, study_id)


def triage_linked_again(tx: Transaction, study_id: int) -> None:
    """Have the studies triaged again, earlier ones too, that this one's IDs link to a history."""
    if linked := patient_index.linked_by(tx, study_id) - {study_id}:
        studies.history_changed(tx, linked)


def rivals(
    node: Node, tx: Transaction, study: StudyRow, *which: ColumnElement[bool]
) -> Iterator[StudyRow]:
    """Yield the other studies that file this visit under another patient, newest first."""
    patient = studies.load_header(study.header).patient
    for other in receipts.studies_with_same_photograph(tx, study, *which):
        if node.matcher.conflict(patient, studies.load_header(other.header).patient):
            yield other


def _settle_header(node: Node, tx: Transaction, study: StudyRow) -> str | None:
    """Store and index the header that a study's receipts agree on, or return why they conflict."""
    headers, was_related = headers_of(node, tx, study.id), None
    conflict = _conflict(node, tx, study, headers)
    header = merge_headers(headers) if headers and not conflict else None
    if header and header != studies.load_header(study.header):
        was_related = patient_index.related_studies(tx, [study.id])
        key, received_on = node.patient_key(header), study.first_received_at.date()
        columns = studies.header_columns(header, node.default_issuer, key, received_on)
        studies.update(tx, study.id, **columns)
        study = studies.get(tx, study.id)
    if index_study(node, tx, study, headers):
        if was_related and len(was_related) > 1:
            patient_pairs.refresh_around(tx, node.matcher, was_related - {study.id})
        if any(each.other_ids for each in headers):
            triage_linked_again(tx, study.id)
    return conflict


def _conflict(
    node: Node, tx: Transaction, study: StudyRow, headers: Sequence[StudyHeader]
) -> str | None:
    if node.matcher.several(each.patient for each in headers):
        return "its images name more than one patient"
    withdrawn = corrections.is_withdrawn(tx, study.id)
    if not withdrawn and (clash := receipts.find_uid_clash(tx, study.id)):
        how = "with different pixels" if clash.study_id == study.id else "in another study too"
        return f"image {clash.sop_instance_uid} arrived {how}"
    if not withdrawn and (renamed := folder_objects.conflict(tx, study.id)):
        return renamed
    return None


def _hold_together(node: Node, tx: Transaction, study: StudyRow, rival: StudyRow) -> None:
    def reason(other: StudyRow) -> str:
        return (
            f"study {other.study_instance_uid} has the same accession number and photograph under "
            "another patient: withdraw the wrong study with `laserscar studies withdraw`"
        )

    _hold(tx, study, reason(rival))
    for other in list(rivals(node, tx, study, tables.studies.c.state != StudyState.HELD)):
        with studies.changing(tx, other.id) as locked:
            _hold(tx, locked, reason(study))


def header_of(node: Node, tx: Transaction, receipt: ReceiptRow) -> StudyHeader:
    """Return a receipt's header as it stands after any correction."""
    sent = studies.load_header(receipt.header)
    return corrections.corrected(tx, sent, receipt.study_id, node.default_issuer)


def refresh_patient(node: Node, tx: Transaction, receipt: ReceiptRow) -> None:
    """Bring the patient that `image_results` shows for a receipt up to date."""
    header = header_of(node, tx, receipt)
    issuer = header.issuer or node.default_issuer
    if (header.patient_id, issuer) != (receipt.patient_id, receipt.issuer):
        receipts.update(tx, receipt.id, patient_id=header.patient_id, issuer=issuer)


def supersede_resent(node: Node, tx: Transaction, object_id: int) -> None:
    """Let the newer header stand, of one picture sent twice for one patient and study."""
    receipt = receipts.get(tx, object_id)
    if receipt.state != ReceiptState.CURRENT:
        return
    header = header_of(node, tx, receipt)
    same = [
        other
        for other in receipts.current_with_same_uid(tx, receipt)
        if (other.study_id, other.pixels_sha256) == (receipt.study_id, receipt.pixels_sha256)
        and not node.matcher.identifiers_conflict(
            header.patient, header_of(node, tx, other).patient
        )
    ]
    if same:
        *older, newest = sorted([*same, receipt], key=lambda each: each.id)
        disputed = any(each.side_disputed for each in (*older, newest))
        receipts.update(tx, newest.id, corrects=True, side_disputed=disputed)
        for each in older:
            retire(node, tx, each, ReceiptState.SUPERSEDED)


def flipped_back(
    same_uid: Sequence[ReceiptRow], study_id: int, pixels_sha256: str, resent: Side
) -> list[ReceiptRow]:
    """Return the standing receipts whose corrected side a resend of the image contradicts."""
    same = [r for r in same_uid if (r.study_id, r.pixels_sha256) == (study_id, pixels_sha256)]
    before = [Side(each.laterality) for each in same if each.state == ReceiptState.SUPERSEDED]
    return [
        each
        for each in same
        if each.state == ReceiptState.CURRENT and not each.side_disputed
        if flips_back(before, Side(each.laterality), resent)
    ]


def dispute_side(node: Node, tx: Transaction, receipt: ReceiptRow) -> None:
    """Make an image's side unknown, and a listed problem, until a person sets it."""
    with studies.changing(tx, receipt.study_id) as study:
        receipts.update(tx, receipt.id, side_disputed=True)
        refresh_receipt(node, tx, receipt.id, study.model_hash)


def retire(node: Node, tx: Transaction, receipt: ReceiptRow, state: ReceiptState) -> None:
    """Take a receipt out of triage. Its file and its scores stay."""
    receipts.update(tx, receipt.id, state=state)
    queue.cancel(tx, receipt.id)
    refresh_receipt(node, tx, receipt.id, studies.get(tx, receipt.study_id).model_hash)


def _hold(tx: Transaction, study: StudyRow, reason: str) -> None:
    studies.update(tx, study.id, problem=reason)
    if study.state == StudyState.HELD:
        return
    # Nobody may route from, or review, a result that could be another patient's.
    studies.update(
        tx,
        study.id,
        state=StudyState.HELD,
        state_since=tx.now,
        pathway=None,
        awaits_review=False,
    )
    standing.replace_eyes(tx, study.id, [])
    outbox.refresh_delivery(tx, study.id)
    audit.record(tx, audit.Action.STUDY_HELD, study.id, reason=reason)
    log.warning("held a study", extra={"study": study.study_instance_uid, "reason": reason})
