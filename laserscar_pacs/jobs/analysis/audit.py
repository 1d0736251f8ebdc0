"""What the masked audit found, and how far graders agree with one another."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, tzinfo
from itertools import groupby
from typing import Literal

from sqlalchemy import ColumnElement, exists, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.sample import ITS_READING
from laserscar_pacs.db.tables import (
    ReviewRow,
    drawn_eyes,
    masked_readings,
    reviews,
    standing_eyes,
    studies,
)
from laserscar_pacs.measure.rates import Rate, kappa, rate
from laserscar_pacs.rules.reviewing import Decider, ReviewRole
from laserscar_pacs.rules.triage import EyeVerdict, Side

ANSWERS = (EyeVerdict.PRESENT, EyeVerdict.ABSENT)

_drawn, _reading, _review, _study = drawn_eyes.c, masked_readings.c, reviews.c, studies.c
_PATIENT = func.coalesce(_study.patient_key, _study.study_instance_uid)


@dataclass(frozen=True)
class AuditedEye:
    """An eye that was drawn, with the model's answer and the graders'."""

    patient: str  # shared by the eyes and visits of one patient
    study_id: int
    study_instance_uid: str
    side: Side
    model_hash: str
    said: EyeVerdict | None  # by the model when it was drawn; None if a person or history decided
    found: EyeVerdict | None  # after any third grader's decision; None until it is read
    read_as: EyeVerdict | None  # by the masked graders themselves


@dataclass(frozen=True)
class Audit:
    """What the masked audit found in the eyes that the model alone had cleared."""

    drawn: int
    graded: int
    cannot_judge: int
    missed: Rate  # found scarred, of those that could be judged
    eyes: list[AuditedEye]
    others_drawn: int  # among which the cleared eyes were hidden
    present_overturned: Rate  # of those others, the ones that the model called present

    @property
    def overruled(self) -> int:
        """The cleared eyes in which a masked grader saw scars, and a third grader did not."""
        present = EyeVerdict.PRESENT
        return sum(eye.read_as is present and eye.found is not present for eye in self.eyes)


@dataclass(frozen=True)
class Sample:
    """How often the masked audit overturned the model, of the eyes that a person could judge."""

    absent_overturned: Rate
    """The cleared eyes in which the audit found scars."""
    present_overturned: Rate
    """The eyes that the model called `present`, and in which the audit found none."""


@dataclass(frozen=True)
class GraderWork:
    """How many answers of each kind one grader gave."""

    name: str
    reviews: int  # neither masked nor as the third
    masked_readings: int
    third_readings: int


@dataclass(frozen=True)
class ThirdReading:
    """A third grader's decision on an eye that two others disagreed about."""

    study_instance_uid: str
    side: Side
    at: datetime
    decided_by: str
    verdict: EyeVerdict
    upheld: Literal["first", "second", "neither"]


@dataclass(frozen=True)
class Graders:
    """The graders' work in a period, and how far they agreed."""

    work: list[GraderWork]
    agreement: Rate  # of a masked reading with another person's answer, where both could judge
    kappa: float | None  # Cohen's, of those pairs; None if all of them are one answer
    disagreements: int  # masked or not
    third_readings: list[ThirdReading]
    waiting: int  # eyes that wait for a third now, whatever the period


@dataclass(frozen=True)
class _Decision:
    """A dispute over an eye, and the reviews that ended it."""

    dispute: ReviewRow
    third: ReviewRow
    standing: ReviewRow  # the third's, unless they have corrected it or were overruled


def read_audit(tx: Transaction, since: date, until: date) -> Audit:
    """Return the audit's result for the studies of these dates, both included."""
    eyes = _audited_eyes(tx, since, until)
    cleared = [eye for eye in eyes if eye.said is EyeVerdict.ABSENT]
    return Audit(
        drawn=len(cleared),
        graded=sum(eye.found is not None for eye in cleared),
        cannot_judge=sum(eye.found is EyeVerdict.UNDETERMINED for eye in cleared),
        missed=_overturned(eyes, EyeVerdict.ABSENT),
        eyes=cleared,
        others_drawn=len(eyes) - len(cleared),
        present_overturned=_overturned(eyes, EyeVerdict.PRESENT),
    )


def read_sample(tx: Transaction, since: date, until: date) -> Sample:
    """Return how often masked readings overturned each of the model's two answers."""
    eyes = _audited_eyes(tx, since, until)
    return Sample(_overturned(eyes, EyeVerdict.ABSENT), _overturned(eyes, EyeVerdict.PRESENT))


def read_graders(tx: Transaction, since: date, until: date, zone: tzinfo | None = None) -> Graders:
    """Return graders' work and agreement on these days, both included, in this zone or locally."""
    made = _within(_review.reviewed_at, since, until, zone)
    read = _within(_reading.read_at, since, until, zone)
    unmasked = ~exists().where(_reading.review_id == _review.id)
    unmasked &= _review.role.is_distinct_from(ReviewRole.MASKED)
    tally = select(_review.reviewer, func.count()).where(made, unmasked).group_by(_review.reviewer)
    third_readings = list(_third_readings(tx, made))
    third = Counter(each.decided_by for each in third_readings)
    plain: Counter[str] = Counter(dict(tx.tuples(tally))) - third
    readings = tx.tuples(
        select(_reading.reader, _PATIENT, _reading.verdict, _reading.earlier_answer)
        .join_from(masked_readings, studies)
        .where(read)
    )
    masked = Counter(reader for reader, *_ in readings)
    pairs = [(patient, a, b) for _, patient, a, b in readings if a in ANSWERS and b in ANSWERS]
    return Graders(
        work=[GraderWork(n, plain[n], masked[n], third[n]) for n in sorted(plain + masked + third)],
        agreement=rate([(patient, a == b) for patient, a, b in pairs]),
        kappa=kappa([(a, b) for _, a, b in pairs]),
        disagreements=tx.scalar(
            select(func.count()).where(made, _review.role == ReviewRole.DISPUTES)
        ),
        third_readings=third_readings,
        waiting=tx.scalar(select(func.count()).where(standing_eyes.c.disputed)),
    )


