"""Ask for deliveries to be tried again, or give them up on purpose."""

from collections.abc import Sequence

from laserscar_pacs.db import audit, outbox, reports, studies
from laserscar_pacs.db.states import OutboxState, StudyState
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.node import Node

_UNFINISHED = outbox_table.c.state.in_([*outbox.OPEN, OutboxState.REFUSED])


def resend_failed(node: Node, destination: str | None, actor: str) -> int:
    """Make every refused or waiting delivery due now. Returns how many there are."""
    names = _destination_names(node, destination)
    with node.database.read() as tx:
        rows = outbox.find(tx, _UNFINISHED, outbox_table.c.destination.in_(names))
    for found in rows:
        with node.database.write() as tx:
            studies.lock(tx, [found.study_id])
            row = outbox.get(tx, found.id)
            if row.state == OutboxState.REFUSED:
                outbox.update(tx, row, state=OutboxState.PENDING)
            outbox.retry_now(tx, outbox_table.c.id == row.id)
            action = audit.Action.RESEND_REQUESTED
            audit.record(tx, action, row.study_id, actor, destination=row.destination)
    return len(rows)


def resend_studies(
    node: Node, study_instance_uids: Sequence[str], destination: str | None, actor: str
) -> int:
    """Queue each study's latest report, even one that was delivered or made in silent mode."""
    names = _destination_names(node, destination)
    with node.database.write() as tx:
        wanted = {studies.require_id(tx, uid): uid for uid in study_instance_uids}
        studies.lock(tx, wanted)
        for study_id, uid in wanted.items():
            if studies.get(tx, study_id).state == StudyState.HELD:
                raise InputError(f"study {uid} is held: see `laserscar resolve {uid}`")
            if studies.get(tx, study_id).unrevised_findings:  # send a fresh report instead
                studies.update(tx, study_id, unrevised_findings=None)
                studies.raise_version(tx, study_id)
            report = reports.latest(tx, study_id)
            if not report:
                raise InputError(f"study {uid} has no report")
            outbox.supersede(tx, study_id, outbox_table.c.destination.in_(names))
            original = reports.objects_of(tx, report.id)[0]
            outbox.add_report(tx, study_id, report.id, original.id, names)
            studies.update(tx, study_id, sends=True)  # a report that is out needs its revisions
            outbox.show_delivery(tx, study_id)
            audit.record(tx, audit.Action.RESEND_REQUESTED, study_id, actor, destinations=names)
    return len(wanted) * len(names)


def cancel_deliveries(
    node: Node, destination: str, study_instance_uids: Sequence[str], actor: str
) -> int:
    """For a destination that is gone for good, or a report that it will never take."""
    with node.database.write() as tx:
        which = [_UNFINISHED, outbox_table.c.destination == destination]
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


def _destination_names(node: Node, destination: str | None) -> list[str]:
    names = [each.name for each in node.settings.destinations]
    if node.settings.mode == "silent":
        raise InputError('nothing is sent in silent mode: set mode = "live" first')
    if not names:
        raise InputError("the settings name no destination")
    if destination and destination not in names:
        raise InputError(f'no destination is named "{destination}"; there are: {", ".join(names)}')
    return [destination] if destination else names
