"""The fingerprints of images that were exported for training, so that they are known again."""

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import exported_images


def add(tx: Transaction, study_id: int, fingerprint: str) -> None:
    tx.insert_if_new(exported_images, study_id=study_id, fingerprint=fingerprint)
