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
    """A secret that is the same on each of the site's machines."""
    return hmac.digest(tx.scalar(select(site.c.secret)).encode(), purpose.encode(), "sha256")


def held_since(tx: Transaction) -> datetime | None:
    """Set by a restore. Nothing is sent or offered until a person releases the node."""
    since: datetime | None = tx.scalar(select(site.c.held_since))
    return since


def update(tx: Transaction, **values: object) -> None:
    tx.execute(site.update().values(**values))
