"""File a received object. When `ingest` returns, the file and its rows survive a power cut."""

import logging
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from laserscar_pacs.db import audit, cameras, corrections, receipts, registry, reports, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import Origin, Priority, ReceiptState
from laserscar_pacs.db.tables import ReceiptRow, StudyRow, objects
from laserscar_pacs.db.tables import queue as queue_table
from laserscar_pacs.db.tables import receipts as receipts_table
from laserscar_pacs.db.work import backfills, queue
from laserscar_pacs.dicom.network.commitment import CommitmentAnswer
from laserscar_pacs.dicom.reading.digests import Digests, digests_of_open
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import DatabaseError, RefusedObjectError
from laserscar_pacs.jobs.delivery.commitment import record_answer
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline import rejection
from laserscar_pacs.jobs.pipeline.filing import (
    dispute_side,
    file_studies,
    flipped_back,
    supersede_resent,
    triage_linked_again,
)
from laserscar_pacs.jobs.pipeline.image_triage import refresh_arrival
from laserscar_pacs.jobs.pipeline.indexing import index_study
from laserscar_pacs.jobs.store import sync
from laserscar_pacs.rules.header import Header
from laserscar_pacs.support.hashing import sha256_of_open

log = logging.getLogger(__name__)

# Hashing runs beside Python, and leaves it a core: every sender waits when Python has to.
_helpers = ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) - 1), "ingest")
_parsing = threading.Lock()  # threads that all run Python only get in one another's way


@dataclass(frozen=True)
class Arrival:
    """A received file, read and hashed."""

    header: Header
    digests: Digests
    sha256: str
    size: int
    calling_ae: str


@dataclass(frozen=True)
class Intake:
    """What the listener hands its objects and answers to."""

    node: Node

    def store(self, file: Path, calling_ae: str) -> None:
        try:
            ingest(self.node, file, calling_ae)
        except RefusedObjectError as error:
            self.refused(calling_ae, "", str(error))
            raise

    def refused(self, calling_ae: str, sop_instance_uid: str, reason: str) -> None:
        """Record a refusal so that `status` shows it, if the database has room."""
        about = {"sop_instance_uid": sop_instance_uid, "calling_ae": calling_ae, "reason": reason}
        try:
            with self.node.database.write() as tx:
                audit.record(tx, audit.Action.OBJECT_REFUSED, None, audit.NODE, **about)
        except DatabaseError:
            log.warning("could not record a refusal", extra=about, exc_info=True)

    def commitment(self, answer: CommitmentAnswer) -> None:
        record_answer(self.node, answer)


def ingest(node: Node, file: Path, calling_ae: str) -> None:
    """Keep a received file. It is moved into the store, and stays there unless it is a resend."""
    stored, filed = node.store.new_name(datetime.now(UTC).date()), False

    def record(tx: Transaction) -> tuple[str, ReceiptRow | None]:
        nonlocal filed
        uid = arrival.header.sop_instance_uid
        tx.lock_name(uid)
        rejection.lock_named_studies(tx, arrival.header)
        if reports.is_ours(tx, uid):
            return "our own object came back, and changes nothing", None
        same_uid = receipts.with_uid(tx, uid)
        if not (original := _original(same_uid, arrival)):
            _file(node, tx, stored, arrival, same_uid)
            filed = True  # a commit that fails may still have happened, so its file stays
            outcome = "received"
        elif _disputes_side(node, tx, original.study_id, arrival, same_uid):
            outcome = "received again with a side that had been corrected, which is a conflict"
        else:
            outcome = "received again, and changes nothing"
        if not arrival.header.skip_reason:
            backfills.note_arrival(tx, arrival.header.study.study_instance_uid, node.settings.mode)
        return outcome, original

    with node.store.filing(file):
        try:
            arrival = _read_and_store(node, file, stored, calling_ae)
            outcome, original = node.commits.write(record)
            if original:
                _restore_if_lost(node, original, node.store.path(stored), arrival)
        finally:
            if not filed:
                node.store.remove([stored])
    about = {
        "sop_instance_uid": arrival.header.sop_instance_uid,
        "study": arrival.header.study.study_instance_uid,
        "calling_ae": calling_ae,
    }
    log.info(outcome, extra=about)


