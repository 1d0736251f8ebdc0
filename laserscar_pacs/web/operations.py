"""The operations page."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response

from laserscar_pacs.db.work import outbox, runs
from laserscar_pacs.jobs.analysis.stats import read_stats
from laserscar_pacs.jobs.lifecycle.models import list_models
from laserscar_pacs.jobs.lifecycle.rescore import describe_run
from laserscar_pacs.jobs.operations.status import read_status
from laserscar_pacs.web.access import Administrator, TheNode
from laserscar_pacs.web.render import render

router = APIRouter()

DAYS = 28


@router.get("/operations")
def operations(request: Request, node: TheNode, _: Administrator) -> Response:
    status = read_status(node)
    with node.database.read() as tx:
        stats = read_stats(tx, tx.now.date() - timedelta(DAYS - 1))
        by_day = {figures.day: figures for figures in stats.by_day}
        days = [stats.until - timedelta(ago) for ago in reversed(range(DAYS))]
        return render(
            request,
            "operations.html",
            status=status,
            stats=stats,
            days=[(day, by_day.get(day)) for day in days],
            destinations=node.settings.destinations,
            failing=outbox.count_failing(tx),
            models=list_models(tx),
            runs=[describe_run(tx, run) for run in runs.latest(tx, 10)],
        )
