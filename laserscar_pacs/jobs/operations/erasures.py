"""Finish erasures on SQLite, whose log keeps deleted rows while anyone is still reading them."""

from sqlalchemy import func, select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import audit_events
from laserscar_pacs.jobs.node import Node


def unfinished_erasure(tx: Transaction) -> int | None:
    """Return the audit event of the latest erasure, if the log has not been emptied since."""
    if tx.is_postgresql:
        return None
    own = audit_events.c
    erased = tx.scalar(select(func.max(own.id)).where(own.action == audit.Action.PATIENT_ERASED))
    done = select(own.details).where(own.action == audit.Action.ERASURE_FINISHED)
    last = tx.scalar(done.order_by(own.id.desc()).limit(1))
    return erased if erased and not (last and last["through"] >= erased) else None


def finish_erasures(node: Node) -> bool:
    """Empty the log if an erasure needs it and nobody holds it. Returns whether all is done."""
    with node.database.read() as tx:
        through = unfinished_erasure(tx)
    if not through:
        return True
    if not node.database.scrub():
        return False
    with node.database.write() as tx:
        audit.record(tx, audit.Action.ERASURE_FINISHED, through=through)
    return True
