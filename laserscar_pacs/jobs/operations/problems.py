"""Everything that needs a person. Problems are read from the state, so none can be forgotten."""

import os
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from shlex import quote

from sqlalchemy import exists, func, select

from laserscar_pacs.db import feed, site
from laserscar_pacs.db.audit import Action
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import Origin, OutboxState, RunState, StudyState
from laserscar_pacs.db.tables import StudyRow, audit_events, objects, queue, reports, studies
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.db.work import heartbeats, outbox, runs
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.deliveries import Backlog, DestinationStatus, read_destinations
from laserscar_pacs.jobs.operations.doubts import find_doubts
from laserscar_pacs.jobs.operations.erasures import unfinished_erasure
from laserscar_pacs.jobs.operations.folder_health import folder_problems
from laserscar_pacs.jobs.operations.limits import limit_problems
from laserscar_pacs.jobs.operations.problem import Problem
from laserscar_pacs.jobs.operations.purge import unmet_limits
from laserscar_pacs.jobs.operations.reconciliation import find_archive_problems
from laserscar_pacs.net.spool import has_room
from laserscar_pacs.support.captions import counted, moment

PROCESSES = ("listener", "scorer", "reporter")
EVENTS_SHOWN_FOR = timedelta(hours=24)
SET_BACK = timedelta(minutes=1)  # a wait that began further ahead is of unknown length
FALTERING_AFTER = timedelta(seconds=2 * heartbeats.INTERVAL_SECONDS)
NAMED_REFUSALS = 5  # of one destination and cause; more are summed up in one problem
_UNFINISHED = (outbox.UNFINISHED, studies.c.state != StudyState.HELD)


def find_problems(node: Node, tx: Transaction) -> Iterator[Problem]:
    yield from _of_the_node(node, tx)
    yield from _held_studies(tx)
    yield from find_doubts(tx)
    yield from find_archive_problems(node, tx)
    yield from folder_problems(node, tx)
    yield from limit_problems(node, tx)
    yield from _unscored_images(tx)
    yield from _unreported_studies(node, tx)
    yield from _deliveries(node, tx)
    yield from _misrouted(tx)
    yield from _rescoring(tx)
    for detail in unmet_limits(node, tx):
        yield Problem(
            "retention",
            detail,
            "Review or deliver these studies, or raise the limit under [retention].",
        )
    for reason, count in feed.count_refusals(tx).items():
        remedy = (
            "List them with `laserscar messages list`. Have each message sent again, or make its "
            "change by hand and then dismiss it."
        )
        yield Problem(
            "message_refused", f"{counted(count, 'HL7 message')} refused: {reason}", remedy
        )
    yield from _recent_events(tx)


def _of_the_node(node: Node, tx: Transaction) -> Iterator[Problem]:
    running = heartbeats.running(tx)
    needed = [*PROCESSES, *["watcher"] * bool(node.settings.folders)]
    missing = [name for name in needed if name not in running]
    faltering = any(tx.now - beat.seen_at > FALTERING_AFTER for beat in heartbeats.alive(tx))
    if (missing or faltering) and node.database.is_locked():
        detail = "another program holds the database's write lock, so images are refused"
        yield Problem(
            "database_locked",
            detail,
            "End that program's transaction. The node then continues by itself.",
        )
    elif missing:
        yield Problem(
            "not_running",
            f"no {' or '.join(missing)} is running",
            "Start the node with: laserscar serve",
        )
    for beat in heartbeats.alive(tx):
        if beat.notice:
            detail = f"{beat.process} on {beat.host}: {beat.notice}"
            yield Problem("degraded", detail, "Fix the cause, and then restart the node.")
    if since := site.held_since(tx):
        detail = (
            f"the node was restored to {moment(since)}, and sends nothing. Any later "
            "images, reviews, corrections, erasures and changes of models or accounts are lost"
        )
        yield Problem("restored", detail, "Repeat those changes, and then run: laserscar release")
    if node.store.root.is_dir() and not has_room(node.store.root):
        detail = f"the disk of {node.store.root} is full, so images are refused"
        yield Problem(
            "disk_full", detail, "Free some space on that disk. The node then continues by itself."
        )
    for folder in (node.store.root / name for name in ("incoming", "images")):
        if node.store.root.is_dir() and not os.access(folder, os.W_OK | os.X_OK):
            detail = f"{folder} cannot be written to, so images are refused"
            yield Problem(
                "store_read_only", detail, "Repair the folder's mount or its permissions."
            )
    if unfinished_erasure(tx):
        detail = (
            "an erased patient's rows are still in the database's log, because a running query "
            "keeps the log open"
        )
        yield Problem(
            "erasure_unfinished",
            detail,
            "End that query. The running node then finishes the erasure.",
        )
    if node.settings.mode == "live" and not node.settings.destinations:
        remedy = 'Add a [[destinations]] table to the settings, or set mode = "silent".'
        yield Problem(
            "no_destination", "the node is live, and it has no destination for its reports", remedy
        )