def _read_and_store(node: Node, file: Path, stored: str, calling_ae: str) -> Arrival:
    """Read a file's header and make the file durable in the store, while a helper hashes it."""
    with file.open("rb") as opened:  # so that the file can be moved meanwhile
        hashing = _helpers.submit(lambda: (sha256_of_open(opened), digests_of_open(opened)))
        with _parsing:
            header = read_file_header(file)
        size = file.stat().st_size
        sync(file)
        node.store.move_in(file, stored)
        sha256, digests = hashing.result()
    return Arrival(header, digests, sha256, size, calling_ae)


def _original(same_uid: Sequence[ReceiptRow], arrival: Arrival) -> ReceiptRow | None:
    return next(
        (other for other in same_uid if other.dataset_sha256 == arrival.digests.dataset), None
    )


def _disputes_side(
    node: Node, tx: Transaction, study_id: int, arrival: Arrival, same_uid: Sequence[ReceiptRow]
) -> bool:
    """Mark an image that came as L, then R, and now L again. Returns whether this one did."""
    flipped = flipped_back(same_uid, study_id, arrival.digests.pixels, arrival.header.side)
    # An archive that we ask merely still has the earlier header.
    if not flipped or backfills.unfinished(tx, arrival.header.study.study_instance_uid):
        return False
    for receipt in flipped:
        dispute_side(node, tx, receipt)
    return True


def _restore_if_lost(node: Node, original: ReceiptRow, file: Path, arrival: Arrival) -> None:
    """Repair a missing or damaged file from its resend, since success says that we have it."""
    if original.deleted_at or not node.store.fault(original.path, original.sha256):
        return
    node.store.move_in(file, original.path)
    with node.database.write() as tx:
        studies.lock(tx, [original.study_id])
        restored = objects.update().where(objects.c.id == original.id)
        tx.execute(restored.values(sha256=arrival.sha256, size=arrival.size))
        queue.retry_now(tx, queue_table.c.object_id == original.id)
        audit.record(tx, audit.Action.OBJECT_RESTORED, original.study_id, object=original.id)


def _file(
    node: Node, tx: Transaction, stored: str, arrival: Arrival, same_uid: Sequence[ReceiptRow]
) -> None:
    header = arrival.header
    study_id = _study_for(node, tx, header)
    touched = {study_id, *(other.study_id for other in same_uid)}
    patient = corrections.corrected(tx, header.study, study_id, node.default_issuer)
    studies.lock(tx, touched, [patient.patient])
    if tx.is_postgresql and not all(studies.find(tx, each) for each in touched):
        # Its patient was erased while we waited, so it starts afresh.
        _file(node, tx, stored, arrival, receipts.with_uid(tx, header.sop_instance_uid))
        return

    columns = receipts.header_columns(header, node.default_issuer)
    columns["pixels_sha256"] = arrival.digests.pixels
    columns |= {"patient_id": patient.patient_id, "issuer": patient.issuer or node.default_issuer}
    # Re-encoded by a router, or with private tags added: kept, and nothing else changes.
    alike = [other for other in same_uid if _says_the_same(other, columns, header)]
    # A sender may put an earlier header back. An archive that we ask merely still has it.
    fetched = alike and backfills.unfinished(tx, header.study.study_instance_uid)
    mere_copy = any(fetched or other.state != ReceiptState.SUPERSEDED for other in alike)
    rejected = header.sop_instance_uid in corrections.rejected_uids(tx, patient.study_instance_uid)
    state = ReceiptState.REJECTED if rejected else ReceiptState.CURRENT
    state = ReceiptState.SUPERSEDED if mere_copy else state
    camera = cameras.name_for(tx, node.settings, header, arrival.calling_ae)
    columns |= {"state": state, "camera": camera} | receipts.provenance_columns(header)
    receipt = _add_rows(tx, study_id, stored, arrival, columns)
    if mere_copy:
        return

    with studies.changing(tx, study_id) as study:
        if not (header.skip_reason or rejected):
            _queue(tx, study, receipt.id)
        refresh_arrival(node, tx, receipt)
        studies.update(tx, study_id, last_received_at=tx.now)
        if same_uid:
            _disputes_side(node, tx, study_id, arrival, same_uid)
            supersede_resent(node, tx, receipt.id)
    touched |= rejection.obey(node, tx, header, study_id, arrival.calling_ae)
    if same_uid or header.rejects or patient != studies.load_header(study.header):
        file_studies(node, tx, *touched)


