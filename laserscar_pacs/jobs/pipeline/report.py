"""Triage each quiet, scored study, and report it when what there is to say has changed."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta

from laserscar_pacs.db import audit, corrections, patient_pairs, reports, standing, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReceiptState, StudyState
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.db.tables import reports as reports_table
from laserscar_pacs.db.work import outbox
from laserscar_pacs.dicom.objects.own_objects import Encoded
from laserscar_pacs.dicom.objects.report import build_report
from laserscar_pacs.errors import DatabaseError, LaserscarError
from laserscar_pacs.jobs.delivery.forward import forward
from laserscar_pacs.jobs.delivery.resend import resend_studies
from laserscar_pacs.jobs.delivery.route import evidence_wanted, route
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.evidence import Evidence, add_evidence, stored_evidence
from laserscar_pacs.jobs.pipeline.filing import file_studies, rivals
from laserscar_pacs.jobs.pipeline.refiling import suspend_contradicted_merges
from laserscar_pacs.jobs.pipeline.report_content import content_of
from laserscar_pacs.jobs.pipeline.sampling import draw_at_random
from laserscar_pacs.jobs.pipeline.study_triage import Judgement, triage_study
from laserscar_pacs.jobs.pipeline.switch_model import has_become_live, leave_outdated_model
from laserscar_pacs.reporting.content import ReportContent
from laserscar_pacs.reporting.summary import summarise
from laserscar_pacs.rules.reviewing import Image
from laserscar_pacs.rules.triage import Pathway
from laserscar_pacs.support.logs import describe

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)
PAGE = 10


@dataclass(frozen=True)
class Draft:
    """Triage's answer for one version of a study. `content` is None when no report is due."""

    judgement: Judgement
    content: ReportContent | None = None
    left_unrevised: bool = False  # its last report no longer holds, and is too old to revise
    evidence: frozenset[str] = frozenset()  # the kinds that some destination takes


def report_ready_studies(node: Node, stopping: Callable[[], bool] = lambda: False) -> bool:
    """Triage and report until no study is ready. Returns whether any was."""
    worked = False
    while not stopping():
        with node.database.read() as tx:
            ready = studies.ready_ids(tx, node.settings.triage.study_quiet_seconds, PAGE)
        for study_id in ready:
            try:
                report_study(node, study_id)
            except DatabaseError:
                raise
            except Exception as error:  # noqa: BLE001 - one study must not hold up the rest
                _show_failure(node, study_id, error)
        worked |= bool(ready)
        if len(ready) < PAGE:
            break
    return worked


def report_study(node: Node, study_id: int) -> None:
    suspend_contradicted_merges(node, study_id)
    _hold_if_under_two_patients(node, study_id)
    if leave_outdated_model(node, study_id):
        return
    _send_if_now_live(node, study_id)
    drafted = draft(node, study_id)
    if not drafted:
        return
    content = drafted.content
    encoded = build_report(content, node.settings.report) if content else None
    with stored_evidence(node, drafted.judgement, content, drafted.evidence) as evidence:
        committed = commit(node, drafted, encoded, evidence)
    if committed and content and encoded:
        about = {
            "study": content.study.study_instance_uid,
            "revision": content.revision,
            "report": encoded.sop_instance_uid,
            "images": sorted({image.sop_instance_uid for image in content.images}),
        }
        log.info("reported", extra=about)


def _hold_if_under_two_patients(node: Node, study_id: int) -> None:
    """Hold a study whose visit is filed under another patient too.

    Asked once for a study, not at each arrival, and after scoring, which sees through codecs.
    """
    with node.database.read() as tx:
        study = studies.find(tx, study_id)
        if not (study and any(rivals(node, tx, study))):
            return
    with node.database.write() as tx:
        if studies.find(tx, study_id):
            file_studies(node, tx, study_id)


def _send_if_now_live(node: Node, study_id: int) -> None:
    """Send the report of a backfilled study that has since arrived as live work."""
    with node.database.read() as tx:
        study = studies.find(tx, study_id)
    can_send = node.settings.mode == "live" and node.settings.destinations
    if study and has_become_live(study) and can_send and study.state == StudyState.IN_PROGRESS:
        resend_studies(node, [study.study_instance_uid], None, audit.NODE)


def draft(node: Node, study_id: int) -> Draft | None:
    """Triage a study and draft any report. None if it has stopped being ready meanwhile."""
    with node.database.read() as tx:
        study = studies.find(tx, study_id)  # first, so that any later change outdates its version
        if not study:
            return None
        judgement = triage_study(node, tx, study, study.model_hash)
        previous = reports.latest(tx, study_id)
        if not studies.is_ready(tx, study, node.settings.triage.study_quiet_seconds):
            return None
        if unscored := judgement.unscored:
            raise LaserscarError(f"image {unscored[0].receipt.sop_instance_uid} has no score")
        if not (previous or judgement.eyes) or (previous and judgement.agrees_with(previous)):
            return Draft(judgement)
        if previous and _too_old_to_revise(node, tx, judgement):
            return Draft(judgement, left_unrevised=True)
        destinations = node.settings.destinations if study.sends else ()
        wanted = evidence_wanted(tx, judgement, destinations)
        return Draft(
            judgement, content_of(node, tx, judgement, previous), evidence=frozenset(wanted)
        )


