"""After a study's receipts change: settle whose study it is, or hold it for a person."""

import logging

from laserscar_pacs.db import audit, corrections, receipts, standing, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReceiptState, StudyState
from laserscar_pacs.db.tables import ReceiptRow, StudyRow
from laserscar_pacs.db.work import outbox, queue
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import refresh_receipt
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import identities_conflict, merge_headers, several_patients

log = logging.getLogger(__name__)


def reconcile(node: Node, tx: Transaction, study_id: int) -> None:
    """Give a study the header that its receipts agree on, or hold it if they conflict."""
    with studies.changing(tx, study_id) as study:
        _settle(node, tx, study)


def _settle(node: Node, tx: Transaction, study: StudyRow) -> None:
    study_id = study.id
    headers = [
        corrections.corrected(tx, header, study_id, node.default_issuer)
        for header in receipts.study_headers(tx, study_id)
    ]
    withdrawn = corrections.is_withdrawn(corrections.of_study(tx, study_id))
    if several_patients(headers, node.default_issuer):
        if not withdrawn:
            _hold(tx, study, "its images name more than one patient")
            return
        headers = []
    if not withdrawn and (clash := receipts.find_uid_clash(tx, study_id)):
        how = "with different pixels" if clash.study_id == study_id else "in another study too"
        _hold(tx, study, f"image {clash.sop_instance_uid} arrived {how}")
        return

    if headers and (header := merge_headers(headers)) != studies.load_header(study.header):
        studies.update(tx, study_id, **studies.header_columns(header, node.default_issuer))
    if study.state == StudyState.HELD:
        studies.update(tx, study_id, state=StudyState.IN_PROGRESS, state_since=tx.now, problem=None)
        outbox.refresh_delivery(tx, study_id)


def header_of(node: Node, tx: Transaction, receipt: ReceiptRow) -> StudyHeader:
    """As it stands after any correction."""
    sent = studies.load_header(receipt.header)
    return corrections.corrected(tx, sent, receipt.study_id, node.default_issuer)


def refresh_patient(node: Node, tx: Transaction, receipt: ReceiptRow) -> None:
    """Bring the patient that `image_results` shows for a receipt up to date."""
    header = header_of(node, tx, receipt)
    issuer = header.issuer or node.default_issuer
    if (header.patient_id, issuer) != (receipt.patient_id, receipt.issuer):
        receipts.update(tx, receipt.id, patient_id=header.patient_id, issuer=issuer)


def supersede_resent(node: Node, tx: Transaction, object_id: int) -> None:
    """Of one picture sent twice for one patient and study, the newer header stands."""
    receipt = receipts.get(tx, object_id)
    if receipt.state != ReceiptState.CURRENT:
        return
    header = header_of(node, tx, receipt)
    same = [
        other
        for other in receipts.current_with_same_uid(tx, receipt)
        if (other.study_id, other.pixels_sha256) == (receipt.study_id, receipt.pixels_sha256)
        and not identities_conflict(header, header_of(node, tx, other), node.default_issuer)
    ]
    if same:
        *older, newest = sorted([*same, receipt], key=lambda each: each.id)
        receipts.update(tx, newest.id, corrects=True)
        for each in older:
            retire(node, tx, each, ReceiptState.SUPERSEDED)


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
        sample_open=False,
    )
    standing.replace_eyes(tx, study.id, [])
    outbox.refresh_delivery(tx, study.id)
    audit.record(tx, audit.Action.STUDY_HELD, study.id, reason=reason)
    log.warning("held a study", extra={"study": study.study_instance_uid, "reason": reason})
