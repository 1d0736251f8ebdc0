"""The reports page: read and save the go-live and monthly reports, and ask for another."""

import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Path, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.db.tables import SiteReportRequestRow
from laserscar_pacs.db.work import heartbeats, report_requests
from laserscar_pacs.jobs.analysis.site_report import keep, requested
from laserscar_pacs.jobs.analysis.site_report.page import POLICY
from laserscar_pacs.jobs.analysis.site_report.period import Kind, month_before
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.web.access import TheNode, Viewer, ViewersPage
from laserscar_pacs.web.facts import Facts, ShownFact
from laserscar_pacs.web.fields import Day, Month
from laserscar_pacs.web.forms import PageAction, action
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.render import fill, render

router = APIRouter(prefix="/reports")

_one_at_a_time = threading.Lock()  # a copy with patient data decodes pictures
_making = partial(
    action, router, role=UserRole.ADMINISTRATOR, page="/reports", failure="No report was made"
)
_STORED_POLICY = re.compile('<meta http-equiv="Content-Security-Policy"[^>]*>')
_POLICY = f"{POLICY}; script-src 'self'; form-action 'none'; frame-ancestors 'none'"


@router.get("")
def reports_page(request: Request, node: TheNode, _: Viewer) -> Response:
    settings = node.settings.site_reports
    with node.database.read() as tx:
        reports, today = keep.list_reports(tx), tx.now.astimezone(settings.timezone).date()
        requests = report_requests.unfinished(tx)
        has_worker, state = _has_worker(tx), _state(tx)
    return render(
        request,
        "reports.html",
        reports=reports,
        requests=requests,
        has_worker=has_worker,
        state=state,
        facts={kind: _facts(reports, requests, kind) for kind in Kind},
        last_month=month_before(today),
        is_scheduled=bool(settings.monthly_cron),
    )


@router.get("/state")
def reports_state(node: TheNode, _: ViewersPage) -> Response:
    with node.database.read() as tx:
        return PlainTextResponse(_state(tx))


@router.get("/{number}")
def show_report(
    request: Request,
    node: TheNode,
    user: Viewer,
    number: Annotated[int, Path(ge=0, le=2**62)],
    patient_data: bool = False,
    save: bool = False,
) -> Response:
    with node.database.read() as tx:
        found = keep.list_reports(tx, number)
    if not found:
        raise HTTPException(404, "There is no such report.")
    with _one_at_a_time:
        page = keep.copy_of(node, number, user.name, patient_data=patient_data)
    headers = {"Content-Security-Policy": _POLICY}
    if save:
        headers["Content-Disposition"] = f'attachment; filename="{found[0].file_name}"'
    else:
        page = _with_toolbar(page, fill(request, "report_toolbar.html", once=""))
    return HTMLResponse(page, headers=headers)


@_making("/go-live")
def make_go_live(
    since: Annotated[Day | None, Form()] = None,
    until: Annotated[Day | None, Form()] = None,
    test_set: Annotated[bool, Form()] = False,
) -> PageAction:
    return _request(
        Kind.GO_LIVE,
        lambda node, actor: requested.request_go_live(node, actor, since, until, test_set=test_set),
    )


@_making("/monthly")
def make_monthly(month: Annotated[Month, Form()]) -> PageAction:
    return _request(Kind.MONTHLY, lambda node, actor: requested.request_monthly(node, actor, month))


def _request(kind: Kind, job: Callable[[Node, str], None]) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        job(node, actor)
        return FormOutcome(f"The node will now make the {kind} report. You can leave this page.")

    return PageAction(
        lambda _, tx: _facts(keep.list_reports(tx), report_requests.unfinished(tx), kind),
        do,
        lambda _, tx: tx.lock_name("site reports"),
    )


def _facts(
    reports: Sequence[keep.Listed], requests: Sequence[SiteReportRequestRow], kind: Kind
) -> Facts:
    if asked := next((e for e in reversed(requests) if e.kind == kind and not e.error), None):
        fact = ShownFact(f"request {asked.id}", f"{asked.actor} has just asked for a {kind} report")
    elif made := next((each for each in reports if each.kind == kind), None):
        fact = ShownFact(made.number, f"{made.made_by} has just made {kind} report {made.number}")
    else:
        fact = ShownFact(None, "the list has changed")
    return {"newest": fact}


def _has_worker(tx: Transaction) -> bool:
    return "reporter" in heartbeats.running(tx)


def _state(tx: Transaction) -> str:
    """Return a text that changes whenever the page would say something else about a request."""
    requests = [(e.id, bool(e.lease_token), bool(e.error)) for e in report_requests.unfinished(tx)]
    return str([_has_worker(tx), *requests])


def _with_toolbar(page: str, toolbar: str) -> str:
    """Add a way back and a print button. The answer's own policy replaces the stored page's."""
    return _STORED_POLICY.sub("", page, count=1).replace("<body>", f"<body>{toolbar}", 1)