def _held_studies(tx: Transaction) -> Iterator[Problem]:
    for study in tx.rows(StudyRow, select(studies).where(studies.c.state == StudyState.HELD)):
        rows = tx.tuples(
            select(outbox_table.c.destination, outbox_table.c.delivered_at)
            .add_columns(reports.c.revision, reports.c.pathway)
            .outerjoin(reports, reports.c.id == outbox_table.c.report_id)
            .where(outbox_table.c.study_id == study.id, outbox.MAY_HAVE_ARRIVED)
            .order_by(outbox_table.c.id)
        )
        sent = ", ".join(
            dict.fromkeys(
                (f"revision {revision} ({pathway})" if revision else "a photograph")
                + f" was {'already' if delivered_at else 'perhaps'} sent to {destination}"
                for destination, delivered_at, revision, pathway in rows
            )
        )
        uid = study.study_instance_uid
        detail = f"{study.problem}; {sent or 'nothing was sent'}"
        yield Problem(
            "held",
            detail,
            f"See what arrived, and decide what is right, with: laserscar resolve {quote(uid)}",
            uid,
        )


def _unscored_images(tx: Transaction) -> Iterator[Problem]:
    failing = (
        select(queue.c.last_error, func.count().label("images"), func.min(queue.c.study_id))
        .where(queue.c.last_error.is_not(None))
        .group_by(queue.c.last_error)
    )
    for error, images, study_id in tx.tuples(failing):
        uid = tx.scalar(select(studies.c.study_instance_uid).where(studies.c.id == study_id))
        remedy = (
            "Fix the cause. If an image's file is lost, send the image again. The node keeps "
            "trying."
        )
        detail = f"{counted(images, 'image')} cannot be scored: {error}"
        yield Problem("scoring_failed", detail, remedy, uid if images == 1 else None)


def _unreported_studies(node: Node, tx: Transaction) -> Iterator[Problem]:
    deadline = timedelta(minutes=node.settings.report.deadline_minutes)
    quiet = timedelta(seconds=node.settings.triage.study_quiet_seconds)
    in_time = studies.c.state_since.between(tx.now - quiet - deadline, tx.now + quiet + SET_BACK)
    # An archive's studies wait behind live work on purpose.
    queued = exists().where(queue.c.study_id == studies.c.id)
    late = ~in_time & ((studies.c.origin != Origin.BACKFILL) | ~queued)
    troubled = select(studies).where(
        studies.c.state == StudyState.IN_PROGRESS, late | studies.c.problem.is_not(None)
    )
    for study in tx.rows(StudyRow, troubled.order_by(studies.c.state_since)):
        if study.problem:
            detail = f"its report cannot be made: {study.problem}"
            remedy = (
                "Look for the cause in the node's log. Meanwhile, have the study graded by hand."
            )
            yield Problem("report_failed", detail, remedy, study.study_instance_uid)
        else:
            detail = f"not reported, and waiting since {moment(study.state_since)}"
            remedy = "Check that a worker is running, and that worker.cron allows it to score now."
            yield Problem("unreported", detail, remedy, study.study_instance_uid)


def _deliveries(node: Node, tx: Transaction) -> Iterator[Problem]:
    known = [destination.name for destination in node.settings.destinations]
    for status in read_destinations(node, tx):
        yield from _of_destination(node, tx, status)
        for backlog in status.of(OutboxState.REFUSED).backlogs:
            yield from _refusals(tx, backlog)
    name = outbox_table.c.destination
    stranded = select(name, func.count()).join(studies).where(*_UNFINISHED, name.not_in(known))
    for gone, count in tx.tuples(stranded.group_by(name)):
        detail = f"{counted(count, 'object')} waiting for {gone}, which is not in the settings"
        remedy = (
            "Put the destination back in the settings, or cancel its deliveries with: laserscar "
            f"resend --cancel --destination {quote(gone)}"
        )
        yield Problem("unknown_destination", detail, remedy)


def _of_destination(node: Node, tx: Transaction, status: DestinationStatus) -> Iterator[Problem]:
    """Yield a destination's problems. An outage is one, however many studies wait."""
    name, remedy = (
        status.destination.name,
        "Run `laserscar doctor` to test the destination. The node keeps trying.",
    )
    late_before = tx.now - timedelta(minutes=node.settings.report.deadline_minutes)

    def is_late(queued_at: datetime) -> bool:
        return not late_before <= queued_at <= tx.now + SET_BACK

    answered = status.answered_at
    contact = f"Last contact: {moment(answered) if answered else 'none'}"
    pending, committing = status.of(OutboxState.PENDING), status.of(OutboxState.COMMITTING)
    if pending.oldest and (is_late(pending.oldest) or pending.failing):
        idle = "the node is in silent mode" if node.settings.mode == "silent" else "not yet tried"
        detail = (
            f"{counted(pending.waiting, 'object')} waiting for {name}, the oldest since "
            f"{moment(pending.oldest)}: {pending.delivery_error or idle}. {contact}"
        )
        kind = "undelivered" if is_late(pending.oldest) else "delivery_failing"
        yield Problem(kind, detail, remedy, destination=name)
    elif status.check_error:
        detail = f"{name} does not answer: {status.check_error}. {contact}"
        yield Problem("destination_down", detail, remedy, destination=name)
    if committing.oldest and (is_late(committing.oldest) or committing.failing):
        cause = committing.delivery_error or "no answer"
        detail = (
            f"{name} has not committed to {counted(committing.waiting, 'object')}, the oldest "
            f"since {moment(committing.oldest)}: {cause}"
        )
        kind = "uncommitted" if is_late(committing.oldest) else "delivery_failing"
        yield Problem(
            kind,
            detail,
            "Check that the destination can connect to the node's listener, to confirm the "
            "storage.",
            destination=name,
        )


