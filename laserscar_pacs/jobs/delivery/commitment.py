"""Storage commitment for our reports. The answer may come on any association, to any listener."""

import logging

from sqlalchemy import false, select

from laserscar_pacs.config import Destination
from laserscar_pacs.db import audit, reports, studies
from laserscar_pacs.db.states import OutboxState
from laserscar_pacs.db.tables import OutboxRow, commitments, objects
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.db.work import leases, outbox
from laserscar_pacs.dicom.network.commitment import CommitmentAnswer, ask_commitment
from laserscar_pacs.dicom.uids import new_uid
from laserscar_pacs.errors import NetworkError
from laserscar_pacs.jobs.node import Node

log = logging.getLogger(__name__)

RESOURCE_LIMITATION = 0x0213  # the one failure reason that passes
BUSY = "storage commitment: the archive is short of resources (reason 0213)"


def ask_for_commitment(node: Node, destination: Destination, claimed: OutboxRow) -> None:
    """Ask once, and arrange to ask again unless an answer comes."""
    error = _ask(node, destination, claimed) if destination.commitment else None
    with node.database.write() as tx:
        if row := outbox.lock_if_held(tx, claimed):
            waiting = row.state == OutboxState.COMMITTING
            wait = leases.back_off(row.attempts + 1) if error else leases.LONGEST_BACK_OFF
            outbox.update(tx, row, lease_token=None, due_at=tx.now + wait)
            if waiting and destination.commitment:
                outbox.update(tx, row, attempts=row.attempts + 1, last_error=error)
            elif waiting:  # the setting was turned off meanwhile
                outbox.update(tx, row, state=OutboxState.DELIVERED, last_error=None)


def record_answer(node: Node, answer: CommitmentAnswer) -> None:
    """Mark the delivery that an archive's answer is about as committed or refused."""
    with node.database.write() as tx:
        asked = tx.tuples(
            select(outbox_table.c.id, outbox_table.c.study_id, objects.c.sop_instance_uid)
            .select_from(outbox_table)
            .join(commitments, commitments.c.outbox_id == outbox_table.c.id)
            .join(objects, objects.c.id == outbox_table.c.object_id)
            .where(commitments.c.transaction_uid == answer.transaction_uid)
        )
        if not asked:
            log.warning("an answer came for a commitment that we did not ask for")
            return
        [(outbox_id, study_id, uid)] = asked
        studies.lock(tx, [study_id])
        row = outbox.get(tx, outbox_id)
        about = {"destination": row.destination, "report": uid}
        if row.state != OutboxState.COMMITTING:
            return
        if answer.failed.get(uid) == RESOURCE_LIMITATION:
            outbox.update(tx, row, last_error=BUSY)
        elif uid in answer.failed:
            reason = (
                "the archive would not commit to keeping the report (reason "
                f"{answer.failed[uid]:04X})"
            )
            replaced = outbox.find(
                tx,
                outbox_table.c.study_id == row.study_id,
                outbox_table.c.destination == row.destination,
                outbox_table.c.id > row.id,
                (outbox_table.c.object_id == row.object_id)
                | (outbox_table.c.report_id > row.report_id if row.report_id else false()),
            )
            state = OutboxState.SUPERSEDED if replaced else OutboxState.REFUSED
            outbox.update(tx, row, state=state, last_error=reason)
            audit.record(tx, audit.Action.DELIVERY_REFUSED, row.study_id, reason=reason, **about)
            log.error("commitment was refused", extra=about)
        elif uid in answer.committed:
            outbox.update(
                tx, row, state=OutboxState.DELIVERED, committed_at=tx.now, last_error=None
            )
            audit.record(tx, audit.Action.COMMITTED, row.study_id, **about)
            log.info("committed", extra=about)


def _ask(node: Node, destination: Destination, row: OutboxRow) -> str | None:
    """Send the request, and return the cause if it must soon be sent again."""
    transaction_uid = str(new_uid())
    with node.database.write() as tx:  # first, since the answer can outrun the request's response
        tx.insert(commitments, transaction_uid=transaction_uid, outbox_id=row.id, asked_at=tx.now)
        stored = reports.get_object(tx, row.object_id)
    try:
        answer = ask_commitment(
            destination,
            node.settings.listener.ae_title,
            transaction_uid,
            stored.sop_class_uid,
            stored.sop_instance_uid,
        )
    except NetworkError as error:
        about = {"destination": destination.name, "report": stored.sop_instance_uid}
        log.warning("could not ask for commitment", extra=about, exc_info=True)
        return f"storage commitment: {error}"
    if answer:
        record_answer(node, answer)
    return BUSY if answer and RESOURCE_LIMITATION in answer.failed.values() else None