def _queue(tx: Transaction, study: StudyRow, object_id: int) -> None:
    priority = Priority.BACKFILL if study.origin == Origin.BACKFILL else Priority.LIVE
    queue.enqueue(tx, study.id, object_id, study.model_hash, priority)
    if shadow := registry.shadow_hash(tx):
        queue.enqueue(tx, study.id, object_id, shadow, max(priority, Priority.SHADOW))


def _study_for(node: Node, tx: Transaction, header: Header) -> int:
    if study_id := studies.find_id(tx, header.study.study_instance_uid):
        return study_id
    model_hash = registry.active_hash(tx)
    if model_hash is None:
        raise DatabaseError("no model is active: `laserscar serve` activates one when it starts")
    rejection.lock_study_uid(tx, header.study.study_instance_uid)
    studies.lock_patient_id(tx, header.study.patient_id)
    patient = corrections.corrected(tx, header.study, None, node.default_issuer)
    origin, sends = Origin(node.settings.mode), node.settings.mode == "live"
    asked = backfills.unfinished(tx, header.study.study_instance_uid)
    if asked and asked.excluded == backfills.Exclusion.ERASED:
        raise RefusedObjectError("its patient was erased while it was being fetched")
    if asked and not asked.is_live:
        origin, sends = Origin.BACKFILL, sends and asked.sends
    key = node.patient_key(patient)
    study_id = studies.create(tx, patient, node.default_issuer, key, origin, sends, model_hash)
    index_study(node, tx, studies.get(tx, study_id))
    if patient.other_ids:
        triage_linked_again(tx, study_id)
    return study_id


def _says_the_same(other: ReceiptRow, columns: dict[str, object], header: Header) -> bool:
    return other.series_instance_uid == header.series_instance_uid and all(
        getattr(other, name) == value for name, value in columns.items()
    )


def _add_rows(
    tx: Transaction, study_id: int, stored: str, arrival: Arrival, columns: dict[str, Any]
) -> ReceiptRow:
    header = arrival.header
    of_object: dict[str, Any] = {
        "study_id": study_id,
        "report_id": None,
        "sop_class_uid": header.sop_class_uid,
        "sop_instance_uid": header.sop_instance_uid,
        "series_instance_uid": header.series_instance_uid,
        "transfer_syntax_uid": header.transfer_syntax_uid,
        "size": arrival.size,
        "sha256": arrival.sha256,
        "path": stored,
        "created_at": tx.now,
    }
    object_id: int = tx.insert(objects, **of_object)
    of_receipt: dict[str, Any] = columns | {
        "object_id": object_id,
        "corrects": False,
        "side_disputed": False,
        "dataset_sha256": arrival.digests.dataset,
        "calling_ae": arrival.calling_ae,
    }
    tx.insert(receipts_table, **of_receipt)
    audit.record(
        tx,
        audit.Action.OBJECT_RECEIVED,
        study_id,
        object=object_id,
        sop_instance_uid=header.sop_instance_uid,
        calling_ae=arrival.calling_ae,
    )
    return ReceiptRow(id=object_id, deleted_at=None, content=None, **of_object, **of_receipt)
