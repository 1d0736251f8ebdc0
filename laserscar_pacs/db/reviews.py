"""People's reviews: append-only, and the latest on an image stands."""

from sqlalchemy import func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import ReviewRow, reviews
from laserscar_pacs.rules.reviewing import Review
from laserscar_pacs.rules.triage import EyeVerdict, Side


def add(
    tx: Transaction, study_id: int, side: Side, review: Review, reviewer: str, reason: str | None
) -> int:
    review_id: int = tx.insert(
        reviews,
        study_id=study_id,
        reviewer=reviewer,
        reviewed_at=tx.now,
        laterality=side,
        verdict=review.verdict,
        of_whole_eye=review.of_whole_eye,
        images=sorted(review.images),
        reason=reason,
    )
    return review_id


def rows_of_study(tx: Transaction, study_id: int) -> list[ReviewRow]:
    query = select(reviews).where(reviews.c.study_id == study_id)
    return tx.rows(ReviewRow, query.order_by(reviews.c.id))


def of_study(tx: Transaction, study_id: int) -> list[Review]:
    rows = rows_of_study(tx, study_id)
    return [Review(EyeVerdict(r.verdict), frozenset(r.images), r.of_whole_eye) for r in rows]


def newest_id(tx: Transaction, study_id: int) -> int:
    return tx.scalar(select(func.max(reviews.c.id)).where(reviews.c.study_id == study_id)) or 0
