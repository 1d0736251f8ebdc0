"""Everything that needs a person. Problems are read from the state, so none can be forgotten."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from shlex import quote

from sqlalchemy import exists, func, select

from laserscar_pacs.db import site
from laserscar_pacs.db.audit import Action
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import Origin, OutboxState, RunState, StudyState
from laserscar_pacs.db.tables import OutboxRow, audit_events, objects, queue, reports, studies
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.db.work import heartbeats, outbox, runs
from laserscar_pacs.dicom.network.spool import has_room
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.purge import unmet_limits

PROCESSES = ("listener", "scorer", "reporter")
EVENTS_SHOWN_FOR = timedelta(hours=24)


@dataclass(frozen=True)
class Problem:
    kind: str
    detail: str
    remedy: str
    study_instance_uid: str | None = None


class _Delivery(OutboxRow):
    study_instance_uid: str


def find_problems(node: Node, tx: Transaction) -> Iterator[Problem]:
    yield from _of_the_node(node, tx)
    yield from _held_studies(tx)
    yield from _unscored_images(tx)
    yield from _unreported_studies(node, tx)
    yield from _deliveries(node, tx)
    yield from _misrouted(tx)
    yield from _rescoring(tx)
    for detail in unmet_limits(node, tx):
        yield Problem("retention", detail, "review or deliver them, or raise the limit")
    yield from _recent_events(tx)


def _of_the_node(node: Node, tx: Transaction) -> Iterator[Problem]:
    running = heartbeats.running(tx)
    if missing := [name for name in PROCESSES if name not in running]:
        yield Problem("not_running", f"no {' or '.join(missing)} is running", "laserscar serve")
    for beat in heartbeats.alive(tx):
        if beat.notice:
            detail = f"{beat.process} on {beat.host}: {beat.notice}"
            yield Problem("degraded", detail, "remove the cause, then restart the node")
    if since := site.held_since(tx):
        detail = (
            f"the node was restored to {since:%Y-%m-%d %H:%M:%S} UTC, and sends nothing. Any later "
            "images, reviews, corrections, erasures and changes of models or accounts are lost"
        )
        yield Problem("restored", detail, "repeat those, then: laserscar release")
    if node.store.root.is_dir() and not has_room(node.store.root):
        detail = f"the disk of {node.store.root} is full, so images are refused"
        yield Problem("disk_full", detail, "make room; the node goes on by itself")
    if node.settings.mode == "live" and not node.settings.destinations:
        remedy = 'add a [[destinations]] table, or set mode = "silent"'
        yield Problem("no_destination", "the node is live, and its reports go nowhere", remedy)


def _held_studies(tx: Transaction) -> Iterator[Problem]:
    for study in tx.all(select(studies).where(studies.c.state == StudyState.HELD)):
        rows = tx.all(
            select(outbox_table, reports.c.revision, reports.c.pathway)
            .outerjoin(reports, reports.c.id == outbox_table.c.report_id)
            .where(outbox_table.c.study_id == study.id, outbox.MAY_HAVE_ARRIVED)
            .order_by(outbox_table.c.id)
        )
        sent = ", ".join(
            dict.fromkeys(
                (f"revision {row.revision} ({row.pathway})" if row.revision else "a photograph")
                + f" was {'already' if row.delivered_at else 'perhaps'} sent to {row.destination}"
                for row in rows
            )
        )
        uid = study.study_instance_uid
        detail = f"{study.problem}; {sent or 'nothing was sent'}"
        yield Problem("held", detail, f"laserscar resolve {quote(uid)}", uid)


def _unscored_images(tx: Transaction) -> Iterator[Problem]:
    failing = (
        select(queue.c.last_error, func.count().label("images"), func.min(queue.c.study_id))
        .where(queue.c.last_error.is_not(None))
        .group_by(queue.c.last_error)
    )
    for error, images, study_id in tx.all(failing):
        uid = tx.scalar(select(studies.c.study_instance_uid).where(studies.c.id == study_id))
        remedy = "remove the cause, or send a lost image again; the node keeps trying"
        detail = f"{_count(images, 'image')} cannot be scored: {error}"
        yield Problem("scoring_failed", detail, remedy, uid if images == 1 else None)


def _unreported_studies(node: Node, tx: Transaction) -> Iterator[Problem]:
    deadline = timedelta(minutes=node.settings.report.deadline_minutes)
    quiet = timedelta(seconds=node.settings.triage.study_quiet_seconds)
    late = studies.c.state_since < tx.now - quiet - deadline
    # An archive's studies wait behind live work on purpose.
    late &= (studies.c.origin != Origin.BACKFILL) | ~exists().where(
        queue.c.study_id == studies.c.id
    )
    troubled = select(studies).where(
        studies.c.state == StudyState.IN_PROGRESS, late | studies.c.problem.is_not(None)
    )
    for study in tx.execute(troubled.order_by(studies.c.state_since)):
        if study.problem:
            detail = f"its report cannot be made: {study.problem}"
            remedy = "see the reporter's log, and grade the study by hand meanwhile"
            yield Problem("report_failed", detail, remedy, study.study_instance_uid)
        else:
            detail = f"not reported, and waiting since {study.state_since:%Y-%m-%d %H:%M} UTC"
            remedy = "check that a worker is running, and that its cron window opens"
            yield Problem("unreported", detail, remedy, study.study_instance_uid)


def _deliveries(node: Node, tx: Transaction) -> Iterator[Problem]:
    late_before = tx.now - timedelta(minutes=node.settings.report.deadline_minutes)
    known = {destination.name for destination in node.settings.destinations}
    unfinished = (
        select(outbox_table, studies.c.study_instance_uid)
        .join(studies, studies.c.id == outbox_table.c.study_id)
        .where(outbox.UNFINISHED, studies.c.state != StudyState.HELD)
    )
    stranded: Counter[str] = Counter()
    failing: Counter[tuple[str, str]] = Counter()
    for row in tx.rows(_Delivery, unfinished.order_by(outbox_table.c.id)):
        if row.destination not in known:
            stranded[row.destination] += 1
        elif row.state == OutboxState.REFUSED:
            detail = f"{row.destination} did not get its {_what(row)}: {row.last_error}"
            remedy = "remove the cause, then: laserscar resend"
            yield Problem("refused", detail, remedy, row.study_instance_uid)
        elif (row.delivered_at or row.queued_at) < late_before:
            yield _late_delivery(node, row)
        elif row.last_error:
            failing[row.destination, row.last_error] += 1
    for (name, error), count in failing.items():
        detail = f"{_count(count, 'object')} waiting for {name}: {error}"
        yield Problem("delivery_failing", detail, "laserscar doctor; the node keeps trying")
    for name, count in stranded.items():
        detail = f"{_count(count, 'object')} waiting for {name}, which is not in the settings"
        remedy = f"put it back, or: laserscar resend --cancel --destination {quote(name)}"
        yield Problem("unknown_destination", detail, remedy)


def _late_delivery(node: Node, row: _Delivery) -> Problem:
    uid = row.study_instance_uid
    if row.state == OutboxState.COMMITTING:
        cause = row.last_error or "no answer"
        detail = f"{row.destination} has not committed to its {_what(row)}: {cause}"
        return Problem("uncommitted", detail, "check that it can call the listener back", uid)
    idle = "the node is in silent mode" if node.settings.mode == "silent" else "not yet tried"
    detail = (
        f"its {_what(row)} has waited for {row.destination} since "
        f"{row.queued_at:%Y-%m-%d %H:%M} UTC: {row.last_error or idle}"
    )
    return Problem("undelivered", detail, "laserscar doctor; the node keeps trying", uid)


def _what(row: _Delivery) -> str:
    return "report" if row.report_id else "photograph"


def _misrouted(tx: Transaction) -> Iterator[Problem]:
    names = (studies.c.study_instance_uid, outbox_table.c.destination)
    query = select(*names, func.count()).join_from(outbox_table, studies).group_by(*names)
    for uid, name, count in tx.all(query.where(outbox_table.c.state == OutboxState.MISROUTED)):
        detail = f"{name} was sent {_count(count, 'photograph')} that it should no longer have"
        remedy = f"have it disregard them, then: laserscar studies recalled {quote(uid)}"
        yield Problem("misrouted", detail, remedy, uid)


def _rescoring(tx: Transaction) -> Iterator[Problem]:
    for run in runs.in_states(tx, [RunState.AWAITING_APPROVAL]):
        summary = runs.summary_of(run)
        detail = (
            f"rescoring run {run.id} would change {_count(summary.pathways_changed, 'pathway')} "
            f"in {summary.studies_compared}, and has revised nothing"
        )
        remedy = "laserscar models compare; then rescore --approve, or models rollback"
        yield Problem("awaiting_approval", detail, remedy)
    for run in runs.latest(tx, 1):
        if failed := runs.summary_of(run).studies_failed:
            detail = f"studies that run {run.id} could not rescore, and left as they were: {failed}"
            yield Problem("rescoring_failed", detail, "laserscar verify; the next run tries again")


def _recent_events(tx: Transaction) -> Iterator[Problem]:
    def recent(action: Action) -> list[dict[str, str]]:
        since = audit_events.c.at > tx.now - EVENTS_SHOWN_FOR
        query = select(audit_events.c.details).where(audit_events.c.action == action, since)
        return list(tx.execute(query).scalars())

    lost: Counter[tuple[str, str]] = Counter()
    refusals = {
        (e["sop_instance_uid"], e["calling_ae"], e["reason"]) for e in recent(Action.OBJECT_REFUSED)
    }
    for uid, caller, reason in sorted(refusals):
        if not tx.first(select(objects.c.id).where(objects.c.sop_instance_uid == uid)):
            lost[caller, reason] += 1
    for (caller, reason), count in lost.items():
        detail = f"{_count(count, 'object')} from {caller} refused in the last day: {reason}"
        yield Problem("object_refused", detail, "remove the cause, then send them again")
    for process, count in Counter(e["process"] for e in recent(Action.PROCESS_DIED)).items():
        detail = f"the {process} died {_count(count, 'time')} in the last day, and was restarted"
        yield Problem("process_died", detail, "see the log, and whether memory ran out")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
