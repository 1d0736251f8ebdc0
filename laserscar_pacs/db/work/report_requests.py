"""Site reports that were asked for on the web page. A row goes when its report is stored."""

from datetime import date

from sqlalchemy import select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import SiteReportRequestRow
from laserscar_pacs.db.tables import site_report_requests as requests
from laserscar_pacs.db.work import leases


def add(tx: Transaction, kind: str, since: date, until: date, test_set: bool, actor: str) -> None:
    """Queue a report. It replaces the requests of its kind that have failed."""
    tx.execute(requests.delete().where(requests.c.kind == kind, requests.c.error.is_not(None)))
    what = {"kind": kind, "since": since, "until": until, "test_set": test_set}
    tx.insert(requests, **what, actor=actor, requested_at=tx.now, due_at=tx.now, crashes=0)
    audit.record(tx, audit.Action.SITE_REPORT_REQUESTED, None, actor, kind=kind)


def unfinished(tx: Transaction) -> list[SiteReportRequestRow]:
    """Return the requests that wait, are being made or have failed, the oldest first."""
    return tx.rows(SiteReportRequestRow, select(requests).order_by(requests.c.id))


def next_due(tx: Transaction) -> SiteReportRequestRow | None:
    is_due = requests.c.error.is_(None) & leases.has_come(requests.c.due_at, tx.now)
    query = select(requests).where(is_due).order_by(requests.c.id).limit(1)
    return tx.row(SiteReportRequestRow, query)


def claim(tx: Transaction, seconds: float) -> SiteReportRequestRow | None:
    """Lease the next request. If an earlier lease on it ran out, that counts as a crash."""
    tx.lock_name("site reports")
    if not (found := next_due(tx)):
        return None
    if found.lease_token:
        tx.execute(requests.update().filter_by(id=found.id).values(crashes=found.crashes + 1))
    leases.take(tx, requests, [found.id], seconds)
    return tx.row(SiteReportRequestRow, select(requests).filter_by(id=found.id))


def complete(tx: Transaction, token: str) -> bool:
    """Remove the request that a token holds. Returns False if its lease has been lost."""
    return bool(tx.execute(requests.delete().filter_by(lease_token=token)).rowcount)


def fail(tx: Transaction, token: str, error: str) -> None:
    tx.execute(requests.update().filter_by(lease_token=token).values(lease_token=None, error=error))
