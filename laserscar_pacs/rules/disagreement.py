"""The state table of an eye's reviews: what a new answer does, given who said what before.

A review's effect is stored with it as its role. So a change of this table changes no stored result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum, auto

from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.reviewing import (
    DecidedEye,
    Decider,
    Image,
    Review,
    ReviewRole,
    in_force,
    review_eyes,
    standing_reviews,
)
from laserscar_pacs.rules.triage import EyeVerdict, Side

SLIP = timedelta(minutes=10)  # for so long, one's own review is corrected without a reason


class ReviewState(Enum):
    """Where people's answers have left an eye."""

    OPEN = auto()  # nobody's "scars" or "no scars" stands
    SCARS = auto()
    NO_SCARS = auto()
    DISPUTED = auto()
    UNDECIDED = auto()  # after a dispute, the third could not judge, or a new image has come
    DECIDED_SCARS = auto()
    DECIDED_NO_SCARS = auto()


class Person(Enum):
    """How the person who answers is related to the eye's earlier answers."""

    AUTHOR = auto()  # the standing answer is theirs alone
    PARTY = auto()  # they took a side in a dispute over this eye, or were overruled
    MASKED = auto()  # a reader of the audit, who sees no result, history or earlier answer
    OTHER = auto()


class Effect(Enum):
    """What an answer does to an eye."""

    STANDS = auto()  # it overturns nothing
    CORRECTS = auto()  # it replaces the person's own answer
    WITHDRAWS = auto()  # it takes back the person's own answer
    DISPUTES = auto()
    DECIDES = auto()
    NOTED = auto()  # it is kept, and the eye stays as it is
    COUNTED = auto()  # only the audit's figures have it
    BARRED = auto()  # refused, since a party never decides
    TOO_LATE = auto()  # refused, since a decision stands
    NOT_THE_WHOLE_EYE = auto()  # refused, since a dispute is decided for the whole eye


STANDS, CORRECTS, WITHDRAWS = Effect.STANDS, Effect.CORRECTS, Effect.WITHDRAWS
DISPUTES, DECIDES, NOTED, COUNTED = Effect.DISPUTES, Effect.DECIDES, Effect.NOTED, Effect.COUNTED
BARRED, TOO_LATE = Effect.BARRED, Effect.TOO_LATE
_ANSWERS = EyeVerdict.PRESENT, EyeVerdict.ABSENT, EyeVerdict.UNDETERMINED

