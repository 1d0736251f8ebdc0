"""Each camera's ungradable photographs, and how the node's answers have moved week by week."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from operator import attrgetter

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.jobs.analysis import drift
from laserscar_pacs.jobs.analysis.site_report.period import Period
from laserscar_pacs.jobs.analysis.stats import Photographs, read_photographs, weeks_before
from laserscar_pacs.measure.rates import Rate, rate_by_patient
from laserscar_pacs.rules.triage import ImageVerdict

MOST_WEEKS = 60
_COUNTED = [verdict for verdict in ImageVerdict if verdict is not ImageVerdict.SKIPPED]


@dataclass(frozen=True)
class CameraFigures:
    """One camera's volume and ungradable share in the period."""

    name: str
    studies: int
    patients: int
    first_day: date
    last_day: date
    is_new: bool  # others sent in the weeks before the period, and it did not
    ungradable: Rate


@dataclass(frozen=True)
class Cameras:
    """What a report says about all the cameras."""

    each: list[CameraFigures]
    ungradable: Rate
    weeks: dict[date, Counter[ImageVerdict]]  # by their Mondays, from before the period
    flags: list[drift.Flag]
    could_drift: bool  # some week had enough studies to be compared with its past


def read_cameras(tx: Transaction, period: Period) -> Cameras:
    found = read_photographs(tx, weeks_before(period.since)[0], period.until)
    known = {each.camera for each in found if each.day < period.since}
    within = [each for each in found if each.day >= period.since]
    by_camera = defaultdict(list)
    for each in within:
        by_camera[each.camera].append(each)
    cameras = []
    for name, own in sorted(by_camera.items()):
        days, is_new = [each.day for each in own], bool(known) and name not in known
        patients = len({each.patient for each in own})
        cameras.append(
            CameraFigures(name, len(own), patients, min(days), max(days), is_new, _ungradable(own))
        )

    visits = [each.visit for each in found]
    since = min((camera.first_day for camera in cameras), default=period.since)
    flags = drift.find_flags(visits, since, min(period.until, tx.now.date()))
    could_drift = drift.can_compare(visits, since)
    return Cameras(cameras, _ungradable(within), _by_week(found), flags, could_drift)


def _ungradable(found: Sequence[Photographs]) -> Rate:
    images, ungradable = defaultdict[Hashable, int](int), defaultdict[Hashable, int](int)
    for each in found:
        images[patient := each.patient] += each.images
        ungradable[patient] += each.ungradable
    return rate_by_patient(ungradable, images)


def _by_week(found: Sequence[Photographs]) -> dict[date, Counter[ImageVerdict]]:
    days = defaultdict(list)
    for each in found:
        days[each.day].append(each)
    weeks: dict[date, Counter[ImageVerdict]] = defaultdict(Counter)
    for day, its in days.items():
        counts = {verdict: sum(map(attrgetter(verdict), its)) for verdict in _COUNTED}
        weeks[day - timedelta(day.weekday())].update(counts)
    if not weeks:
        return {}
    first, last = min(weeks), max(weeks)
    mondays = [last - ago * drift.WEEK for ago in reversed(range(MOST_WEEKS))]
    return {monday: weeks[monday] for monday in mondays if monday >= first}
