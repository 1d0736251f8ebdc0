"""Volume, verdicts and turnaround by day and by camera, with flags for drift."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, case, func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import check_period
from laserscar_pacs.db.states import Origin
from laserscar_pacs.db.tables import standing_images, studies
from laserscar_pacs.jobs.analysis import drift
from laserscar_pacs.jobs.analysis.audit import Sample, read_sample
from laserscar_pacs.rules.triage import ImageVerdict

USUAL_PERIOD = timedelta(days=89)

_image = standing_images.c
_IS_UNGRADABLE = _image.model_verdict == ImageVerdict.UNGRADABLE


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


class Photographs(NamedTuple):
    """One camera's photographs in one study, counted by the model's own verdicts."""

    camera: str
    day: date
    model: str
    probability: float | None  # the mean over the gradable ones
    ungradable: int
    present: int
    uncertain: int
    images: int
    study_id: int
    patient_key: str | None
    turnaround_seconds: float | None

    @property
    def absent(self) -> int:
        return self.images - self.present - self.uncertain - self.ungradable

    @property
    def patient(self) -> Hashable:
        return self.patient_key or self.study_id

    @property
    def visit(self) -> drift.CameraVisit:
        return drift.CameraVisit(*self[:4], self.ungradable > 0)


def read_stats(tx: Transaction, since: date | None = None, until: date | None = None) -> Stats:
    """Gather the figures for a period of study dates: by default the 90 days up to the latest."""
    day, today = studies.c.photographed_on, tx.now.date()
    # It is tomorrow already for a camera east of Greenwich.
    latest = tx.scalar(select(func.max(day)).where(day <= (until or today + timedelta(1))))
    until = until or max(today, latest or today)
    since = since or (latest or until) - USUAL_PERIOD
    check_period(since, until)

    found = read_photographs(tx, since, until)
    days: dict[date, list[Photographs]] = defaultdict(list)
    cameras: dict[str, list[Photographs]] = defaultdict(list)
    for each in found:
        days[each.day].append(each)
        cameras[each.camera].append(each)
    has_ungradable = func.max(case((_IS_UNGRADABLE, 1), else_=0))
    past = _by_study_and_camera(*weeks_before(since), has_ungradable)
    visits = [*map(drift.CameraVisit._make, tx.execute(past).all()), *(e.visit for e in found)]
    return Stats(
        since,
        until,
        [_figures(days[each], each, None) for each in sorted(days)],
        [_figures(cameras[each], None, each) for each in sorted(cameras)],
        drift.find_flags(visits, min(days, default=since), min(until, today)),
        read_sample(tx, since, until),
    )


def weeks_before(since: date) -> tuple[date, date]:
    """Return the first and the last day of the weeks with which drift compares a period."""
    start = max(since, date(1900, 1, 1))
    return start - drift.PAST - drift.WEEK, start - timedelta(1)


def read_photographs(tx: Transaction, since: date, until: date) -> list[Photographs]:
    """Return the photographs of a period, by study and camera."""
    counted = (ImageVerdict.UNGRADABLE, ImageVerdict.PRESENT, ImageVerdict.UNCERTAIN)
    counts = [*(func.count().filter(_image.model_verdict == v) for v in counted), func.count()]
    # An archive's studies wait behind live work on purpose.
    waited = case((studies.c.origin != Origin.BACKFILL, studies.c.turnaround_seconds))
    query = _by_study_and_camera(since, until, *counts, studies.c.id, studies.c.patient_key, waited)
    return list(map(Photographs._make, tx.execute(query).all()))


def _by_study_and_camera(
    since: date, until: date, *more: ColumnElement[Any]
) -> Select[*tuple[Any, ...]]:
    """Select the camera, day, model and mean probability, in the order of two indexes."""
    day, model = studies.c.photographed_on, studies.c.model_hash
    mean = func.avg(case((~_IS_UNGRADABLE, _image.probability)))
    return (
        select(_image.camera, day, model, mean, *more)
        .join_from(studies, standing_images)
        .where(day.between(since, until), _image.model_verdict != ImageVerdict.SKIPPED)
        .group_by(day, studies.c.id, model, _image.camera)
    )


def _figures(found: Sequence[Photographs], day: date | None, camera: str | None) -> Figures:
    columns = dict(zip(Photographs._fields, zip(*found, strict=True), strict=True))
    images, ungradable, present, uncertain = (
        sum(columns[name]) for name in ("images", "ungradable", "present", "uncertain")
    )
    by_study = dict(zip(columns["study_id"], columns["turnaround_seconds"], strict=True))
    times = [seconds for seconds in by_study.values() if seconds is not None]
    return Figures(
        day,
        camera,
        len(by_study),
        images,
        present=present / images,
        absent=(images - present - uncertain - ungradable) / images,
        uncertain=uncertain / images,
        ungradable=ungradable / images,
        median_turnaround_seconds=median(times) if times else None,
    )
