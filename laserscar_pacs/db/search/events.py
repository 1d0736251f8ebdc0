"""Everything that has happened to a study: its scores, reviews, corrections and reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from laserscar_pacs.db import corrections, reviews, sample
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.scores import WITHOUT_MAP
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.db.states import ReviewReason
from laserscar_pacs.db.tables import (
    OutboxRow,
    ReportRow,
    ScoreRow,
    objects,
    outbox,
    reports,
    scores,
    studies,
)
from laserscar_pacs.rules.reviewing import ReviewRole
from laserscar_pacs.rules.triage import Level
from laserscar_pacs.support.progress import track

_ROLES: dict[str | None, str] = {
    ReviewRole.DISPUTES: ", disagreeing",
    ReviewRole.DECIDES: ", as the third",
    ReviewRole.WITHDRAWS: ", withdrawing their answer",
    ReviewRole.NOTED: ", which changed nothing",
    ReviewRole.MASKED: ", in the masked audit",
}


@dataclass(frozen=True)
class Event:
    """One thing that happened to a study."""

    study_instance_uid: str
    """The study's UID."""
    at: datetime
    """When it happened."""
    event: str
    """`score`, `review`, `masked_reading`, `correction`, `report` or `delivery`."""
    result: str | None = None
    """The outcome, such as a verdict or a pathway."""
    laterality: str | None = None
    """The side of the eye or the image."""
    probability: float | None = None
    """The probability of a score."""
    model: str | None = None
    """The hash of the model."""
    revision: int | None = None
    """The number of a report."""
    who: str | None = None
    """The person, or the destination."""
    sop_instance_uid: str | None = None
    """The UID of the image or the report."""
    detail: str | None = None
    """More about the event, in words."""
    why: str | None = None
    """A reviewer's reason, in their own words."""


class _Score(ScoreRow):
    """A score, with the UID of its image."""

    sop_instance_uid: str


class _Delivery(OutboxRow):
    """An outbox row, with the UID of its object and the revision of its report."""

    sop_instance_uid: str
    revision: int | None


def find(tx: Transaction, filters: Filters) -> Iterator[Event]:
    wanted = select(studies.c.id, studies.c.study_instance_uid)
    wanted = wanted.where(*conditions(tx, Level.STUDY, filters))
    ordered = tx.tuples(wanted.order_by(studies.c.photographed_on, studies.c.id))
    for study_id, uid in track(ordered, "Reading the history of the studies"):
        kinds = (_scores, _reviews, _corrections, _reports, _deliveries)
        found = [event for kind in kinds for event in kind(tx, study_id, uid)]
        yield from sorted(found, key=lambda event: event.at)


def _scores(tx: Transaction, study_id: int, uid: str) -> Iterator[Event]:
    scored = select(*WITHOUT_MAP, objects.c.sop_instance_uid).join_from(scores, objects)
    for row in tx.rows(_Score, scored.where(scores.c.study_id == study_id).order_by(scores.c.id)):
        yield Event(
            uid,
            row.scored_at,
            "score",
            row.defect_kind,
            probability=row.probability,
            model=row.model_hash,
            sop_instance_uid=row.sop_instance_uid,
            detail=f"frame {row.frame}, {row.backend}",
        )


def _reviews(tx: Transaction, study_id: int, uid: str) -> Iterator[Event]:
    readings = sample.readings_of_study(tx, study_id)
    masked = {reading.review_id for reading in readings}
    for each in (reading for reading in readings if not reading.review_id):
        yield Event(
            uid, each.read_at, "masked_reading", each.verdict, each.laterality, who=each.reader
        )
    for row in reviews.rows_of_study(tx, study_id):
        yield Event(
            uid,
            row.reviewed_at,
            "review",
            row.verdict,
            row.laterality,
            who=row.reviewer,
            sop_instance_uid=None if row.of_whole_eye else row.images[0].partition("/")[0],
            detail=("the whole eye" if row.of_whole_eye else "one image")
            + (f" ({ReviewReason(row.reason).caption.lower()})" if row.reason else "")
            + ", masked" * (row.id in masked)
            + _ROLES.get(row.role, ""),
            why=row.why,
        )


def _corrections(tx: Transaction, study_id: int, uid: str) -> Iterator[Event]:
    for row in corrections.ever_made(tx, study_id):
        yield Event(
            uid,
            row.made_at,
            "correction",
            row.kind,
            row.laterality,
            who=row.actor,
            sop_instance_uid=row.sop_instance_uid,
            detail=f"number {row.id}{', undone' if row.undone_at else ''}",
        )


def _reports(tx: Transaction, study_id: int, uid: str) -> Iterator[Event]:
    for row in tx.rows(
        ReportRow, select(reports).where(reports.c.study_id == study_id).order_by(reports.c.id)
    ):
        yield Event(
            uid,
            row.created_at,
            "report",
            row.pathway,
            model=row.model_hash,
            revision=row.revision,
            detail=row.summary,
        )


def _deliveries(tx: Transaction, study_id: int, uid: str) -> Iterator[Event]:
    sent = (
        select(outbox, objects.c.sop_instance_uid, reports.c.revision)
        .join(objects, objects.c.id == outbox.c.object_id)
        .outerjoin(reports, reports.c.id == outbox.c.report_id)
    )
    for row in tx.rows(_Delivery, sent.where(outbox.c.study_id == study_id).order_by(outbox.c.id)):
        yield Event(
            uid,
            row.delivered_at or row.queued_at,
            "delivery",
            row.state,
            revision=row.revision,
            who=row.destination,
            sop_instance_uid=row.sop_instance_uid,
            detail=row.last_error,
        )