# The effects of "scars", "no scars" and "cannot judge". docs/grader/review.md describes them.
TABLE: dict[tuple[ReviewState, Person], tuple[Effect, Effect, Effect]] = {
    (ReviewState.OPEN, Person.OTHER): (STANDS, STANDS, STANDS),
    (ReviewState.OPEN, Person.MASKED): (STANDS, COUNTED, STANDS),
    (ReviewState.SCARS, Person.AUTHOR): (STANDS, CORRECTS, WITHDRAWS),
    (ReviewState.SCARS, Person.OTHER): (STANDS, DISPUTES, NOTED),
    (ReviewState.SCARS, Person.MASKED): (STANDS, DISPUTES, COUNTED),
    (ReviewState.NO_SCARS, Person.AUTHOR): (CORRECTS, STANDS, WITHDRAWS),
    (ReviewState.NO_SCARS, Person.OTHER): (DISPUTES, STANDS, DISPUTES),
    (ReviewState.NO_SCARS, Person.MASKED): (DISPUTES, STANDS, DISPUTES),
    (ReviewState.DISPUTED, Person.PARTY): (BARRED, BARRED, BARRED),
    (ReviewState.DISPUTED, Person.OTHER): (DECIDES, DECIDES, DECIDES),
    (ReviewState.DISPUTED, Person.MASKED): (COUNTED, COUNTED, COUNTED),
    (ReviewState.UNDECIDED, Person.PARTY): (BARRED, BARRED, BARRED),
    (ReviewState.UNDECIDED, Person.OTHER): (STANDS, STANDS, STANDS),
    (ReviewState.UNDECIDED, Person.MASKED): (STANDS, COUNTED, COUNTED),
    (ReviewState.DECIDED_SCARS, Person.AUTHOR): (STANDS, CORRECTS, WITHDRAWS),
    (ReviewState.DECIDED_SCARS, Person.PARTY): (NOTED, TOO_LATE, TOO_LATE),
    (ReviewState.DECIDED_SCARS, Person.OTHER): (STANDS, TOO_LATE, NOTED),
    (ReviewState.DECIDED_SCARS, Person.MASKED): (COUNTED, COUNTED, COUNTED),
    (ReviewState.DECIDED_NO_SCARS, Person.AUTHOR): (CORRECTS, STANDS, WITHDRAWS),
    (ReviewState.DECIDED_NO_SCARS, Person.PARTY): (TOO_LATE, NOTED, TOO_LATE),
    (ReviewState.DECIDED_NO_SCARS, Person.OTHER): (TOO_LATE, STANDS, NOTED),
    (ReviewState.DECIDED_NO_SCARS, Person.MASKED): (COUNTED, COUNTED, COUNTED),
}
# The effects whose review is stored, and the role that it gets.
ROLES = {
    STANDS: None,
    CORRECTS: None,
    WITHDRAWS: ReviewRole.WITHDRAWS,
    DISPUTES: ReviewRole.DISPUTES,
    DECIDES: ReviewRole.DECIDES,
    NOTED: ReviewRole.NOTED,
}
# By the standing answer: the state of an eye that was never disputed, and of one that was.
_STATES = {
    None: (ReviewState.OPEN, ReviewState.UNDECIDED),
    EyeVerdict.PRESENT: (ReviewState.SCARS, ReviewState.DECIDED_SCARS),
    EyeVerdict.ABSENT: (ReviewState.NO_SCARS, ReviewState.DECIDED_NO_SCARS),
}


@dataclass(frozen=True)
class ReviewedEye:
    """One eye of a study, with all the study's images and its reviews, oldest first."""

    side: Side
    images: Sequence[Image]
    reviews: Sequence[Review]
    protocol: VisitProtocol

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(image.key for image in self.images if image.side is self.side)

    @property
    def answer(self) -> EyeVerdict | None:
        """A person's standing "scars" or "no scars", whatever the patient's history says."""
        eye = self._finding()
        by_person = eye.verdict if eye and eye.decided_by is Decider.PERSON else None
        return None if by_person is EyeVerdict.UNDETERMINED else by_person

    @property
    def state(self) -> ReviewState:
        if (eye := self._finding()) and eye.disputed:
            return ReviewState.DISPUTED
        return _STATES[self.answer][bool(_parties(self.reviews, self.keys))]

    def after(self, review: Review, role: ReviewRole | None = None) -> "ReviewedEye":
        return replace(self, reviews=[*self.reviews, replace(review, role=role)])

    def effect_of(self, new: Review, *, overrules: bool = False) -> Effect:
        """Return what the review of a person who sees the result would do.

        One that `overrules` may replace a third person's decision, unless it is a party's.
        """
        person, said = Person.OTHER, new.verdict
        if new.who in _parties(self.reviews, self.keys):
            person = Person.PARTY
        elif _holders(self.reviews, self.keys, self.answer) == {new.who}:
            person = Person.AUTHOR
        if not new.of_whole_eye and self.answer and self.after(new).answer is self.answer:
            said = self.answer  # the other images still carry the eye's answer
        effect = TABLE[self.state, person][_ANSWERS.index(said)]
        if overrules and (effect, person) == (TOO_LATE, Person.OTHER):
            effect = DECIDES
        if effect is DECIDES and not self.keys <= new.images:
            return Effect.NOT_THE_WHOLE_EYE
        if effect is NOTED and self.after(new, ReviewRole.NOTED).answer is not self.answer:
            return DISPUTES  # their own "scars" was covering other people's opposite marks
        return effect

    def effect_of_masked(self, verdict: EyeVerdict, reported: DecidedEye) -> Effect:
        """Return what a masked reading would do to an eye that is `reported` so.

        Its reader is told of no doubt, so the reading settles none.
        """
        is_scarred = reported.verdict is EyeVerdict.PRESENT
        if reported.side_in_doubt or (reported.missing and is_scarred):
            return COUNTED
        if verdict is EyeVerdict.UNDETERMINED and reported.verdict is not EyeVerdict.ABSENT:
            return COUNTED
        return TABLE[self.state, Person.MASKED][_ANSWERS.index(verdict)]

    def needs_reason(self, new: Review, effect: Effect) -> bool:
        """Return whether a review overturns more than its author's own slip."""
        if effect not in (CORRECTS, WITHDRAWS):
            return effect in (DISPUTES, DECIDES)
        answer = self.answer
        own = (r for r in self.reviews if r.who == new.who and r.images & self.keys)
        made = max((r.at for r in own if r.at and r.verdict is answer), default=None)
        return not (made and new.at and new.at - made <= SLIP)

    def _finding(self) -> DecidedEye | None:
        eyes = review_eyes(self.images, self.reviews, self.protocol)
        return next((eye for eye in eyes if eye.side is self.side), None)


