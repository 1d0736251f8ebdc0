"""The whole answer for one visit: its images, then reviews, history and doubt about sides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.history import History, Moment, Seen, Sighting, Treatment, with_history
from laserscar_pacs.rules.matching import Likeness
from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.reviewing import (
    DISPUTED,
    REGROUPED,
    DecidedEye,
    Decider,
    Image,
    Review,
    in_force,
    review_eyes,
    review_images,
)
from laserscar_pacs.rules.side import OTHER_SIDE
from laserscar_pacs.rules.side_doubt import contradicted, with_seen_sides, with_unplaced_images
from laserscar_pacs.rules.study_day import believable_day
from laserscar_pacs.rules.triage import EyeVerdict, ImageVerdict, Refusal, Side


@dataclass(frozen=True)
class Visit:
    """One study's inputs to triage."""

    header: StudyHeader
    images: Sequence[Image]
    reviews: Sequence[Review] = ()  # oldest first
    is_held: bool = False
    received_on: date = date.max
    likeness: Likeness = Likeness.SAME  # of its patient, to that of the visit being decided
    # The eyes that the programme graded as lasered, and whether each row fitted exactly.
    graded_as_lasered: Mapping[Side, bool] = field(default_factory=dict)

    @property
    def when(self) -> Moment:
        return Moment(believable_day(self.header, self.received_on), self.header.study_time)


def decide_eyes(
    visit: Visit,
    others: Sequence[Visit],
    treatments: Sequence[Treatment],
    *,
    protocol: VisitProtocol,
) -> list[DecidedEye]:
    """Return the verdict on each eye of a visit. Strangers' visits among `others` are ignored."""
    sightings: list[Sighting] = []
    for other in others:
        if other.likeness is not Likeness.DIFFERENT:
            sightings += _sightings(visit.header, other, protocol)
    history = History(visit.when, sightings, treatments)
    eyes = review_eyes(visit.images, visit.reviews, protocol)
    eyes = with_history(eyes, history)
    eyes = with_unplaced_images(eyes, visit.images, visit.reviews)
    eyes = with_seen_sides(eyes, visit.images, visit.reviews, history)
    return [
        replace(eye, reason=f"{eye.reason}; the visit lacks {eye.missing}") if eye.missing else eye
        for eye in eyes
    ]


def _sightings(patient: StudyHeader, other: Visit, protocol: VisitProtocol) -> Iterator[Sighting]:
    """Yield what another visit tells about this patient's eyes."""
    # A birth date that only one of the two gives may be hiding a conflict.
    clears = other.header.possible_birth_dates == patient.possible_birth_dates
    same, shown = other.likeness is Likeness.SAME, list(_seen_at(other, protocol))
    for side, seen in shown:
        if seen is Seen.CLEARED and (other.is_held or not clears):
            continue
        unsure = seen is Seen.CONFIRMED and other.is_held  # it may be partly another patient's
        yield Sighting(other.when, side, Seen.FOUND if unsure else seen, same)
    for side, is_exact in other.graded_as_lasered.items():
        if other.images:  # or else the study was withdrawn, and its grades with it
            disputed = (side, Seen.CLEARED) in shown
            seen = Seen.FOUND if disputed or other.is_held else Seen.GRADED
            yield Sighting(other.when, side, seen, same and is_exact)


def _seen_at(visit: Visit, protocol: VisitProtocol) -> Iterator[tuple[Side, Seen]]:
    images, reviews = visit.images, visit.reviews
    # "Cannot judge" takes back anybody's "no scars", and only one's own "scars".
    answers = [each for each in in_force(reviews) if each.verdict is not EyeVerdict.UNDETERMINED]
    for given, verdict, seen in (
        (answers, EyeVerdict.PRESENT, Seen.CONFIRMED),
        (reviews, EyeVerdict.ABSENT, Seen.CLEARED),
    ):
        for eye in review_eyes(images, given, protocol) if given else ():
            if (eye.verdict, eye.decided_by) == (verdict, Decider.PERSON):
                yield eye.side, seen

    reviewed, answered = review_images(images, reviews), review_images(images, answers)
    mismarked = contradicted(images, reviews)
    for image in images:
        if reviewed.get(image.key, image.finding).verdict is ImageVerdict.ABSENT:
            continue
        sides = [image.side, OTHER_SIDE[image.side]] if image in mismarked else [image.side]
        unsettled = any(answered.get(image.key) is each for each in (REGROUPED, DISPUTED))
        if image.finding.verdict is ImageVerdict.PRESENT or unsettled:
            yield from ((side, Seen.FOUND) for side in sides)
        elif image.finding.refusal is Refusal.UNJUDGED:
            yield from ((side, Seen.UNJUDGED) for side in sides)
