"""Leases on queue and outbox rows. A leased row's `due_at` is its expiry, so it frees itself."""

import logging
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Table, select

from laserscar_pacs.db.database import Database, Transaction
from laserscar_pacs.errors import DatabaseError

log = logging.getLogger(__name__)

LONGEST_BACK_OFF = timedelta(minutes=5)
CLOCK_SLACK = timedelta(seconds=30)  # a transaction reads the clock once, at its start


def back_off(failures: int) -> timedelta:
    return min(timedelta(seconds=2 ** min(failures, 16)), LONGEST_BACK_OFF)


def is_due(table: FromClause, now: datetime) -> ColumnElement[bool]:
    """Return whether a row's time has come, or the clock has been set back since it was given."""
    from_the_future = (table.c.queued_at > now + CLOCK_SLACK) & table.c.lease_token.is_(None)
    return has_come(table.c.due_at, now) | from_the_future


def has_come(moment: ColumnElement[Any], now: datetime) -> ColumnElement[bool]:
    """Return whether a moment has passed, or lies further ahead than anything is ever put off."""
    return (moment <= now) | (moment > now + LONGEST_BACK_OFF + CLOCK_SLACK)


def take(tx: Transaction, table: Table, ids: Sequence[int], seconds: float) -> str:
    token = uuid.uuid4().hex
    expiry = tx.now + timedelta(seconds=seconds)
    tx.execute(table.update().where(table.c.id.in_(ids)).values(lease_token=token, due_at=expiry))
    return token


def renew(tx: Transaction, table: Table, token: str, seconds: float) -> None:
    make_due(tx, table, tx.now + timedelta(seconds=seconds), table.c.lease_token == token)


def make_due(tx: Transaction, table: Table, moment: datetime, *which: ColumnElement[bool]) -> int:
    """Set when rows are due, and count them. One that is being changed elsewhere is passed over.

    To wait for it while holding the others would deadlock with whoever completes them one by one.
    """
    free = select(table.c.id).where(*which).with_for_update(skip_locked=True).correlate(None)
    return tx.execute(table.update().where(table.c.id.in_(free)).values(due_at=moment)).rowcount


def release(tx: Transaction, table: Table, token: str) -> None:
    """Free the rows that a token still holds, without counting a crash against them."""
    held = table.c.lease_token == token
    tx.execute(table.update().where(held).values(lease_token=None, due_at=tx.now))


@contextmanager
def renewing(database: Database, table: Table, token: str, seconds: float) -> Iterator[None]:
    done = threading.Event()

    def keep_renewing() -> None:
        while not done.wait(seconds / 4):
            try:
                with database.write() as tx:
                    renew(tx, table, token, seconds)
            except DatabaseError:
                log.warning("could not renew a lease", exc_info=True)

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
