"""Volume, verdicts and turnaround by day and by camera, with flags for drift."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from statistics import median

from sqlalchemy import case, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import check_period
from laserscar_pacs.db.states import Origin
from laserscar_pacs.db.tables import receipts, standing_images, studies
from laserscar_pacs.jobs.analysis import drift
from laserscar_pacs.jobs.analysis.audit import Sample, read_sample
from laserscar_pacs.rules.triage import ImageVerdict

USUAL_PERIOD = timedelta(days=89)
VERDICTS = [verdict for verdict in ImageVerdict if verdict is not ImageVerdict.SKIPPED]


@dataclass(frozen=True)
class Figures:
    """One day's or one camera's volume, and the shares of the model's own verdicts."""

    day: date | None
    """The study date, or None in a camera's row."""
    camera: str | None
    """The camera's name, or None in a day's row."""
    studies: int
    """The number of studies."""
    images: int
    """The number of images."""
    present: float
    """The share of the images that are `present`."""
    absent: float
    """The share that are `absent`."""
    uncertain: float
    """The share that are `uncertain`."""
    ungradable: float
    """The share that are `ungradable`."""
    median_turnaround_seconds: float | None
    """The median time from a study's last image to its first report."""


@dataclass(frozen=True)
class Stats:
    """A period's figures by day and by camera, with its flags and its audit."""

    since: date
    """The first study date."""
    until: date
    """The last study date."""
    by_day: list[Figures]
    """A row for each day."""
    by_camera: list[Figures]
    """A row for each camera."""
    flags: list[drift.Flag]
    """The cameras and weeks that differ from their own past."""
    sample: Sample
    """What the masked audit found."""


@dataclass(frozen=True, slots=True)
class Photographs:
    """One camera's photographs in one study, with the model's own verdicts."""

    study_id: int
    patient: Hashable
    visit: drift.CameraVisit
    verdicts: Counter[ImageVerdict]
    turnaround_seconds: float | None


@dataclass
class _Tally:
    """The running counts for one day or one camera."""

    verdicts: Counter[ImageVerdict] = field(default_factory=Counter)
    turnarounds: dict[int, float | None] = field(default_factory=dict)  # by study

    def figures(self, day: date | None, camera: str | None) -> Figures:
        images = self.verdicts.total()
        times = [seconds for seconds in self.turnarounds.values() if seconds is not None]
        return Figures(
            day,
            camera,
            len(self.turnarounds),
            images,
            **{verdict.value: self.verdicts[verdict] / images for verdict in VERDICTS},
            median_turnaround_seconds=median(times) if times else None,
        )


def read_stats(tx: Transaction, since: date | None = None, until: date | None = None) -> Stats:
    """Gather the figures for a period of study dates: by default the 90 days up to the latest."""
    day, today = studies.c.photographed_on, tx.now.date()
    # It is tomorrow already for a camera east of Greenwich.
    latest = tx.scalar(select(func.max(day)).where(day <= (until or today + timedelta(1))))
    until = until or max(today, latest or today)
    since = since or (latest or until) - USUAL_PERIOD
    check_period(since, until)

    days: dict[date, _Tally] = defaultdict(_Tally)
    cameras: dict[str, _Tally] = defaultdict(_Tally)
    visits = []
    for each in read_photographs(tx, since, until):
        visits.append(visit := each.visit)
        for tally in (days[visit.day], cameras[visit.camera]) if visit.day >= since else ():
            tally.verdicts.update(each.verdicts)
            tally.turnarounds[each.study_id] = each.turnaround_seconds
    return Stats(
        since,
        until,
        [days[each].figures(each, None) for each in sorted(days)],
        [cameras[each].figures(None, each) for each in sorted(cameras)],
        drift.find_flags(visits, min(days, default=since), min(until, today)),
        read_sample(tx, since, until),
    )


def read_photographs(tx: Transaction, since: date, until: date) -> Iterator[Photographs]:
    """Yield those of a period, and of the weeks before it with which drift compares it."""
    image, day = standing_images.c, studies.c.photographed_on
    gradable = case((image.model_verdict != ImageVerdict.UNGRADABLE, image.probability))
    query = (
        select(*studies.c["id", "patient_key", "origin", "turnaround_seconds"], day)
        .add_columns(studies.c.model_hash, receipts.c.camera, func.avg(gradable))
        .add_columns(*(func.count().filter(image.model_verdict == v) for v in VERDICTS))
        .join_from(studies, standing_images)
        .join(receipts, receipts.c.object_id == image.object_id)
        .where(day.between(max(since, date(1900, 1, 1)) - drift.PAST - drift.WEEK, until))
        .where(image.model_verdict.in_(VERDICTS))
        .group_by(studies.c.id, receipts.c.camera)
    )
    rows = tx.execute(query.execution_options(yield_per=1000))
    for study_id, patient, origin, seconds, taken_on, model_hash, camera, mean, *counts in rows:
        verdicts = Counter(dict(zip(VERDICTS, counts, strict=True)))
        refused = verdicts[ImageVerdict.UNGRADABLE] > 0
        visit = drift.CameraVisit(camera, taken_on, model_hash, mean, refused)
        # An archive's studies wait behind live work on purpose.
        waited = None if origin == Origin.BACKFILL else seconds
        yield Photographs(study_id, patient or study_id, visit, verdicts, waited)
