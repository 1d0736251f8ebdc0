"""What a patient's other visits and treatment records mean for an eye. Scars do not go away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum

from laserscar_pacs.rules.reviewing import DecidedEye, Decider
from laserscar_pacs.rules.side import NAMED_SIDES
from laserscar_pacs.rules.triage import EyeVerdict, Side

PERHAPS_THEIRS = ", for a patient who may be the same person"


@dataclass(frozen=True)
class Moment:
    """When a visit was. A day that is missing or impossible is None."""

    day: date | None
    time: str = ""  # HHMMSS, with any fraction

    def precedes(self, other: "Moment") -> bool:
        """Return whether this is known to be the earlier of the two."""
        if not (self.day and other.day):
            return False
        if self.day != other.day:
            return self.day < other.day
        return bool(self.time and other.time) and self.time < other.time


class Seen(StrEnum):
    """What was made of an eye at a visit."""

    CONFIRMED = "confirmed"  # a person saw scars
    GRADED = "graded"  # the programme graded it as lasered
    FOUND = "found"  # the model did, and no person has said otherwise
    UNJUDGED = "unjudged"  # a photograph could not be judged, and no person has cleared it
    CLEARED = "cleared"  # a person saw no scars


@dataclass(frozen=True)
class Sighting:
    """What another visit showed of an eye."""

    when: Moment
    side: Side
    seen: Seen
    same_patient: bool = True  # or only perhaps the same


@dataclass(frozen=True)
class Treatment:
    """An eye that the site's own records list as treated."""

    side: Side
    day: date | None
    same_patient: bool = True


@dataclass(frozen=True)
class History:
    """All that is known of a patient apart from the visit at `when`."""

    when: Moment
    sightings: Sequence[Sighting] = ()
    treatments: Sequence[Treatment] = ()

    def proof(self, side: Side) -> str | None:
        """Return why this eye is known to be treated, if it is."""
        if side is Side.UNKNOWN:
            return None
        for each in self._treatments(side):
            if each.same_patient and (self.when.day or not each.day):
                return "the site's records list this eye as treated"
        for seen in self._sightings(side):
            if _is_certain(seen) and seen.when.precedes(self.when):
                if seen.seen is Seen.GRADED:
                    return "the programme graded this eye as lasered at an earlier visit"
                return "a person confirmed laser scars at an earlier visit"
        return None

    def doubt(self, side: Side, *, unplaced: bool = True) -> str | None:
        """Return why clear photographs cannot clear this eye, if they cannot.

        An eye of unknown side takes the doubt of both. `unplaced` says whether earlier
        photographs of unknown side count.
        """
        sides = NAMED_SIDES if side is Side.UNKNOWN else [side]
        return min((why for each in sides for why in self._doubts(each, unplaced)), default=None)

    def _doubts(self, side: Side, unplaced: bool) -> Iterator[str]:
        cleared = [
            each.when
            for each in self._sightings(side)
            if each.seen is Seen.CLEARED and each.same_patient and each.when.precedes(self.when)
        ]
        eye = f"the {side.name.lower()} eye"
        for treated in self._treatments(side):
            if treated.same_patient:
                undated = "" if self.when.day else ", and the study's date is missing or impossible"
                yield f"{eye} was treated{undated}"
            elif not any(map(Moment(treated.day or date.min).precedes, cleared)):
                yield f"the site's records list {eye} as treated{PERHAPS_THEIRS}"
        for each in self._sightings(side) + self._sightings(Side.UNKNOWN) * unplaced:
            settled = not _is_certain(each) and any(map(each.when.precedes, cleared))
            if each.seen is not Seen.CLEARED and not settled:
                yield _describe(each)

    def _sightings(self, side: Side) -> list[Sighting]:
        """Return what earlier visits showed of this eye.

        A visit whose order is unknown counts too: it can raise doubt, and settles nothing.
        """
        return [s for s in self.sightings if s.side is side and not self.when.precedes(s.when)]

    def _treatments(self, side: Side) -> list[Treatment]:
        mine = (each for each in self.treatments if each.side is side)
        return [each for each in mine if not self.when.precedes(Moment(each.day))]


def with_history(eyes: Sequence[DecidedEye], history: History) -> list[DecidedEye]:
    """Return a study's eyes, made present or undetermined where their history calls for it."""

    def decide(eye: DecidedEye, verdict: EyeVerdict, reason: str | None) -> DecidedEye:
        changed = replace(eye, verdict=verdict, reason=reason or "", decided_by=Decider.HISTORY)
        return changed if reason and eye.verdict is not verdict else eye

    eyes = [decide(eye, EyeVerdict.PRESENT, history.proof(eye.side)) for eye in eyes]
    explained = any(eye.is_named_and_scarred for eye in eyes)
    return [
        decide(
            eye,
            EyeVerdict.UNDETERMINED,
            history.doubt(eye.side, unplaced=eye.side is Side.UNKNOWN or not explained),
        )
        if eye.is_cleared_by_model
        else eye
        for eye in eyes
    ]


def _is_certain(sighting: Sighting) -> bool:
    named = sighting.side is not Side.UNKNOWN
    return sighting.seen in (Seen.CONFIRMED, Seen.GRADED) and sighting.same_patient and named


def _describe(sighting: Sighting) -> str:
    what = {
        Seen.UNJUDGED: "possible laser scars were left unjudged",
        Seen.GRADED: "the programme graded laser scars",
    }.get(sighting.seen, "laser scars were found")
    where = " in an eye of unknown side" if sighting.side is Side.UNKNOWN else ""
    return f"{what}{where} at another visit{'' if sighting.same_patient else PERHAPS_THEIRS}"
