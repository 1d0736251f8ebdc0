"""The one row that describes this installation."""

import hmac
from datetime import datetime

from sqlalchemy import select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import site


def device_uid(tx: Transaction) -> str:
    uid: str = tx.scalar(select(site.c.device_uid))
    return uid


def key_for(tx: Transaction, purpose: str) -> bytes:
    """Derive a secret key for one purpose. It is the same on each of the site's machines."""
    return hmac.digest(tx.scalar(select(site.c.secret)).encode(), purpose.encode(), "sha256")


def held_since(tx: Transaction) -> datetime | None:
    """Return when a restore put the node on hold, or None. Such a node sends nothing."""
    since: datetime | None = tx.scalar(select(site.c.held_since))
    return since


def update(tx: Transaction, **values: object) -> None:
    tx.execute(site.update().values(**values))
