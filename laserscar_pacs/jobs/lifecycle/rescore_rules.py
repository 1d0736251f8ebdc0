"""Apply today's rules, settings and gate to stored studies, or list what that would change.

Nothing else does so unasked: a stored study keeps its result until something about it changes.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import select

from laserscar_pacs.db import audit, corrections, patient_pairs, receipts, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.db.states import AT_REST, Priority, StudyState
from laserscar_pacs.db.tables import ReceiptRow, StudyRow
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import RefusedObjectError
from laserscar_pacs.jobs.lifecycle.outdated_scores import Rescorer
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline import filing, rejection, switch_model
from laserscar_pacs.jobs.pipeline.image_triage import refresh_study
from laserscar_pacs.jobs.pipeline.indexing import with_other_ids
from laserscar_pacs.jobs.pipeline.report import is_past_revising
from laserscar_pacs.jobs.pipeline.study_triage import triage_study
from laserscar_pacs.rules.header import Header
from laserscar_pacs.rules.triage import Level
from laserscar_pacs.support.progress import track

HELD = "it is held"
RELEASED = "it is no longer held"
SCORED = "an image that was skipped is scored"
REVISED = "its report is revised"
TOO_OLD = "its result changes, but its report is too old to be revised"
WORKLIST = "it joins or leaves the worklist"


@dataclass(frozen=True)
class RuleChange:
    """What today's rules change about one stored study."""

    study_instance_uid: str
    study_date: date | None
    pathway_before: str | None
    pathway_after: str | None  # None if it has none, or if that is not yet known
    change: str


def apply_rules(node: Node, filters: Filters, actor: str, *, dry_run: bool) -> Iterator[RuleChange]:
    """Go through the matching studies and their patients' others, and yield each that changes.

    Each patient is one short transaction. A dry run does the same work and rolls it back, so that
    its list is what would happen. The running node makes the revised reports.
    """
    own = studies_table.c
    with node.database.read() as tx:
        query = select(own.id).where(*conditions(tx, Level.STUDY, filters)).order_by(own.id)
        wanted = tx.scalars(query)
    seen: set[int] = set()
    listed: set[RuleChange] = set()  # a dry run holds two patients' studies at the turn of each
    rescorer = Rescorer(node)
    for study_id in (each for each in track(wanted, "Applying the rules") if each not in seen):
        with node.database.read() as tx:
            visits = _visits(tx, study_id)
        seen.update(visit.id for visit in visits)
        headers, new_scores = _read_headers(node, study_id), rescorer.score(visits)
        with _writing(node, dry_run=dry_run) as tx:
            corrections.lock(tx)
            studies.lock(tx, [study_id])
            rescorer.store(tx, _visits(tx, study_id), new_scores)
            changes = _apply_to_patient(node, tx, study_id, headers, actor)
        yield from (change for change in changes if change not in listed)
        listed.update(changes)


@contextmanager
def _writing(node: Node, *, dry_run: bool) -> Iterator[Transaction]:
    def is_real(_: logging.LogRecord) -> bool:
        return not dry_run

    filing.log.addFilter(is_real)
    try:
        with node.database.write() as tx:
            yield tx
            if dry_run:
                tx.connection.rollback()
    finally:
        filing.log.removeFilter(is_real)


def _visits(tx: Transaction, study_id: int) -> list[StudyRow]:
    study = studies.find(tx, study_id)
    return studies.sharing_history(tx, study) if study else []


def _read_headers(node: Node, study_id: int) -> dict[int, Header]:
    """Return the headers of a patient's stored files, by receipt, as today's reader has them."""
    with node.database.read() as tx:
        kept = [r for visit in _visits(tx, study_id) for r in receipts.of_study(tx, visit.id)]
    headers = {}
    for receipt in kept:
        # Without its file, what was read before stands. `verify` lists a file that is lost.
        with suppress(FileNotFoundError, RefusedObjectError):
            headers[receipt.id] = read_file_header(node.store.path(receipt.path))
    return headers