def _refusals(tx: Transaction, backlog: Backlog) -> Iterator[Problem]:
    name, error = backlog.destination, backlog.last_error
    remedy = "Fix the cause, and then run: laserscar resend"
    if backlog.count > NAMED_REFUSALS:
        detail = (
            f"{name} did not get {counted(backlog.count, 'object')}, the oldest since "
            f"{moment(backlog.oldest)}: {error}"
        )
        yield Problem("refused", detail, remedy, destination=name)
        return
    row = outbox_table.c
    alike = (row.destination == name, row.state == backlog.state, row.last_error == error)
    query = select(studies.c.study_instance_uid, row.report_id).join_from(outbox_table, studies)
    for uid, report_id in tx.tuples(query.where(*_UNFINISHED, *alike).order_by(row.id)):
        detail = f"{name} did not get its {'report' if report_id else 'photograph'}: {error}"
        yield Problem("refused", detail, remedy, uid, name)


def _misrouted(tx: Transaction) -> Iterator[Problem]:
    names = (studies.c.study_instance_uid, outbox_table.c.destination)
    counts = (func.count(), func.count(outbox_table.c.report_id))
    query = select(*names, *counts).join_from(outbox_table, studies).group_by(*names)
    astray = outbox_table.c.state == OutboxState.MISROUTED
    for uid, name, count, results in tx.tuples(query.where(astray)):
        detail = f"{name} was sent {counted(count, 'photograph')} that it should no longer have"
        if results:
            detail = f"{name} was sent {counted(count, 'result')} under the wrong patient"
        remedy = (
            "Tell the destination's users to ignore them, and then run: laserscar studies "
            f"recalled {quote(uid)}"
        )
        yield Problem("misrouted", detail, remedy, uid)


def _rescoring(tx: Transaction) -> Iterator[Problem]:
    for run in runs.in_states(tx, [RunState.AWAITING_APPROVAL]):
        summary = runs.summary_of(run)
        detail = (
            f"rescoring run {run.id} would change {counted(summary.pathways_changed, 'pathway')} "
            f"in {counted(summary.studies_compared, 'study', 'studies')}, so it waits for approval"
        )
        remedy = (
            "Check the changes with `laserscar models compare`. Then run `laserscar rescore "
            "--approve`, or go back with `laserscar models rollback`."
        )
        yield Problem("awaiting_approval", detail, remedy)
    for run in runs.latest(tx, 1):
        if failed := runs.summary_of(run).studies_failed:
            detail = f"studies that run {run.id} could not rescore, and left as they were: {failed}"
            yield Problem(
                "rescoring_failed",
                detail,
                "Run `laserscar verify` to find damaged files. The next run tries again.",
            )


def _recent_events(tx: Transaction) -> Iterator[Problem]:
    def recent(action: Action) -> list[dict[str, str]]:
        since = audit_events.c.at > tx.now - EVENTS_SHOWN_FOR
        query = select(audit_events.c.details).where(audit_events.c.action == action, since)
        return tx.scalars(query)

    lost: Counter[tuple[str, str]] = Counter()
    refusals = Counter(
        (e["sop_instance_uid"], e["calling_ae"], e["reason"]) for e in recent(Action.OBJECT_REFUSED)
    )
    for (uid, caller, reason), times in sorted(refusals.items()):
        if not tx.any(select(objects.c.id).where(objects.c.sop_instance_uid == uid)):
            lost[caller, reason] += 1 if uid else times  # without a UID, each may be another
    for (caller, reason), count in lost.items():
        detail = f"{counted(count, 'object')} from {caller} refused in the last day: {reason}"
        yield Problem("object_refused", detail, "Fix the cause, and then send the objects again.")
    for process, count in Counter(e["process"] for e in recent(Action.PROCESS_DIED)).items():
        detail = f"the {process} died {counted(count, 'time')} in the last day, and was restarted"
        yield Problem(
            "process_died",
            detail,
            "Look for the cause in the node's log, and check whether the machine ran out of "
            "memory.",
        )
