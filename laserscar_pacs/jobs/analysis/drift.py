"""Which cameras and weeks differ from their own past. Pure functions.

A study counts once, since its photographs share one patient's eyes. A flag needs a change that is
both large and unlikely by chance, because many cameras and weeks are looked at.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from itertools import pairwise
from operator import attrgetter
from statistics import median

WEEK = timedelta(days=7)
PAST = 8 * WEEK
FEWEST_STUDIES = 15
CHANCE = 0.001
SCORE_SHIFT = 0.2  # the largest gap between the two cumulative distributions
UNGRADABLE_SHIFT = 0.05
DAYS_OF_A_HABIT = 4

_day = attrgetter("day")


@dataclass(frozen=True, slots=True)
class CameraVisit:
    """What one camera gave to one study."""

    camera: str
    day: date
    model: str
    probability: float | None  # the mean over its gradable images
    has_ungradable: bool


class FlagKind(StrEnum):
    """How a camera differs from its past."""

    NEW = "new"
    """The camera first appears in the latest week. The search begins nine weeks before the period.
    """
    QUIET = "quiet"
    """A camera that has worked on four days has sent nothing for over a week, and for three times
    its usual gap.
    """
    SCORES_DRIFTED = "scores_drifted"
    """A week's scores differ from the same model's scores in the eight weeks before: the
    Kolmogorov-Smirnov distance is at least 0.2, with p < 0.001.
    """
    UNGRADABLE_DRIFTED = "ungradable_drifted"
    """The share of studies with an ungradable image has moved by 5 percentage points, with p <
    0.001 in Fisher's test.
    """

    @property
    def is_drift(self) -> bool:
        return self in (FlagKind.SCORES_DRIFTED, FlagKind.UNGRADABLE_DRIFTED)


@dataclass(frozen=True)
class Flag:
    """A camera, or the whole site, that differs from its own past.

    Each study counts once. A drift flag needs 15 studies in both periods, and is tried for each
    camera and for all cameras together.
    """

    kind: FlagKind
    """How it differs: `new`, `quiet`, `scores_drifted` or `ungradable_drifted`."""
    camera: str | None
    """The camera's name, or None for the whole site."""
    day: date
    """The camera's first or last day, or the last day of the week that drifted."""
    detail: str
    """The difference, in words."""


def find_flags(visits: Sequence[CameraVisit], since: date, today: date) -> list[Flag]:
    """Flag new, quiet and drifting cameras. `visits` start `PAST` and a week before `since`."""
    if not visits:
        return []
    visits = sorted(visits, key=_day)
    first, last = visits[0].day, visits[-1].day
    by_camera: dict[str, list[CameraVisit]] = defaultdict(list)
    for visit in visits:
        by_camera[visit.camera].append(visit)
    week_ends = _week_ends(since, last)
    flags: list[Flag] = []
    for camera, own in sorted(by_camera.items()):
        days = sorted({visit.day for visit in own})
        if days[0] > last - WEEK >= first:
            flags.append(Flag(FlagKind.NEW, camera, days[0], f"first seen on {days[0]}"))
        if _has_gone_quiet(days, today):
            flags.append(Flag(FlagKind.QUIET, camera, days[-1], f"nothing since {days[-1]}"))
        flags += [flag for end in week_ends for flag in _drift(camera, own, end)]
    if len(by_camera) > 1:  # a change too small to show on any one camera
        flagged = {(flag.kind, flag.day) for flag in flags}
        together = (flag for end in week_ends for flag in _drift(None, visits, end))
        flags += [flag for flag in together if (flag.kind, flag.day) not in flagged]
    return sorted(flags, key=lambda flag: flag.day, reverse=True)


def can_compare(visits: Sequence[CameraVisit], since: date) -> bool:
    """Return whether any week has the studies, and the past, that could show drift."""
    visits = sorted(visits, key=_day)
    ends = _week_ends(since, visits[-1].day) if visits else []
    return any(min(map(len, _week_and_past(visits, end))) >= FEWEST_STUDIES for end in ends)


def _week_ends(since: date, last: date) -> list[date]:
    return [last - n * WEEK for n in range((last - since) // WEEK + 1)]


def _week_and_past(
    visits: Sequence[CameraVisit], end: date
) -> tuple[Sequence[CameraVisit], Sequence[CameraVisit]]:
    """Cut both from visits that are in order of their days."""
    edges = (end - WEEK - PAST, end - WEEK, end)
    start, middle, stop = (bisect_right(visits, day, key=_day) for day in edges)
    return visits[middle:stop], visits[start:middle]


def _has_gone_quiet(days: Sequence[date], today: date) -> bool:
    if len(days) < DAYS_OF_A_HABIT:
        return False
    usual_gap = median(later - earlier for earlier, later in pairwise(map(date.toordinal, days)))
    return today - days[-1] > max(WEEK, timedelta(3 * usual_gap))


def _drift(camera: str | None, visits: Sequence[CameraVisit], end: date) -> Iterator[Flag]:
    week, past = _week_and_past(visits, end)
    if min(len(week), len(past)) < FEWEST_STUDIES:
        return
    from scipy import stats  # here, since it takes most of a second

    bad = [sum(visit.has_ungradable for visit in part) for part in (week, past)]
    now, before = bad[0] / len(week), bad[1] / len(past)
    table = [[bad[0], len(week) - bad[0]], [bad[1], len(past) - bad[1]]]
    if abs(now - before) >= UNGRADABLE_SHIFT and stats.fisher_exact(table).pvalue < CHANCE:
        detail = f"{now:.0%} of studies had an ungradable image, against {before:.0%} before"
        yield Flag(FlagKind.UNGRADABLE_DRIFTED, camera, end, detail)

    for model in sorted({visit.model for visit in week}):  # two models' scores differ anyway
        new, old = (
            [v.probability for v in part if v.model == model and v.probability is not None]
            for part in (week, past)
        )
        if min(len(new), len(old)) >= FEWEST_STUDIES:
            test = stats.ks_2samp(new, old, method="asymp")
            if test.statistic >= SCORE_SHIFT and test.pvalue < CHANCE:
                detail = f"the median score was {median(new):.2g}, against {median(old):.2g} before"
                yield Flag(FlagKind.SCORES_DRIFTED, camera, end, detail)