def _apply_to_patient(
    node: Node, tx: Transaction, study_id: int, headers: Mapping[int, Header], actor: str
) -> list[RuleChange]:
    before = _visits(tx, study_id)
    partners = _sharing_accessions(tx, before)
    for study in before:
        _renew_inputs(node, tx, study, headers)
    filing.settle(node, tx, [studies.get(tx, study.id) for study in before])
    changes = []
    held_too = [each for each in partners if studies.get(tx, each.id).state == StudyState.HELD]
    for study in before + held_too:
        if change := _conclude(node, tx, study):
            audit.record(tx, audit.Action.RULES_APPLIED, study.id, actor, change=change.change)
            changes.append(change)
    patient_pairs.refresh_around(tx, node.matcher, [study.id for study in before])
    return changes


def _sharing_accessions(tx: Transaction, visits: list[StudyRow]) -> list[StudyRow]:
    """Return the other patients' studies that can be held together with these."""
    own = studies_table.c
    numbers = {each.accession_number for each in visits} - {""}
    query = select(studies_table).where(own.accession_number.in_(numbers))
    return tx.rows(StudyRow, query.where(own.id.not_in([each.id for each in visits])))


def _renew_inputs(
    node: Node, tx: Transaction, study: StudyRow, headers: Mapping[int, Header]
) -> None:
    """Bring a study's receipts, scores and image results up to today's reading."""
    elsewhere: set[int] = set()
    for receipt in receipts.of_study(tx, study.id):
        if header := headers.get(receipt.id):
            _renew_receipt(tx, receipt, header)
            elsewhere |= rejection.obey(node, tx, header, study.id, receipt.calling_ae)
    filing.file_studies(node, tx, *(elsewhere - {study.id}))
    studies.update(tx, study.id, patient_key=node.patient_key(studies.load_header(study.header)))
    switch_model.queue_unscored(tx, study.id, study.model_hash, Priority.BACKFILL)
    refresh_study(node, tx, study.id)


def _renew_receipt(tx: Transaction, receipt: ReceiptRow, header: Header) -> None:
    stored, sent = studies.load_header(receipt.header), header.study
    # A person may have given it to another patient since, whose birth date is not in the file.
    as_sent = (stored.patient_id, stored.patient_name) == (sent.patient_id, sent.patient_name)
    if as_sent and not stored.possible_birth_dates:
        stored = replace(
            stored, birth_date=sent.birth_date, ambiguous_birth_dates=sent.ambiguous_birth_dates
        )
    receipts.update(
        tx,
        receipt.id,
        header=studies.dump_header(with_other_ids(stored, sent)),
        laterality=header.side,
        skip_reason=header.skip_reason,
        may_be_document=header.may_be_document,
    )


def _conclude(node: Node, tx: Transaction, before: StudyRow) -> RuleChange | None:
    """Have a study reported again if its findings have changed, or else store them quietly."""
    study = studies.get(tx, before.id)

    def change(words: str, pathway: str | None = None) -> RuleChange:
        return RuleChange(
            study.study_instance_uid, study.study_date, before.pathway, pathway, words
        )

    if study.state == StudyState.HELD:
        return None if before.state == StudyState.HELD else change(HELD)
    judgement = triage_study(node, tx, study, study.model_hash)
    at_rest, revises = study.state in AT_REST, switch_model.would_revise(tx, judgement)
    if at_rest and not (revises or judgement.unscored):
        switch_model.switch_quietly(tx, judgement, study.model_hash)
        moves = judgement.awaits_review != study.awaits_review
        return change(WORKLIST, judgement.pathway) if moves else None
    studies.triage_again(tx, study.id, by_rescoring=True)
    if before.state == StudyState.HELD:
        return change(RELEASED, judgement.pathway)
    if judgement.unscored:
        return change(SCORED) if before.state in AT_REST else None
    words = TOO_OLD if is_past_revising(node, tx, study) else REVISED
    return change(words, judgement.pathway) if revises else None
