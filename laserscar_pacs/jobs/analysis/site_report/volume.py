"""How many studies came in a period, where the node sent them, and how soon."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from sqlalchemy import select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.revisions import IS_FIRST_REPORT
from laserscar_pacs.db.schema.waiting import AWAITS_REVIEW
from laserscar_pacs.db.states import Origin, StudyState
from laserscar_pacs.db.tables import reports, studies
from laserscar_pacs.jobs.analysis.site_report.period import Period
from laserscar_pacs.measure.rates import Rate, rate_of
from laserscar_pacs.support.progress import track

NO_REPORT = "none"


@dataclass(frozen=True)
class Volume:
    """How many studies a period had, and how quickly they were reported."""

    patients: int
    origins: Counter[str]
    pathways: Counter[str]  # of each study's first report, or NO_REPORT
    pathways_by_step: dict[date, Counter[str]]
    models: Counter[str]  # first reports, by the model's hash
    rerouted: int  # studies whose pathway is no longer that of their first report
    awaiting_review: int
    seconds_by_step: dict[date, list[float]]  # from the last image to the first report
    allowed: timedelta
    in_time: Rate

    @property
    def studies(self) -> int:
        return self.pathways.total()

    @property
    def seconds(self) -> list[float]:
        return sorted(each for step in self.seconds_by_step.values() for each in step)


def read_volume(tx: Transaction, period: Period, allowed: timedelta) -> Volume:
    """Count the photographic studies. An archive's wait on purpose, so they have no turnaround."""
    study = studies.c
    first = (reports.c.study_id == study.id) & IS_FIRST_REPORT
    query = (
        select(*study["id", "patient_key", "photographed_on", "origin", "turnaround_seconds"])
        .add_columns(study.last_received_at < tx.now - allowed, study.pathway, AWAITS_REVIEW)
        .add_columns(reports.c.pathway, reports.c.model_hash)
        .outerjoin_from(studies, reports, first)
        .where(study.photographed_on.between(period.since, period.until))
        .where(study.state.not_in([StudyState.NO_PHOTOGRAPHS, StudyState.WITHDRAWN]))
    )
    patients: set[Hashable] = set()
    origins: Counter[str] = Counter()
    models: Counter[str] = Counter()
    pathways: dict[date, Counter[str]] = defaultdict(Counter)
    seconds: dict[date, list[float]] = defaultdict(list)
    rerouted = waiting = in_time = due = 0
    step_of, most = cache(period.step_of), allowed.total_seconds()
    rows = track(tx.execute(query.execution_options(yield_per=1000)), "Counting the studies")
    for number, key, day, origin, took, is_overdue, pathway, waits, first_pathway, model in rows:
        step = step_of(day)
        patients.add(key or number)
        origins[origin] += 1
        pathways[step][first_pathway or NO_REPORT] += 1
        waiting += waits
        if first_pathway:
            models[model] += 1
            rerouted += pathway not in (None, first_pathway)
        if origin == Origin.BACKFILL:
            continue
        if took is not None:
            seconds[step].append(max(0, took))
            in_time += took <= most
        due += took is not None or is_overdue
    return Volume(
        patients=len(patients),
        origins=origins,
        pathways=sum(pathways.values(), Counter()),
        pathways_by_step=dict(pathways),
        models=models,
        rerouted=rerouted,
        awaiting_review=waiting,
        seconds_by_step=dict(seconds),
        allowed=allowed,
        in_time=rate_of(in_time, due),
    )