def observers(images: Sequence[Image], reviews: Sequence[Review]) -> list[tuple[Side, str]]:
    """Return whose reviews stand on each eye, the latest last. In a dispute, both sides' do."""
    standing, found = standing_reviews(in_force(reviews)), set()
    for image in (each for each in images if each.key in standing):
        review = standing[image.key]
        disputed = review.role is ReviewRole.DISPUTES
        names = (
            _sides_of_disputes(reviews, frozenset([image.key]))[-1] if disputed else {review.who}
        )
        found |= {(image.side, name) for name in names}
    last = {review.who: (number, review.reviewer) for number, review in enumerate(reviews)}
    in_order = sorted(found, key=lambda each: (last[each[1]], each[0]))
    return [(side, last[who][1]) for side, who in in_order]


def _holders(
    reviews: Sequence[Review], keys: frozenset[str], answer: EyeVerdict | None
) -> set[str]:
    """Return the people whose last word on one of these images, since any dispute, is `answer`."""
    said: dict[tuple[str, str], EyeVerdict] = {}
    for review in (each for each in reviews if each.images & keys):
        if review.role in (ReviewRole.DISPUTES, ReviewRole.DECIDES):
            said.clear()
        is_noted = review.role is ReviewRole.NOTED and review.verdict is not EyeVerdict.UNDETERMINED
        if review.role is not ReviewRole.DISPUTES and not is_noted:
            said |= {(review.who, key): review.verdict for key in review.images & keys}
    return {who for (who, _), verdict in said.items() if verdict is answer}


def _answered(reviews: Sequence[Review], keys: frozenset[str]) -> set[str]:
    return _holders(reviews, keys, EyeVerdict.PRESENT) | _holders(reviews, keys, EyeVerdict.ABSENT)


def _sides_of_disputes(reviews: Sequence[Review], keys: frozenset[str]) -> list[set[str]]:
    """Return the people on either side of each dispute over these images."""
    return [
        {review.who} | _answered(reviews[:number], keys)
        for number, review in enumerate(reviews)
        if review.role is ReviewRole.DISPUTES and review.images & keys
    ]


def _parties(reviews: Sequence[Review], keys: frozenset[str]) -> set[str]:
    overruled = (
        _answered(reviews[:number], keys) - {review.who}
        for number, review in enumerate(reviews)
        if review.role is ReviewRole.DECIDES and review.images & keys
    )
    return set().union(*_sides_of_disputes(reviews, keys), *overruled)