def _audited_eyes(tx: Transaction, since: date, until: date) -> list[AuditedEye]:
    in_period = _study.photographed_on.between(since, until)
    decided = {
        (each.third.study_id, each.third.laterality): (each.third.id, each.standing.verdict)
        for each in _decisions(tx, in_period)
    }
    readings = defaultdict(list)
    for *eye, verdict, review_id in tx.tuples(
        select(_PATIENT, _study.id, _study.study_instance_uid, _drawn.laterality, _drawn.model_hash)
        .add_columns(_drawn.verdict, _drawn.decided_by, _reading.verdict, _reading.review_id)
        .select_from(drawn_eyes.join(studies).outerjoin(masked_readings, ITS_READING))
        .where(in_period)
        .order_by(_study.photographed_on, _study.id, _drawn.laterality.desc())
    ):
        number, decision = decided.get((eye[1], eye[3]), (0, None))
        readings[tuple(eye)].append(
            (decision if review_id and review_id < number else verdict, verdict)
        )
    return [
        AuditedEye(
            patient,
            study_id,
            uid,
            Side(side),
            model,
            EyeVerdict(said) if by == Decider.MODEL else None,
            *map(_gravest, zip(*found, strict=True)),
        )
        for (patient, study_id, uid, side, model, said, by), found in readings.items()
    ]


def _gravest(answers: Sequence[str | None]) -> EyeVerdict | None:
    """Return the answer that counts among several. Until a third has decided, scars count."""
    return next((verdict for verdict in EyeVerdict if verdict in answers), None)


def _overturned(eyes: Sequence[AuditedEye], said: EyeVerdict) -> Rate:
    return rate(
        [(e.patient, e.found != said) for e in eyes if e.said == said and e.found in ANSWERS]
    )


def _within(
    moment: ColumnElement[datetime], since: date, until: date, zone: tzinfo | None
) -> ColumnElement[bool]:
    # The limits keep a conversion between time zones within the calendar.
    first = datetime.combine(max(since, date(1970, 1, 2)), time.min, zone).astimezone(UTC)
    last = datetime.combine(min(until, date(2999, 12, 31)), time.max, zone).astimezone(UTC)
    return moment.between(first, last)


def _decisions(tx: Transaction, which: ColumnElement[bool]) -> Iterator[_Decision]:
    """Yield the decided disputes of the studies that have a selected decision."""
    decided = select(_review.study_id).join_from(reviews, studies)
    decided = decided.where(which, _review.role == ReviewRole.DECIDES).correlate(None)
    query = select(reviews).where(_review.study_id.in_(decided))
    rows = tx.rows(ReviewRow, query.order_by(_review.study_id, _review.id))
    for _, of_study in groupby(rows, key=lambda row: row.study_id):
        its = list(of_study)
        for number, row in enumerate(its):
            if row.role == ReviewRole.DISPUTES and (found := _decision_of(row, its[number + 1 :])):
                yield found


def _decision_of(dispute: ReviewRow, later: Sequence[ReviewRow]) -> _Decision | None:
    found = None
    for row in (each for each in later if {*each.images} & {*dispute.images}):
        if row.role == ReviewRole.DISPUTES:
            break
        if row.role == ReviewRole.DECIDES:
            found = _Decision(dispute, found.third if found else row, row)
        elif found and _corrects(row, found.standing):
            found = replace(found, standing=row)
    return found


def _corrects(row: ReviewRow, decision: ReviewRow) -> bool:
    """Return whether a review replaces its author's own decision on the eye."""
    is_own = row.reviewer.casefold() == decision.reviewer.casefold()
    is_of_eye = row.verdict == EyeVerdict.PRESENT or {*decision.images} <= {*row.images}
    return is_own and is_of_eye and row.role != ReviewRole.NOTED


def _third_readings(tx: Transaction, made: ColumnElement[bool]) -> Iterator[ThirdReading]:
    """Yield one reading for each dispute. To overrule its decision is an ordinary review."""
    query = select(_review.id, _study.study_instance_uid).join_from(reviews, studies)
    uids = dict(tx.tuples(query.where(made, _review.role == ReviewRole.DECIDES)))
    for decision in sorted(_decisions(tx, made), key=lambda each: each.third.id):
        dispute, row = decision.dispute, decision.third
        if row.id not in uids:
            continue
        upheld: Literal["first", "second", "neither"] = "first"
        if row.verdict == dispute.verdict:
            upheld = "second"
        elif row.verdict != dispute.contradicts:
            upheld = "neither"
        side, verdict = Side(row.laterality), EyeVerdict(row.verdict)
        yield ThirdReading(uids[row.id], side, row.reviewed_at, row.reviewer, verdict, upheld)
