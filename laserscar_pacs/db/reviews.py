"""People's reviews: append-only. `rules/reviewing.py` says which of them stand."""

from collections.abc import Collection

from sqlalchemy import bindparam, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import ReviewRow, reviews
from laserscar_pacs.rules.reviewing import Review, ReviewRole
from laserscar_pacs.rules.triage import EyeVerdict, Side

_OF_STUDY = select(reviews).filter_by(study_id=bindparam("study_id")).order_by(reviews.c.id)


def add(
    tx: Transaction,
    study_id: int,
    side: Side,
    review: Review,
    reason: str | None,
    why: str | None,
    contradicts: EyeVerdict | None,
) -> int:
    review_id: int = tx.insert(
        reviews,
        study_id=study_id,
        reviewer=review.reviewer,
        reviewed_at=review.at or tx.now,
        laterality=side,
        verdict=review.verdict,
        of_whole_eye=review.of_whole_eye,
        images=sorted(review.images),
        reason=reason,
        why=why,
        role=review.role,
        contradicts=contradicts,
    )
    return review_id


def rows_of_study(tx: Transaction, study_id: int) -> list[ReviewRow]:
    return tx.rows(ReviewRow, _OF_STUDY, study_id=study_id)


def of_study(tx: Transaction, study_id: int) -> list[Review]:
    return [_review(row) for row in rows_of_study(tx, study_id)]


def by_study(tx: Transaction, study_ids: Collection[int]) -> dict[int, list[Review]]:
    """Return the reviews of each of these studies, oldest first."""
    found: dict[int, list[Review]] = {study_id: [] for study_id in study_ids}
    query = select(reviews).where(reviews.c.study_id.in_(study_ids)).order_by(reviews.c.id)
    for row in tx.rows(ReviewRow, query):
        found[row.study_id].append(_review(row))
    return found


def _review(row: ReviewRow) -> Review:
    return Review(
        EyeVerdict(row.verdict),
        frozenset(row.images),
        row.of_whole_eye,
        row.reviewer,
        row.reviewed_at,
        ReviewRole(row.role) if row.role else None,
    )


def newest_id(tx: Transaction, study_id: int) -> int:
    return tx.scalar(select(func.max(reviews.c.id)).where(reviews.c.study_id == study_id)) or 0
