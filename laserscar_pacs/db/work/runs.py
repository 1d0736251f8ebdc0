"""Rescoring runs, and the studies that each has in hand."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from datetime import date, datetime, timedelta
from functools import cache

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, func, select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.states import Priority, RunJob, RunState
from laserscar_pacs.db.tables import (
    RunItemRow,
    RunRow,
    model_changes,
    rescoring_items,
    rescoring_runs,
)
from laserscar_pacs.db.tables import queue as queue_table
from laserscar_pacs.db.work import queue

BUSY = (RunState.SCORING, RunState.APPLYING)
OPEN = (*BUSY, RunState.AWAITING_APPROVAL)


@dataclass
class Summary:
    """The counts of a rescoring run."""

    images_scored: int = 0
    studies_compared: int = 0  # under their old model and the new one
    studies_changed: int = 0  # in any verdict
    studies_failed: int = 0  # these keep their earlier result
    pathways: dict[str, int] = field(default_factory=dict)  # such as "a -> b": 3
    studies_due: int | None = None  # counted at its first step
    studies_done: int = 0  # of those, whether or not they failed
    studies_moved: int = 0  # to the run's model at once, since no result changed
    studies_applied: int = 0  # of those that changed

    @property
    def pathways_changed(self) -> int:
        return sum(self.pathways.values())


def lock(tx: Transaction) -> None:
    """Wait for other nodes' changes to rescoring runs. Call it before locking studies."""
    tx.lock_name("rescoring")


def begin(
    tx: Transaction,
    job: RunJob,
    model_hash: str,
    filters: Filters,
    actor: str,
    *,
    night: date | None = None,
    window: timedelta | None = None,
) -> int:
    run_id: int = tx.insert(
        rescoring_runs,
        job=job,
        night=night,
        state=RunState.SCORING,
        model_hash=model_hash,
        filters=json.loads(json.dumps(asdict(filters), default=str)),
        started_at=tx.now,
        window_ends_at=window and tx.now + window,
        reached_the_end=False,
        summary=asdict(Summary()),
    )
    audit.record(tx, audit.Action.RESCORING_STARTED, None, actor, run=run_id, job=job)
    return run_id


def get(tx: Transaction, run_id: int) -> RunRow:
    return tx.one(RunRow, select(rescoring_runs).where(rescoring_runs.c.id == run_id))


def in_states(tx: Transaction, states: Collection[RunState]) -> list[RunRow]:
    query = select(rescoring_runs).where(rescoring_runs.c.state.in_(states))
    return tx.rows(RunRow, query.order_by(rescoring_runs.c.id))


def latest(tx: Transaction, count: int) -> list[RunRow]:
    return tx.rows(RunRow, select(rescoring_runs).order_by(rescoring_runs.c.id.desc()).limit(count))


def last_night(tx: Transaction) -> date | datetime | None:
    """Return the date of the last nightly run, or before any, the moment when the site began."""
    last: date | None = tx.scalar(select(func.max(rescoring_runs.c.night)))
    return last or tx.scalar(select(func.min(model_changes.c.changed_at)))


def filters_of(run: RunRow) -> Filters:
    return _filters_reader().validate_python(run.filters)


@cache
def _filters_reader() -> TypeAdapter[Filters]:
    return TypeAdapter(Filters)


def summary_of(run: RunRow) -> Summary:
    return Summary(**run.summary)


def update(tx: Transaction, run_id: int, **values: object) -> None:
    tx.execute(rescoring_runs.update().where(rescoring_runs.c.id == run_id).values(**values))


def items(
    tx: Transaction, run_id: int, *which: ColumnElement[bool], limit: int | None = None
) -> list[RunItemRow]:
    query = select(rescoring_items).where(rescoring_items.c.run_id == run_id, *which)
    return tx.rows(RunItemRow, query.limit(limit))


def count_items(tx: Transaction, run_id: int, *which: ColumnElement[bool]) -> int:
    return int(tx.scalar(select(func.count()).where(rescoring_items.c.run_id == run_id, *which)))


def let_go(tx: Transaction, *which: ColumnElement[bool]) -> None:
    """Drop these items, and any rescoring that is still queued for their studies."""
    in_hand = queue_table.c.study_id.in_(select(rescoring_items.c.study_id).where(*which))
    queue.drop(tx, in_hand, queue_table.c.priority == Priority.RESCORING)
    tx.execute(rescoring_items.delete().where(*which))


def count_changes(tx: Transaction, run_id: int) -> Counter[tuple[str | None, str | None]]:
    """Count a run's changed studies by their pathways before and after."""
    pathways = (rescoring_items.c.pathway_before, rescoring_items.c.pathway_after)
    changed = (rescoring_items.c.run_id == run_id, rescoring_items.c.changed)
    rows = tx.tuples(select(*pathways, func.count()).where(*changed).group_by(*pathways))
    return Counter({(before, after): count for before, after, count in rows})


def end(tx: Transaction, run_id: int, state: RunState) -> None:
    let_go(tx, rescoring_items.c.run_id == run_id)
    update(tx, run_id, state=state, finished_at=tx.now, filters={})
