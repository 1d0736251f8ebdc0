"""The fingerprints and sketches by which a study's images are known again in a model's data."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import bindparam, select

from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.tables import image_marks, objects, scores
from laserscar_pacs.support.hashing import FINGERPRINT_LENGTH
from laserscar_pacs.support.progress import track

_EXPORTED = select(image_marks).where(image_marks.c.study_id.in_(bindparam("values")))
_SCORED = (
    select(scores.c.study_id, objects.c.sha256, *scores.c["crop_fingerprint", "sketch"])
    .join_from(scores, objects)
    .where(scores.c.study_id.in_(bindparam("values")))
)


def add(tx: Transaction, study_id: int, mark: str) -> None:
    tx.insert_if_new(image_marks, study_id=study_id, mark=mark)


def of_studies(tx: Transaction, study_ids: Iterable[int]) -> dict[int, set[str]]:
    """Return the marks of each study's images, as stored and as exported."""
    marks: dict[int, set[str]] = defaultdict(set)
    for ids in track(list(in_batches(sorted(study_ids))), "Reading the images' fingerprints"):
        for study_id, mark in tx.tuples(_EXPORTED, values=ids):
            marks[study_id].add(mark)
        for study_id, sha256, crop, sketch in tx.tuples(_SCORED, values=ids):
            marks[study_id].update(filter(None, [sha256[:FINGERPRINT_LENGTH], crop, sketch]))
    return marks
