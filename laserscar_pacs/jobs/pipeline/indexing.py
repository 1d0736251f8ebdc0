"""Keep the patient index true to the studies, and fill it for those of an earlier release."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import exists, select

from laserscar_pacs.db import corrections, patient_index, receipts, studies, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReceiptState
from laserscar_pacs.db.tables import StudyRow, TreatedEyeRow
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import RefusedObjectError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.study_day import believable_day
from laserscar_pacs.support.progress import step

PAGE = 500


def headers_of(node: Node, tx: Transaction, study_id: int) -> list[StudyHeader]:
    """Return a study's distinct headers, as they stand after any correction."""
    return [
        corrections.corrected(tx, header, study_id, node.default_issuer)
        for header in receipts.study_headers(tx, study_id)
    ]


def index_study(
    node: Node, tx: Transaction, study: StudyRow, headers: Sequence[StudyHeader] | None = None
) -> bool:
    """Index a study under its patient, and under any others whom its `headers` name.

    Returns whether its entries changed.
    """
    header = studies.load_header(study.header)
    named = headers_of(node, tx, study.id) if headers is None else headers
    rivals = (each.patient for each in named if node.matcher.conflict(each.patient, header.patient))
    day = believable_day(header, study.first_received_at.date())
    return patient_index.index_study(tx, node.matcher, study.id, [header.patient, *rivals], day)


def index_stored(node: Node) -> None:
    """Index all that has no entries yet. It changes no result, and can be interrupted."""
    eyes, made = tables.treated_eyes.c, tables.corrections.c
    indexed = exists().where(tables.patient_entries.c.treated_eye_id == eyes.id)
    unindexed_eyes = select(tables.treated_eyes).join(tables.corrections)
    with node.database.write() as tx:
        corrections.lock(tx)
        rows = tx.rows(TreatedEyeRow, unindexed_eyes.where(made.undone_at.is_(None), ~indexed))
        patient_index.index_eyes(tx, node.matcher, rows)
    own, last = tables.studies.c, 0
    unindexed = select(tables.studies).where(~patient_index.IS_INDEXED).order_by(own.id).limit(PAGE)
    with step("Indexing the patients of earlier studies") as indexing:
        while True:
            with node.database.write() as tx:
                corrections.lock(tx)
                page = tx.rows(StudyRow, unindexed.where(own.id > last))
                for study in page:
                    _complete_from_files(node, tx, study)
                    index_study(node, tx, studies.get(tx, study.id))
                    indexing.advance()
            if len(page) < PAGE:
                return
            last = page[-1].id


def _complete_from_files(node: Node, tx: Transaction, study: StudyRow) -> None:
    """Fill in the other IDs and the analysts' columns, which earlier releases did not keep."""
    has_other_ids = False
    for receipt in receipts.of_study(tx, study.id):
        try:
            sent = read_file_header(node.store.path(receipt.path))
        except (FileNotFoundError, RefusedObjectError):  # `verify` lists a lost file
            continue
        stored, columns = studies.load_header(receipt.header), receipts.provenance_columns(sent)
        if (renewed := with_other_ids(stored, sent.study)) != stored:
            columns["header"] = studies.dump_header(renewed)
            has_other_ids |= receipt.state == ReceiptState.CURRENT
        if any(columns.values()):
            receipts.update(tx, receipt.id, **columns)
    header = studies.load_header(study.header)
    columns = studies.demographic_columns(header, study.first_received_at.date())
    if has_other_ids:
        patient = header.patient
        for each in headers_of(node, tx, study.id):
            if not node.matcher.conflict(each.patient, patient):
                patient = patient.with_other_ids_of(each.patient)
        columns["header"] = studies.dump_header(header.with_patient(patient))
    studies.update(tx, study.id, **columns, change_number=study.change_number)


def with_other_ids(stored: StudyHeader, sent: StudyHeader) -> StudyHeader:
    """Return a receipt's header with its file's other IDs, unless it is another patient's now."""
    as_sent = (stored.patient_id, stored.patient_name) == (sent.patient_id, sent.patient_name)
    return replace(stored, other_ids=sent.other_ids) if as_sent else stored
