"""The studies that a backfill has asked an archive for."""

from sqlalchemy import select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import BackfillRow, backfill_studies


def find(tx: Transaction, study_instance_uid: str) -> BackfillRow | None:
    named = backfill_studies.c.study_instance_uid == study_instance_uid
    return tx.row(BackfillRow, select(backfill_studies).where(named))


def unfinished(tx: Transaction, study_instance_uid: str) -> BackfillRow | None:
    asked = find(tx, study_instance_uid)
    return asked if asked and not asked.fetched_at else None


def begin(tx: Transaction, study_instance_uid: str, sends: bool) -> None:
    forget(tx, study_instance_uid)
    tx.insert(backfill_studies, study_instance_uid=study_instance_uid, sends=sends, asked_at=tx.now)


def finish(tx: Transaction, study_instance_uid: str) -> None:
    named = backfill_studies.c.study_instance_uid == study_instance_uid
    tx.execute(backfill_studies.update().where(named).values(fetched_at=tx.now))


def forget(tx: Transaction, study_instance_uid: str) -> None:
    named = backfill_studies.c.study_instance_uid == study_instance_uid
    tx.execute(backfill_studies.delete().where(named))
