"""Retention: remove pixels by age and by disk use, oldest first. Results stay."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Select, exists, func, select

from laserscar_pacs.db import audit, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.waiting import AWAITS_REVIEW
from laserscar_pacs.db.states import AT_REST
from laserscar_pacs.db.tables import KEPT_FILE, doomed_files, objects, queue, rescoring_items
from laserscar_pacs.db.tables import outbox as outbox_table
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.db.work import outbox
from laserscar_pacs.errors import StorageError
from laserscar_pacs.jobs.node import Node

GIGABYTE = 10**9
PAGE = 100

_study = studies_table.c
_STILL_NEEDED = (
    _study.state.not_in(AT_REST)
    | AWAITS_REVIEW
    | exists().where(queue.c.study_id == _study.id)
    | exists().where(rescoring_items.c.study_id == _study.id)
    | exists().where(outbox_table.c.study_id == _study.id, outbox.UNFINISHED)
)


def purge(node: Node, stopping: Callable[[], bool] = lambda: False) -> None:
    """Remove the pixels that are beyond the retention limits.

    A study loses all its pixels at once, and only when nothing more is to be done with it.
    """
    unlink_doomed(node)
    with node.database.read() as tx:
        excess = _excess_bytes(node, tx)
    while not stopping():
        with node.database.read() as tx:
            due = [] if excess > 0 else _too_old(node, tx)
            if due is None:
                return
            query = _files(~_STILL_NEEDED, *due).order_by(objects.c.created_at).limit(PAGE)
            study_ids = dict.fromkeys(tx.scalars(query))
        if not study_ids:
            return
        for study_id in study_ids:
            excess -= _remove_pixels(node, study_id)
            if not due and excess <= 0:
                break
        unlink_doomed(node)


def unmet_limits(node: Node, tx: Transaction) -> Iterator[str]:
    why = "unreported, undelivered or awaiting review"
    if too_old := _too_old(node, tx):
        # With DISTINCT in place of IN, SQLite would read every object.
        needed = _study.id.in_(_files(_STILL_NEEDED, *too_old).correlate(None))
        if count := tx.scalar(select(func.count(_study.id)).where(needed)):
            yield (
                f"studies older than retention.max_age_days that are kept because they are {why}: "
                f"{count}"
            )
    # In this order, since adding up the sizes reads an entry for every file.
    is_limited = node.settings.retention.max_gigabytes is not None
    oldest_free = _files(~_STILL_NEEDED).order_by(objects.c.created_at).limit(1)
    if is_limited and not tx.any(oldest_free) and (excess := _excess_bytes(node, tx)) > 0:
        yield (
            f"images exceed retention.max_gigabytes by {excess / GIGABYTE:.3g} GB, and all are "
            f"{why}"
        )


def doom_files(tx: Transaction, which: ColumnElement[bool]) -> int:
    """Commit the tombstones of these objects; `unlink_doomed` follows. Returns how many."""
    paths = tx.scalars(select(objects.c.path).where(KEPT_FILE, which))
    tx.insert_many(doomed_files, [{"path": path} for path in paths])
    tx.execute(objects.update().where(KEPT_FILE, which).values(deleted_at=tx.now))
    return len(paths)


def unlink_doomed(node: Node) -> None:
    while True:
        with node.database.read() as tx:
            paths = tx.scalars(select(doomed_files.c.path).limit(1000))
        if not paths:
            return
        try:
            node.store.remove(paths)
        except OSError as error:
            raise StorageError(f"cannot remove {error.filename}: {error.strerror}") from None
        with node.database.write() as tx:
            tx.execute(doomed_files.delete().where(doomed_files.c.path.in_(paths)))


def _files(*which: ColumnElement[bool]) -> Select[Any]:
    return select(objects.c.study_id).join(studies_table).where(KEPT_FILE, *which)


def _too_old(node: Node, tx: Transaction) -> list[ColumnElement[bool]] | None:
    """Select what is older than the limit, from a study's last arrival; None without one."""
    days = node.settings.retention.max_age_days
    if days is None:
        return None
    before = tx.now - timedelta(days)
    return [objects.c.created_at < before, _study.last_received_at < before]


def _excess_bytes(node: Node, tx: Transaction) -> float:
    limit = node.settings.retention.max_gigabytes
    if limit is None:
        return 0
    return int(tx.scalar(select(func.sum(objects.c.size)).where(KEPT_FILE)) or 0) - limit * GIGABYTE


def _remove_pixels(node: Node, study_id: int) -> int:
    """Remove a study's pixels, and return the bytes that this frees."""
    own = objects.c.study_id == study_id
    with node.database.write() as tx:
        studies.lock(tx, [study_id])
        if not tx.any(_files(own, ~_STILL_NEEDED)):
            return 0
        size = int(tx.scalar(select(func.sum(objects.c.size)).where(KEPT_FILE, own)))
        files = doom_files(tx, own)
        studies.update(tx, study_id, change_number=None)  # so that the web API offers it again
        audit.record(tx, audit.Action.PIXELS_REMOVED, study_id, files=files, size=size)
    return size