def commit(
    node: Node, draft: Draft, encoded: Encoded | None, evidence: Sequence[Evidence] = ()
) -> bool:
    """Store a draft. False if the study has changed since, or another worker reported it."""
    judgement, study_id = draft.judgement, draft.judgement.study.id
    with node.database.write() as tx:
        studies.lock(tx, [study_id])
        study = studies.find(tx, study_id)
        expected = (judgement.study.version, StudyState.IN_PROGRESS)
        if not study or (study.version, study.state) != expected:
            return False
        told = _what_it_tells(tx, study_id)
        standing.replace_images(tx, study_id, judgement.images)
        if told != _what_it_tells(tx, study_id):  # as after a change of thresholds
            studies.triage_later_again(tx, study)
        standing.replace_eyes(tx, study_id, judgement.eyes)
        studies.update(
            tx,
            study_id,
            state=_state_at_rest(tx, judgement),
            state_since=tx.now,
            pathway=judgement.pathway,
            awaits_review=judgement.awaits_review,
            unrevised_findings=judgement.findings if draft.left_unrevised else None,
            problem=None,
            retry_at=None,
            sampled=draw_at_random(node, tx, judgement),
        )
        patient_pairs.refresh_around(tx, node.matcher, [study_id])
        if draft.content and encoded:
            _add_report(node, tx, judgement, draft.content, encoded, evidence)
        elif study.sends:  # photographs can be due elsewhere without a new revision
            for destination in node.settings.destinations:
                forward(node, tx, judgement, destination, again=False)
        outbox.refresh_delivery(tx, study_id)
    return True


def _what_it_tells(tx: Transaction, study_id: int) -> set[Image]:
    """Return a study's photographs as its patient's later studies read them."""
    return set(standing.photographs_by_study(tx, [study_id])[study_id])


def _state_at_rest(tx: Transaction, judgement: Judgement) -> StudyState:
    if judgement.eyes:
        return StudyState.REPORTED
    withdrawn = corrections.is_withdrawn(tx, judgement.study.id)
    rejected = any(image.receipt.state == ReceiptState.REJECTED for image in judgement.images)
    return StudyState.WITHDRAWN if withdrawn or rejected else StudyState.NO_PHOTOGRAPHS


def is_past_revising(node: Node, tx: Transaction, study: StudyRow) -> bool:
    """Return whether a study is so old that rescoring leaves its report as it is."""
    days = node.settings.rescoring.revise_within_days
    return days is not None and study.photographed_on < tx.now.date() - timedelta(days)


def _too_old_to_revise(node: Node, tx: Transaction, judgement: Judgement) -> bool:
    study = judgement.study
    old = is_past_revising(node, tx, study)
    return bool((old and study.only_rescored) or study.unrevised_findings == judgement.findings)


def _add_report(
    node: Node,
    tx: Transaction,
    judgement: Judgement,
    content: ReportContent,
    encoded: Encoded,
    evidence: Sequence[Evidence],
) -> None:
    study, revision = studies.get(tx, judgement.study.id), content.revision
    report_id = tx.insert(
        reports_table,
        study_id=study.id,
        revision=revision,
        pathway=judgement.pathway or Pathway.MANUAL_REVIEW,
        summary=summarise(judgement.finding),
        findings=judgement.findings,
        model_hash=study.model_hash,
        created_at=tx.now,
    )
    reports.add_object(tx, study.id, report_id, **asdict(encoded))
    add_evidence(tx, study.id, report_id, evidence)
    studies.update(tx, study.id, revision=revision, reported_at=tx.now)
    if not study.revision:
        waited = tx.now - study.last_received_at
        studies.update(tx, study.id, turnaround_seconds=waited.total_seconds())
    outbox.supersede(tx, study.id)
    if study.sends:
        route(node, tx, judgement, report_id, content, node.settings.destinations)
    audit.record(
        tx,
        audit.Action.REPORT_CREATED,
        study.id,
        revision=revision,
        sop_instance_uid=encoded.sop_instance_uid,
    )


def _show_failure(node: Node, study_id: int, error: Exception) -> None:
    with node.database.write() as tx:
        studies.lock(tx, [study_id])
        study = studies.find(tx, study_id)
        if study and study.state == StudyState.IN_PROGRESS:
            log.error("could not report", extra={"study": study.study_instance_uid}, exc_info=error)
            studies.update(tx, study_id, problem=describe(error), retry_at=tx.now + RETRY_AFTER)
