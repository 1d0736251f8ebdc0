"""Reports that the web page asks for. The page only queues them, and a worker makes them."""

import logging
from collections.abc import Callable
from datetime import date

from laserscar_pacs.db.tables import SiteReportRequestRow, site_report_requests
from laserscar_pacs.db.work import leases, report_requests
from laserscar_pacs.errors import DatabaseError, LaserscarError
from laserscar_pacs.jobs.analysis.site_report import keep, page
from laserscar_pacs.jobs.analysis.site_report.contents import gather
from laserscar_pacs.jobs.analysis.site_report.period import Kind, Period
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.logs import describe

log = logging.getLogger(__name__)

LEASE_SECONDS = 60
MOST_CRASHES = 2  # or a report that exhausts the memory would stop deliveries again and again


def request_go_live(
    node: Node, actor: str, since: date | None, until: date | None, *, test_set: bool
) -> None:
    period = keep.go_live_period(node, since, until, test_set=test_set)
    with node.database.write() as tx:
        report_requests.add(tx, Kind.GO_LIVE, period.since, period.until, test_set, actor)


def request_monthly(node: Node, actor: str, month: date) -> None:
    period = keep.monthly_period(node, month)
    with node.database.write() as tx:
        report_requests.add(tx, Kind.MONTHLY, period.since, period.until, False, actor)


def make_requested(node: Node, stopping: Callable[[], bool] = lambda: False) -> None:
    """Make each report that waits: once, on whichever machine takes it first."""
    while not stopping() and (request := _claim(node)):
        token = request.lease_token
        assert token
        try:
            with leases.renewing(node.database, site_report_requests, token, LEASE_SECONDS):
                _make(node, request, token)
        except DatabaseError:  # the lease runs out, and the report is tried again
            raise
        except Exception as error:
            log.exception("a site report could not be made")
            with node.database.write() as tx:
                report_requests.fail(tx, token, describe(error))


def _claim(node: Node) -> SiteReportRequestRow | None:
    with node.database.read() as tx:  # so that an idle node takes no write lock
        if not report_requests.next_due(tx):
            return None
    with node.database.write() as tx:
        return report_requests.claim(tx, LEASE_SECONDS)


def _make(node: Node, request: SiteReportRequestRow, token: str) -> None:
    if request.crashes >= MOST_CRASHES:
        raise LaserscarError(
            f"the worker was interrupted {MOST_CRASHES} times while it made this report"
        )
    period = Period(request.since, request.until, node.settings.site_reports.timezone)
    report = gather(node, Kind(request.kind), period, test_set=request.test_set)
    written = page.write_page(report, request.actor)
    with node.database.write() as tx:
        tx.lock_name("site reports")
        if report_requests.complete(tx, token):
            keep.add_report(tx, report, written, request.actor)
