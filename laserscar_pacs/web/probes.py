"""/healthz and /metrics. They need no login, hold no patient data, and read only the database."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from laserscar_pacs.db import registry
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search import worklist
from laserscar_pacs.db.states import Origin, Priority, StudyState
from laserscar_pacs.db.tables import queue, standing_images, studies
from laserscar_pacs.db.work import heartbeats, outbox
from laserscar_pacs.errors import DatabaseError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.deliveries import read_backlogs
from laserscar_pacs.jobs.operations.problems import PROCESSES, find_problems
from laserscar_pacs.rules.triage import ImageVerdict, Pathway
from laserscar_pacs.web.access import TheNode

router = APIRouter()


@router.get("/healthz")
def health(node: TheNode) -> Response:
    try:
        with node.database.read() as tx:
            alive = heartbeats.running(tx)
        parts = {"database": True} | {name: name in alive for name in PROCESSES}
    except DatabaseError:
        parts = {"database": False}
    return JSONResponse(parts, 200 if all(parts.values()) else 503)


@router.get("/metrics")
def metrics(node: TheNode) -> Response:
    return Response(generate_latest(_FromDatabase(node)), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _FromDatabase(Collector):
    """The collector that reads every metric from the database."""

    node: Node

    def collect(self) -> Iterable[Metric]:
        with self.node.database.read() as tx:
            return [*_work(tx), *_results(tx), *_deliveries(self.node, tx), *_state(self.node, tx)]


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"laserscar_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _work(tx: Transaction) -> Iterator[Metric]:
    depth = {priority.name.lower(): 0.0 for priority in Priority}
    wait = dict(depth)
    query = select(queue.c.priority, func.count(), func.min(queue.c.queued_at))
    for priority, count, oldest in tx.tuples(query.group_by(queue.c.priority)):
        name = Priority(priority).name.lower()
        depth[name], wait[name] = count, (tx.now - oldest).total_seconds()
    yield _gauge("queue_depth", "Images that wait to be scored.", "priority", depth)
    yield _gauge("queue_oldest_wait_seconds", "The oldest image's wait.", "priority", wait)
    live, others = worklist.count_waiting(tx)
    waiting = {str(pathway): live[pathway] + others[pathway] for pathway in Pathway}
    yield _gauge("studies_to_review", "Studies that wait for a grader.", "pathway", waiting)


def _results(tx: Transaction) -> Iterator[Metric]:
    states = (StudyState.REPORTED, StudyState.IN_PROGRESS)
    reported = (studies.c.state.in_(states), studies.c.origin != Origin.BACKFILL)
    verdict = standing_images.c.verdict
    tally = (
        select(verdict, func.count()).join(studies).where(verdict.is_not(None)).group_by(verdict)
    )
    rows = tx.tuples(
        tally.where(*reported, studies.c.last_received_at > tx.now - timedelta(days=1))
    )
    counts = dict.fromkeys(map(str, ImageVerdict), 0) | {row[0]: row[1] for row in rows}
    yield _gauge("verdicts", "Images of the studies of the last 24 hours.", "verdict", counts)

    seconds = studies.c.turnaround_seconds
    recent = (studies.c.last_received_at > tx.now - timedelta(hours=1), seconds.is_not(None))
    times = tx.execute(select(seconds).where(*reported, *recent).order_by(seconds)).scalars().all()
    percentiles = {str(p): times[p * (len(times) - 1) // 100] for p in (50, 95, 100) if times}
    meaning = "The time from last image to first report in the last hour, with the quiet time."
    yield _gauge("report_latency_seconds", meaning, "percentile", percentiles)


def _deliveries(node: Node, tx: Transaction) -> Iterator[Metric]:
    none = {destination.name: 0 for destination in node.settings.destinations}
    unsent = outbox.count_unsent(tx)
    yield _gauge("deliveries_unsent", "Objects that wait to be sent.", "destination", none | unsent)
    meaning = "Objects whose last attempt failed or was refused, unless their study is held."
    failing = Counter(none)
    for each in read_backlogs(tx):
        if each.state in outbox.UNSENT and each.last_error and not each.is_held:
            failing[each.destination] += each.count
    yield _gauge("delivery_failures", meaning, "destination", failing)


def _state(node: Node, tx: Transaction) -> Iterator[Metric]:
    alive = heartbeats.running(tx)
    yield _gauge(
        "processes", "Processes that are alive.", "process", dict.fromkeys(PROCESSES, 0) | alive
    )
    problems = Counter(problem.kind for problem in find_problems(node, tx))
    yield _gauge("problems", "Problems that `laserscar status` shows.", "kind", problems)
    model = GaugeMetricFamily(
        "laserscar_active_model", "The active model, as 1.", labels=["name", "hash"]
    )
    if active := registry.active_hash(tx):
        model.add_metric([registry.get(tx, active).name, active], 1)
    yield model
