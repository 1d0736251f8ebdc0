"""Make, store and copy reports. What is stored holds no patient data; a copy may."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import func, select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import check_period
from laserscar_pacs.db.tables import SiteReportRow, locked_studies, models, site_reports, studies
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.analysis.site_report import missed, page
from laserscar_pacs.jobs.analysis.site_report.contents import Contents, gather
from laserscar_pacs.jobs.analysis.site_report.limits import LimitState
from laserscar_pacs.jobs.analysis.site_report.period import Kind, Period, month_after, month_before
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.schedule import due_night

LONGEST_WAIT = timedelta(days=366)  # between two times of a schedule


@dataclass(frozen=True)
class Listed:
    """A stored report, as `report list` shows it."""

    number: int
    kind: str
    since: date
    until: date
    made_at: datetime
    made_by: str
    limits: str
    missed_scars: int  # in the whole period
    test_set: bool  # its accuracy is that of the locked test set

    @property
    def file_name(self) -> str:
        return f"{self.kind}-report-{self.number}.html"


def make_go_live(
    node: Node,
    actor: str,
    since: date | None = None,
    until: date | None = None,
    *,
    test_set: bool = False,
) -> int:
    """Store a go-live report, by default on every study up to today. Returns its number."""
    period = go_live_period(node, since, until, test_set=test_set)
    return _store(node, gather(node, Kind.GO_LIVE, period, test_set=test_set), actor)


def go_live_period(node: Node, since: date | None, until: date | None, *, test_set: bool) -> Period:
    """Return the days that a go-live report would cover, or say why it cannot be made."""
    check_period(since, until)
    day = studies.c.photographed_on
    with node.database.read() as tx:
        if test_set and not tx.any(select(locked_studies).limit(1)):
            raise InputError(
                "no patient is locked, so there is no test set: see `laserscar test-set lock`"
            )
        today = _today(node, tx)
        # It is tomorrow already for a camera further east.
        latest = tx.scalar(select(func.max(day)).where(day <= today + timedelta(1)))
        today = max(today, latest or today)
        until = min(until or today, today)
        since = since or min(until, tx.scalar(select(func.min(day))) or until)
    if since > until:
        raise InputError(f"{since} has not come yet")
    return Period(since, until, node.settings.site_reports.timezone)


def make_monthly(node: Node, actor: str, month: date | None = None) -> int:
    """Store a month's report, by default the last whole month's. Returns its number."""
    return _store(node, gather(node, Kind.MONTHLY, monthly_period(node, month)), actor)


def monthly_period(node: Node, month: date | None) -> Period:
    with node.database.read() as tx:
        today = _today(node, tx)
    if month and month > today:
        raise InputError(f"{month:%B %Y} has not begun")
    month = month or month_before(today)
    return Period(month, month_after(month) - timedelta(1), node.settings.site_reports.timezone)


def make_scheduled(node: Node, stopping: Callable[[], bool] = lambda: False) -> None:
    """Make each monthly report that is due: once, whichever machine asks first."""
    while node.settings.site_reports.monthly_cron and not stopping():
        with node.database.read() as tx:
            if not (month := _month_due(node, tx)):
                return
        report = gather(node, Kind.MONTHLY, monthly_period(node, month))
        _store(node, report, audit.NODE, scheduled_month=month)


def list_reports(tx: Transaction, number: int | None = None) -> list[Listed]:
    """Return the stored reports, newest first: all, or the one with this number."""
    own = site_reports.c
    query = select(*(column for column in own if column is not own.page)).order_by(own.id.desc())
    return [
        Listed(
            r.id,
            r.kind,
            r.since,
            r.until,
            r.made_at,
            r.actor,
            _in_all(r.readings, r.test_set),
            len(r.missed),
            r.test_set,
        )
        for r in tx.execute(query if number is None else query.where(own.id == number))
    ]


def copy_of(node: Node, number: int, actor: str, *, patient_data: bool) -> str:
    """Return a stored report's page. Showing its patients is audited, as viewing them is."""
    with node.database.read() as tx:
        stored = tx.row(SiteReportRow, select(site_reports).where(site_reports.c.id == number))
    if not stored:
        raise InputError(f"there is no report {number}")
    if not (patient_data and stored.missed):
        return stored.page
    cases = missed.look_up(node, [missed.Missed(**each) for each in stored.missed])
    with node.database.write() as tx:
        for study_id in sorted({case.missed.study_id for case in cases.each}):
            audit.record(tx, audit.Action.VIEWED, study_id, actor, site_report=number)
    return page.with_appendix(stored.page, cases)


def _in_all(readings: dict[str, int], test_set: bool) -> str:
    counts = (f"{each.caption} ({readings[each]})" for each in LimitState if each in readings)
    return (", ".join(counts) or "none stated") + ", with accuracy on the test set only" * test_set


def _today(node: Node, tx: Transaction) -> date:
    return tx.now.astimezone(node.settings.site_reports.timezone).date()


def _month_due(node: Node, tx: Transaction) -> date | None:
    """Return the earliest month whose time has come, and that has no scheduled report yet."""
    settings = node.settings.site_reports
    assert settings.monthly_cron
    last = tx.scalar(select(func.max(site_reports.c.scheduled_month)))
    if last and last >= month_before(_today(node, tx)):
        return None
    night = due_night(settings.monthly_cron, settings.timezone, tx.now - LONGEST_WAIT, tx.now)
    installed = tx.scalar(select(func.min(models.c.added_at)))
    if not (night and installed):
        return None
    newest = month_before(night)
    month = month_after(last) if last else newest
    existed = installed.astimezone(settings.timezone).date() < month_after(month)
    return month if month <= newest and existed else None


def _store(node: Node, report: Contents, actor: str, scheduled_month: date | None = None) -> int:
    """Store a report, and return its number. A scheduled month keeps the first that it got."""
    written = page.write_page(report, actor)  # before the lock, for which intake would wait
    with node.database.write() as tx:
        tx.lock_name("site reports")
        made = select(site_reports.c.id).filter_by(scheduled_month=scheduled_month)
        if scheduled_month and (first := tx.scalar(made)):
            return int(first)
        return add_report(tx, report, written, actor, scheduled_month)


def add_report(
    tx: Transaction, report: Contents, written: str, actor: str, scheduled_month: date | None = None
) -> int:
    """Keep a report and its written page under the next number, and return that number."""
    number: int = tx.insert(
        site_reports,
        kind=report.kind,
        since=report.period.since,
        until=report.period.until,
        scheduled_month=scheduled_month,
        made_at=report.made_at,
        actor=actor,
        readings=dict(report.readings),
        missed=[asdict(each) for each in report.misses.each],
        test_set=report.test_set,
        page="",
    )
    numbered = written.replace(page.NUMBER, str(number))
    tx.execute(site_reports.update().filter_by(id=number).values(page=numbered))
    audit.record(tx, audit.Action.SITE_REPORT_MADE, None, actor, number=number, kind=report.kind)
    return number
