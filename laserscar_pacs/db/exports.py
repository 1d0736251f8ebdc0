"""The fingerprints of images that were exported for training, so that they are known again."""

from collections.abc import Collection

from sqlalchemy import select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import exported_images


def add(tx: Transaction, study_id: int, fingerprint: str) -> None:
    tx.insert_if_new(exported_images, study_id=study_id, fingerprint=fingerprint)


def of_studies(tx: Transaction, study_ids: Collection[int]) -> set[str]:
    query = select(exported_images.c.fingerprint).where(exported_images.c.study_id.in_(study_ids))
    return set(tx.execute(query).scalars())
