"""When each destination last answered, and why its last check failed."""

from sqlalchemy import select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import ContactRow, destination_contacts


def note(tx: Transaction, destination: str, error: str | None = None) -> None:
    """Record that a destination has just answered, or with `error` that a check of it failed.

    The start and the end of an outage go into the audit trail.
    """
    tx.insert_if_new(destination_contacts, destination=destination, tried_at=tx.now)
    last_error = select(destination_contacts.c.error).filter_by(destination=destination)
    was_down = tx.scalar(last_error.with_for_update())
    if error and not was_down:
        audit.record(tx, audit.Action.DESTINATION_DOWN, destination=destination)
    elif was_down and not error:
        audit.record(tx, audit.Action.DESTINATION_BACK, destination=destination)
    named = destination_contacts.update().filter_by(destination=destination)
    answered = {} if error else {"answered_at": tx.now}
    tx.execute(named.values(tried_at=tx.now, error=error, **answered))


def by_destination(tx: Transaction) -> dict[str, ContactRow]:
    return {row.destination: row for row in tx.rows(ContactRow, select(destination_contacts))}
