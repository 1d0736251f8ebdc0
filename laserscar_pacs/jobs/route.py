"""Put a study's report, evidence and photographs in the outboxes of those who take them."""

from collections.abc import Sequence

from pydicom import uid
from sqlalchemy import select

from laserscar_pacs import routing
from laserscar_pacs.config import Destination
from laserscar_pacs.db import audit, outbox, reports
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import OutboxState
from laserscar_pacs.db.tables import objects
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.jobs.judge import Judgement

EVIDENCE = {uid.SecondaryCaptureImageStorage: "overlays", uid.EncapsulatedPDFStorage: "pdf"}

_row = outbox_table.c
# A failed attempt may have arrived all the same, and so may one that is under way.
_MAY_HAVE_ARRIVED = (
    _row.delivered_at.is_not(None) | (_row.attempts > 0) | _row.lease_token.is_not(None)
)


def evidence_wanted(
    tx: Transaction, judgement: Judgement, destinations: Sequence[Destination]
) -> set[str]:
    return {
        kind
        for destination in destinations
        for kind in destination.content
        if kind in EVIDENCE.values() and _takes_results(tx, judgement, destination)
    }


def route(
    tx: Transaction,
    judgement: Judgement,
    report_id: int,
    destinations: Sequence[Destination],
    *,
    again: bool = False,
) -> int:
    """The study must be locked. `again` repeats photographs too. Returns how many are queued."""
    study_id, queued = judgement.study.id, 0
    own = [(reports.objects_of(tx, report_id)[0], "report")] + [
        (each, EVIDENCE[each.sop_class_uid]) for each in reports.evidence_of(tx, report_id)
    ]
    for destination in destinations:
        if _takes_results(tx, judgement, destination):
            wanted = [each.id for each, kind in own if kind in destination.content]
            queued += outbox.add(tx, study_id, report_id, wanted, destination.name)
        queued += _forward(tx, judgement, destination, again)
    return queued


def _takes_results(tx: Transaction, judgement: Judgement, destination: Destination) -> bool:
    its = (_row.study_id == judgement.study.id, _row.destination == destination.name)
    earlier = outbox.find(tx, *its, _row.report_id.is_not(None), _MAY_HAVE_ARRIVED)
    return routing.takes_results(destination, judgement.pathway, bool(earlier))


def _forward(tx: Transaction, judgement: Judgement, destination: Destination, again: bool) -> int:
    if "photographs" not in destination.content:
        return 0
    study_id, eyes = judgement.study.id, {eye.side: eye.verdict for eye in judgement.eyes}
    sides = routing.sides_to_forward(destination, judgement.pathway, eyes)
    wanted = {i.receipt.id: i.receipt for i in judgement.reported_images if i.side in sides}
    wanted_uids = {receipt.sop_instance_uid for receipt in wanted.values()}
    rows = tx.all(
        select(outbox_table, objects.c.sop_instance_uid, _MAY_HAVE_ARRIVED.label("sent"))
        .join(objects, objects.c.id == _row.object_id)
        .where(_row.study_id == study_id, _row.destination == destination.name)
        .where(_row.report_id.is_(None), _row.state != OutboxState.SUPERSEDED)
    )
    has = set()
    for row in rows:
        recalled = row.state in (OutboxState.MISROUTED, OutboxState.RECALLED)
        if row.sop_instance_uid not in wanted_uids and row.sent:
            if not recalled:
                outbox.update(tx, row, state=OutboxState.MISROUTED)
                about = {"destination": destination.name, "object": row.object_id}
                audit.record(tx, audit.Action.MISROUTED, study_id, audit.NODE, **about)
        elif again or recalled or row.object_id not in wanted:
            if recalled or row.state in outbox.UNSENT:
                outbox.update(tx, row, state=OutboxState.SUPERSEDED)
        else:
            has.add(row.object_id)
    new = [each.id for each in wanted.values() if each.id not in has and not each.deleted_at]
    return outbox.add(tx, study_id, None, new, destination.name)
