"""The models that this site knows, and which of them is active."""

from dataclasses import dataclass

from sqlalchemy import select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import model_changes, models
from laserscar_pacs.triage import Thresholds

ACTIVE = "active"


@dataclass(frozen=True)
class Model:
    hash: str
    name: str
    thresholds: Thresholds


def add(tx: Transaction, model: Model) -> None:
    tx.insert_if_new(
        models,
        hash=model.hash,
        name=model.name,
        absent_below=model.thresholds.absent_below,
        present_from=model.thresholds.present_from,
        added_at=tx.now,
    )


def get(tx: Transaction, model_hash: str) -> Model:
    row = tx.execute(select(models).where(models.c.hash == model_hash)).one()
    return Model(row.hash, row.name, Thresholds(row.absent_below, row.present_from))


def active_hash(tx: Transaction) -> str | None:
    model_hash: str | None = tx.scalar(
        select(model_changes.c.model_hash)
        .where(model_changes.c.role == ACTIVE)
        .order_by(model_changes.c.id.desc())
        .limit(1)
    )
    return model_hash


def activate(tx: Transaction, model_hash: str, actor: str = audit.NODE) -> None:
    tx.lock_name("models")
    if active_hash(tx) != model_hash:
        tx.insert(model_changes, role=ACTIVE, model_hash=model_hash, changed_at=tx.now)
        audit.record(tx, audit.Action.MODEL_ACTIVATED, actor=actor, model=model_hash)
