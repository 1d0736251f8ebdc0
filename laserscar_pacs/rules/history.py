"""Scars do not go away: what a patient's other visits mean for an eye. Pure functions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from laserscar_pacs.rules.reviewing import Decider, Eye
from laserscar_pacs.rules.triage import EyeVerdict, Side


@dataclass(frozen=True)
class Moment:
    day: date | None
    time: str = ""  # HHMMSS, with any fraction

    def precedes(self, other: "Moment") -> bool:
        """False whenever the order is not known."""
        if not (self.day and other.day):
            return False
        if self.day != other.day:
            return self.day < other.day
        return bool(self.time and other.time) and self.time < other.time


@dataclass(frozen=True)
class Sighting:
    """An eye at another visit, as its own images and reviews show it."""

    when: Moment
    eye: Eye


@dataclass(frozen=True)
class Treatment:
    """From the site's own records."""

    side: Side
    day: date | None


def with_history(
    eye: Eye, when: Moment, sightings: Sequence[Sighting], treatments: Sequence[Treatment]
) -> Eye:
    if eye.side is Side.UNKNOWN or eye.verdict is EyeVerdict.PRESENT:
        return eye
    # A visit of unknown order can raise doubt, and can settle nothing.
    past = [s for s in sightings if s.eye.side is eye.side and not when.precedes(s.when)]
    scarred = [s for s in past if s.eye.verdict is EyeVerdict.PRESENT]
    days = [treatment.day for treatment in treatments if treatment.side is eye.side]

    def decide(verdict: EyeVerdict, reason: str) -> Eye:
        return replace(eye, verdict=verdict, reason=reason, decided_by=Decider.HISTORY)

    if any(day is None or (when.day and day <= when.day) for day in days):
        return decide(EyeVerdict.PRESENT, "the site's records list this eye as treated")
    if any(_by_person(s) and s.when.precedes(when) for s in scarred):
        return decide(EyeVerdict.PRESENT, "a person confirmed laser scars at an earlier visit")
    if eye.verdict is not EyeVerdict.ABSENT or eye.decided_by is Decider.PERSON:
        return eye
    if days and not when.day:
        return decide(EyeVerdict.UNDETERMINED, "this eye was treated, and the study has no date")
    cleared = [
        s.when
        for s in past
        if _by_person(s) and s.eye.verdict is EyeVerdict.ABSENT and s.when.precedes(when)
    ]
    if any(_by_person(s) or not any(map(s.when.precedes, cleared)) for s in scarred):
        return decide(EyeVerdict.UNDETERMINED, "laser scars were found at another visit")
    return eye


def _by_person(sighting: Sighting) -> bool:
    return sighting.eye.decided_by is Decider.PERSON
