"""Ask for deliveries to be tried again, or give them up on purpose."""

from collections.abc import Sequence
from dataclasses import replace

from laserscar_pacs.config import Destination
from laserscar_pacs.db import audit, registry, reports, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import OutboxState, StudyState
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.db.work import contacts, outbox
from laserscar_pacs.errors import ConflictError, InputError
from laserscar_pacs.jobs.delivery.forward import allow_forwarding
from laserscar_pacs.jobs.delivery.route import EVIDENCE, evidence_wanted, route
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.evidence import add_evidence, stored_evidence
from laserscar_pacs.jobs.pipeline.report_content import content_of
from laserscar_pacs.jobs.pipeline.study_triage import triage_study
from laserscar_pacs.rules.triage import EyeVerdict
from laserscar_pacs.support.progress import track

MAY_BE_STALE = (
    "this message is older than the restore and clears an eye: check that the receiver has no "
    "newer result"
)


def resend_failed(node: Node, destination: str | None, actor: str) -> int:
    """Make every refused or waiting delivery due now. Returns how many there are."""
    names = _destination_names(node, destination)
    with node.database.write() as tx:
        contacts.end_pauses(tx, names)
        rows = outbox.find(tx, outbox.UNFINISHED, outbox_table.c.destination.in_(names))
    for found in rows:
        with node.database.write() as tx:
            studies.lock(tx, [found.study_id])
            row = outbox.get(tx, found.id)
            if row.state == OutboxState.REFUSED:
                outbox.update(tx, row, state=OutboxState.PENDING, declines=0)
            outbox.retry_now(tx, outbox_table.c.id == row.id)
            action = audit.Action.RESEND_REQUESTED
            audit.record(tx, action, row.study_id, actor, destination=row.destination)
    return len(rows)


def resend_studies(
    node: Node, study_instance_uids: Sequence[str], destination: str | None, actor: str
) -> int:
    """Queue each study's latest report, even one that was delivered or made in silent mode.

    Only the active model starts to route a patient: an earlier one may never have had evidence.
    """
    names = _destination_names(node, destination)
    destinations = [each for each in node.settings.destinations if each.name in names]
    with node.database.read() as tx:
        wanted = {studies.require_id(tx, uid): uid for uid in study_instance_uids}
        for study_id, uid in wanted.items():
            study = studies.get(tx, study_id)
            if study.state == StudyState.HELD:
                raise InputError(f"study {uid} is held: see `laserscar resolve {uid}`")
            if not reports.latest(tx, study_id):
                raise InputError(f"study {uid} has no report")
            if not study.sends and study.model_hash != registry.active_hash(tx):
                raise InputError(
                    f"study {uid} has never been sent, and its result is an earlier model's: "
                    f"run `laserscar rescore --study {uid}` first"
                )
    in_turn = track(wanted, "Queueing studies")
    return sum(_resend_study(node, study_id, destinations, actor) for study_id in in_turn)


def _resend_study(
    node: Node, study_id: int, destinations: Sequence[Destination], actor: str
) -> int:
    with node.database.read() as tx:
        study = studies.get(tx, study_id)
        judgement, report = (
            triage_study(node, tx, study, study.model_hash),
            reports.latest(tx, study_id),
        )
        assert report
        if judgement.unscored:  # it is not yet known whether a fresh report will follow
            raise ConflictError(f"study {study.study_instance_uid} is being scored: try again")
        holds = judgement.agrees_with(report)
        made = {EVIDENCE[each.sop_class_uid] for each in reports.evidence_of(tx, report.id)}
        missing = evidence_wanted(tx, judgement, destinations) - made if holds else set()
        content = replace(content_of(node, tx, judgement, report), revision=report.revision)
    names = [destination.name for destination in destinations]
    with (
        stored_evidence(node, judgement, content, missing) as evidence,
        node.database.write() as tx,
    ):
        studies.lock(tx, [study_id])
        now = studies.get(tx, study_id)
        if (now.version, now.revision) != (study.version, report.revision):
            raise ConflictError(f"study {study.study_instance_uid} has just changed: try again")
        studies.update(tx, study_id, sends=True)  # a report that is out needs its revisions
        allow_forwarding(tx, now, destinations)
        audit.record(tx, audit.Action.RESEND_REQUESTED, study_id, actor, destinations=names)
        if not holds:  # the node sends a fresh report instead
            with studies.changing(tx, study_id):
                studies.update(tx, study_id, unrevised_findings=None)
            return len(destinations)
        add_evidence(tx, study_id, report.id, evidence)
        outbox.supersede(tx, study_id, outbox_table.c.destination.in_(names))
        queued = route(node, tx, judgement, report.id, content, destinations, again=True)
        outbox.refresh_delivery(tx, study_id)
    return queued


def cancel_deliveries(
    node: Node, destination: str, study_instance_uids: Sequence[str], actor: str
) -> int:
    """Give up the deliveries to a destination that is gone, or that will never take them."""
    with node.database.write() as tx:
        which = [outbox.UNFINISHED, outbox_table.c.destination == destination]
        if study_instance_uids:
            ids = [studies.require_id(tx, uid) for uid in study_instance_uids]
            which.append(outbox_table.c.study_id.in_(ids))
        studies.lock(tx, {row.study_id for row in outbox.find(tx, *which)})
        rows = outbox.find(tx, *which)
        for row in rows:
            stored = row.state == OutboxState.COMMITTING
            outbox.update(tx, row, state=OutboxState.DELIVERED if stored else OutboxState.CANCELLED)
            action = audit.Action.DELIVERY_CANCELLED
            audit.record(tx, action, row.study_id, actor, destination=destination)
    return len(rows)


def refuse_stale_results(tx: Transaction) -> None:
    """After a restore, let a person decide on each waiting message that clears an eye.

    A message replaces its receiver's result, which may be a lost revision that found scars.
    """
    row = outbox_table.c
    for each in outbox.find(tx, row.state == OutboxState.PENDING, row.report_id.is_not(None)):
        assert each.report_id
        studies.lock(tx, [each.study_id])
        outbox.update(tx, each, attempts=each.attempts or 1)  # it may have gone since the backup
        eyes = reports.get(tx, each.report_id).findings["eyes"]
        if each.message is not None and EyeVerdict.ABSENT in eyes.values():
            outbox.update(tx, each, state=OutboxState.REFUSED, last_error=MAY_BE_STALE)


def _destination_names(node: Node, destination: str | None) -> list[str]:
    names = [each.name for each in node.settings.destinations]
    if node.settings.mode == "silent":
        raise InputError('nothing is sent in silent mode: set mode = "live" first')
    if not names:
        raise InputError("the settings name no destination")
    if destination and destination not in names:
        raise InputError(f'no destination is named "{destination}"; there are: {", ".join(names)}')
    return [destination] if destination else names
