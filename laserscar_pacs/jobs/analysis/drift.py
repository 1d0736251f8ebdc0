"""Which cameras and weeks differ from their own past. Pure functions.

A study counts once, since its photographs share one patient's eyes. A flag needs a change that is
both large and unlikely by chance, because many cameras and weeks are looked at.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WEEK = timedelta(days=7)
PAST = 8 * WEEK
FEWEST_STUDIES = 15
CHANCE = 0.001
SCORE_SHIFT = 0.2  # the largest gap between the two cumulative distributions
UNGRADABLE_SHIFT = 0.05
DAYS_OF_A_HABIT = 4


class CameraVisit(NamedTuple):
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


@dataclass(frozen=True)
class _Series:
    """Visits in the order of their days, as one array for each of their fields."""

    days: NDArray[np.int64]  # as ordinals
    models: NDArray[np.int64]  # by number
    probabilities: NDArray[np.float64]  # NaN where there is none
    has_ungradable: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.days)

    def __getitem__(self, which: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "_Series":
        return _Series(*(column[which] for column in vars(self).values()))

    def week_and_past(self, end: date) -> tuple["_Series", "_Series"]:
        edges = [day.toordinal() for day in (end - WEEK - PAST, end - WEEK, end)]
        start, middle, stop = np.searchsorted(self.days, edges, "right")
        return self[middle:stop], self[start:middle]

    def scores_by(self, model: int) -> NDArray[np.float64]:
        return np.sort(self.probabilities[(self.models == model) & ~np.isnan(self.probabilities)])


def find_flags(visits: Sequence[CameraVisit], since: date, today: date) -> list[Flag]:
    """Flag new, quiet and drifting cameras. `visits` start `PAST` and a week before `since`."""
    if not visits:
        return []
    every, by_camera = _as_series(visits)
    first, last = map(date.fromordinal, every.days[[0, -1]])
    week_ends = _week_ends(since, last)
    flags: list[Flag] = []
    for camera, own in by_camera.items():
        days = list(map(date.fromordinal, np.unique(own.days)))
        if days[0] > last - WEEK >= first:
            flags.append(Flag(FlagKind.NEW, camera, days[0], f"first seen on {days[0]}"))
        if _has_gone_quiet(days, today):
            flags.append(Flag(FlagKind.QUIET, camera, days[-1], f"nothing since {days[-1]}"))
        flags += [flag for end in week_ends for flag in _drift(camera, own, end)]
    if len(by_camera) > 1:  # a change too small to show on any one camera
        flagged = {(flag.kind, flag.day) for flag in flags}
        together = (flag for end in week_ends for flag in _drift(None, every, end))
        flags += [flag for flag in together if (flag.kind, flag.day) not in flagged]
    return sorted(flags, key=lambda flag: flag.day, reverse=True)


def can_compare(visits: Sequence[CameraVisit], since: date) -> bool:
    """Return whether any week has the studies, and the past, that could show drift."""
    if not visits:
        return False
    every, _ = _as_series(visits)
    ends = _week_ends(since, date.fromordinal(every.days[-1]))
    return any(min(map(len, every.week_and_past(end))) >= FEWEST_STUDIES for end in ends)


def scores_differ(new: NDArray[np.float64], old: NDArray[np.float64]) -> bool:
    """Apply the Kolmogorov-Smirnov test to two sorted samples, and ask for a large distance too."""
    both = np.concatenate([new, old])
    gaps = np.subtract(*(np.searchsorted(each, both, "right") / len(each) for each in (new, old)))
    if (distance := np.abs(gaps).max()) < SCORE_SHIFT:
        return False
    from scipy.special import smirnov  # scipy.stats takes half a second to import

    # So far out in the tail, the two-sided chance is twice the one-sided one.
    return bool(2 * smirnov(round(len(new) * len(old) / len(both)), distance) < CHANCE)


def fisher_chance(hits: int, cases: int, other_hits: int, other_cases: int) -> float:
    """Return the two-sided p-value of Fisher's exact test, as scipy.stats does."""
    from scipy.special import gammaln

    all_hits, fewest = hits + other_hits, max(0, hits + other_hits - other_cases)
    n = np.arange(fewest, min(cases, all_hits) + 1)
    cells = np.array([n, cases - n, all_hits - n, other_cases - all_hits + n])
    logs = -gammaln(cells + 1).sum(axis=0)
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[hits - fewest] + 1e-7].sum() / chances.sum())


def _as_series(visits: Sequence[CameraVisit]) -> tuple[_Series, dict[str, _Series]]:
    """Return all the visits, and each camera's in the order of the names."""
    cameras, days, models, probabilities, has_ungradable = zip(*visits, strict=True)
    every = _Series(
        np.array(list(map(date.toordinal, days))),
        _numbered(models)[1],
        np.array(probabilities, float),
        np.array(has_ungradable, bool),
    )
    order, (names, numbers) = np.argsort(every.days, kind="stable"), _numbered(cameras)
    every, numbers = every[order], numbers[order]
    return every, {name: every[numbers == number] for number, name in enumerate(names)}


def _numbered(values: Sequence[str]) -> tuple[list[str], NDArray[np.int64]]:
    """Return the distinct values in order, and the place of each value among them."""
    places = {value: place for place, value in enumerate(sorted(set(values)))}
    return list(places), np.array(list(map(places.get, values)))


def _week_ends(since: date, last: date) -> list[date]:
    return [last - n * WEEK for n in range((last - since) // WEEK + 1)]


def _has_gone_quiet(days: Sequence[date], today: date) -> bool:
    if len(days) < DAYS_OF_A_HABIT:
        return False
    usual_gap = median(later - earlier for earlier, later in pairwise(map(date.toordinal, days)))
    return today - days[-1] > max(WEEK, timedelta(3 * usual_gap))


def _drift(camera: str | None, visits: _Series, end: date) -> Iterator[Flag]:
    week, past = visits.week_and_past(end)
    if min(len(week), len(past)) < FEWEST_STUDIES:
        return
    bad = [int(part.has_ungradable.sum()) for part in (week, past)]
    now, before = bad[0] / len(week), bad[1] / len(past)
    is_large = abs(now - before) >= UNGRADABLE_SHIFT
    if is_large and fisher_chance(bad[0], len(week), bad[1], len(past)) < CHANCE:
        detail = f"{now:.0%} of studies had an ungradable image, against {before:.0%} before"
        yield Flag(FlagKind.UNGRADABLE_DRIFTED, camera, end, detail)
    for model in np.unique(week.models):  # two models' scores differ anyway
        new, old = week.scores_by(model), past.scores_by(model)
        if min(len(new), len(old)) >= FEWEST_STUDIES and scores_differ(new, old):
            detail = (
                f"the median score was {np.median(new):.2g}, against {np.median(old):.2g} before"
            )
            yield Flag(FlagKind.SCORES_DRIFTED, camera, end, detail)
