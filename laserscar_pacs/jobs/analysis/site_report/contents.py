"""Gather all that a report says, from one snapshot of the database."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

from sqlalchemy import select

from laserscar_pacs.db import registry, settings_history
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import grade_imports, grades
from laserscar_pacs.jobs.analysis.audit import Audit, Graders, read_audit, read_graders
from laserscar_pacs.jobs.analysis.graded import Graded, graded_eyes
from laserscar_pacs.jobs.analysis.site_report import limits
from laserscar_pacs.jobs.analysis.site_report.cameras import Cameras, read_cameras
from laserscar_pacs.jobs.analysis.site_report.changes import Changes, read_changes
from laserscar_pacs.jobs.analysis.site_report.groups import PatientGroup, group_of, subgroups
from laserscar_pacs.jobs.analysis.site_report.limits import Limit, LimitChange, LimitState, Measure
from laserscar_pacs.jobs.analysis.site_report.missed import Misses, find_missed
from laserscar_pacs.jobs.analysis.site_report.outages import Outages, read_outages
from laserscar_pacs.jobs.analysis.site_report.period import Kind, Period, month_after
from laserscar_pacs.jobs.analysis.site_report.volume import Volume, read_volume
from laserscar_pacs.jobs.analysis.thresholds import ThresholdRow, threshold_table
from laserscar_pacs.jobs.analysis.workload import Workload, read_workload
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.prepare import bundle_to_serve
from laserscar_pacs.measure.rates import Rate
from laserscar_pacs.model.bundle import has_research_weights


@dataclass(frozen=True)
class LimitResult:
    """One measure's rate, beside its acceptance limit."""

    measure: Measure
    rate: Rate
    limit: Limit | None
    is_late: bool  # the limit was set when results could already be known
    over_a_year: Rate | None  # since one month has few scars

    @property
    def reading(self) -> LimitState | None:
        return self.limit.judge(self.rate) if self.limit else None

    @property
    def falls_short(self) -> bool:
        return bool(self.limit and self.limit.falls_short(self.rate))


@dataclass(frozen=True)
class Contents:
    """All that a report says. `graded` and `audit` hold patient data, so a page shows totals."""

    kind: Kind
    period: Period
    test_set: bool
    site_name: str
    made_at: datetime
    known_from: datetime  # when the results could first be known
    results: dict[str, LimitResult]  # by the measure's name
    limit_changes: list[LimitChange]
    graded: Graded
    overall: PatientGroup
    groups: dict[str, list[PatientGroup]]
    answers: Counter[tuple[bool, str]]  # graded eyes, by whether lasered and the node's verdict
    judged_by: dict[registry.RegisteredModel, int]
    thresholds: list[ThresholdRow]
    misses: Misses
    workload: Workload
    audit: Audit
    graders: Graders
    volume: Volume
    cameras: Cameras
    outages: Outages
    changes: Changes
    has_research_weights: bool

    @property
    def readings(self) -> Counter[LimitState]:
        return Counter(each.reading for each in self.results.values() if each.reading)


def gather(node: Node, kind: Kind, period: Period, *, test_set: bool = False) -> Contents:
    """Measure a period, and judge it by the limits that were recorded last."""
    days = (period.since, period.until)
    with node.database.read() as tx:
        history = settings_history.limits_set(tx)
        stated = history[-1].values if history else {}
        minutes = stated.get("in_time_minutes", node.settings.acceptance.in_time_minutes)
        graded = graded_eyes(node, tx, *days, test_set=test_set)
        audit, graders = read_audit(tx, *days), read_graders(tx, *days, period.zone)
        volume = read_volume(tx, period, timedelta(minutes=minutes))
        cameras = read_cameras(tx, period)
        workload = read_workload(node, tx, *days, graded)
        rates = graded.rates | {
            "visits_needing_a_person": workload.need_a_person,
            "ungradable": cameras.ungradable,
            "reported_in_time": volume.in_time,
            "audit_missed": audit.missed,
            "grader_agreement": graders.agreement,
        }
        if kind is Kind.MONTHLY:
            known_from, year = period.start, _over_a_year(node, tx, period)
        else:
            known_from, year = _first_graded(tx, graded), {}
        in_force, results = limits.limits_in_force(history), {}
        for measure in limits.MEASURES:
            name, limit = measure.name, in_force.get(measure.name)
            is_late = bool(limit and limit.set_at > known_from)
            results[name] = LimitResult(measure, rates[name], limit, is_late, year.get(name))
        models = Counter(eye.model for eye in graded.eyes)
        return Contents(
            kind=kind,
            period=period,
            test_set=test_set,
            site_name=node.settings.site_reports.site_name,
            made_at=tx.now,
            known_from=known_from,
            results=results,
            limit_changes=limits.changes_of(history),
            graded=graded,
            overall=group_of("All", graded.eyes),
            groups=subgroups(graded.eyes),
            answers=Counter((eye.lasered, eye.verdict.value) for eye in graded.eyes),
            judged_by={registry.get(tx, each): eyes for each, eyes in models.most_common()},
            thresholds=threshold_table(node, graded) if kind is Kind.GO_LIVE else [],
            misses=find_missed(tx, period, graded, audit),
            workload=workload,
            audit=audit,
            graders=graders,
            volume=volume,
            cameras=cameras,
            outages=read_outages(node, tx, period),
            changes=read_changes(tx, period),
            has_research_weights=has_research_weights(bundle_to_serve(node)),
        )


def _first_graded(tx: Transaction, graded: Graded) -> datetime:
    """Return when one of these studies first had a grade, even one that was undone since."""
    ids = {eye.study.id for eye in graded.eyes + graded.ungradable}
    oldest_first = select(grade_imports.c.id, grade_imports.c.imported_at).order_by("imported_at")
    for number, at in tx.tuples(oldest_first):
        if not ids.isdisjoint(tx.scalars(select(grades.c.study_id).filter_by(import_id=number))):
            return cast(datetime, at)
    return tx.now


def _over_a_year(node: Node, tx: Transaction, month: Period) -> dict[str, Rate]:
    """Return the measures that rest on few cases, for the twelve months that end with this one."""
    days = (month_after(month.since.replace(year=month.since.year - 1)), month.until)
    return graded_eyes(node, tx, *days).rates | {
        "audit_missed": read_audit(tx, *days).missed,
        "grader_agreement": read_graders(tx, *days, month.zone).agreement,
    }
