"""The scoring queue: live work first, under leases, with blame only for crashes while alone."""

from dataclasses import dataclass, replace
from itertools import takewhile

from sqlalchemy import ColumnElement, bindparam, exists, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import Priority
from laserscar_pacs.db.tables import QueueRow, objects, queue, studies
from laserscar_pacs.db.work import leases

_ANY = select(queue.c.id).limit(1)
_earlier = objects.alias("earlier")
_IS_RESENT = exists().where(
    _earlier.c.sop_instance_uid == objects.c.sop_instance_uid, _earlier.c.id < objects.c.id
)
_IN_TURN = (
    select(queue, *objects.c["sop_instance_uid", "path", "sha256"], _IS_RESENT.label("is_resent"))
    .join(objects, objects.c.id == queue.c.object_id)
    .order_by(queue.c.priority, queue.c.id)
    .with_for_update(skip_locked=True, of=queue)
)
_HELD = (queue.c.id == bindparam("item")) & (queue.c.lease_token == bindparam("token"))
_COMPLETE = queue.delete().where(_HELD)


class Item(QueueRow):
    """A queue row with its object's file."""

    sop_instance_uid: str
    path: str
    sha256: str
    is_resent: bool  # an earlier object has the same SOP Instance UID


@dataclass(frozen=True)
class Batch:
    """The queue rows of one model that a worker holds under one lease."""

    token: str
    model_hash: str
    items: tuple[Item, ...]
    is_full: bool  # so more rows probably wait. A row that must go alone never fills a batch


def enqueue(
    tx: Transaction, study_id: int, object_id: int, model_hash: str, priority: Priority
) -> None:
    tx.insert_if_new(
        queue,
        study_id=study_id,
        object_id=object_id,
        model_hash=model_hash,
        priority=int(priority),
        queued_at=tx.now,
        due_at=tx.now,
        attempts=0,
        suspect=False,
        crashes=0,
    )


def hasten(tx: Transaction, study_id: int, model_hash: str) -> None:
    """Give a study's queued images the priority of live work."""
    rows = (queue.c.study_id == study_id, queue.c.model_hash == model_hash)
    tx.execute(queue.update().where(*rows).values(priority=int(Priority.LIVE)))


def drop(tx: Transaction, *which: ColumnElement[bool]) -> None:
    """Remove rows that no study's standing result waits for."""
    standing = select(studies.c.model_hash).where(studies.c.id == queue.c.study_id)
    awaited = queue.c.model_hash == standing.scalar_subquery()
    tx.execute(queue.delete().where(~awaited, *which))


def any_due(tx: Transaction) -> bool:
    return tx.any(_ANY) and tx.any(_ANY.where(leases.is_due(queue, tx.now)))


def claim(
    tx: Transaction, size: int, lease_seconds: float, beside_others: bool = False
) -> Batch | None:
    """Lease up to `size` rows of one model and priority, or one row that may cause crashes.

    A worker that has other rows in hand gets nothing while such a row is next.
    """
    due = tx.rows(Item, _IN_TURN.where(leases.is_due(queue, tx.now)).limit(size))
    if not due or (beside_others and _goes_alone(due[0])):
        return None
    head = due[0]
    if _goes_alone(head):
        # A token that is still there means that its holder died. A suspect was alone then.
        crashes = head.crashes + bool(head.suspect and head.lease_token)
        tx.execute(
            queue.update().where(queue.c.id == head.id).values(suspect=True, crashes=crashes)
        )
        items = [replace(head, crashes=crashes)]
    else:
        items = [
            row
            for row in takewhile(lambda row: row.priority == head.priority, due)
            if row.model_hash == head.model_hash and not _goes_alone(row)
        ]
    token = leases.take(tx, queue, [item.id for item in items], lease_seconds)
    is_full = len(items) == size and not _goes_alone(head)
    return Batch(token, head.model_hash, tuple(items), is_full)


def complete(tx: Transaction, item: Item, token: str) -> bool:
    """Remove a scored row. False when its lease has passed to another worker, whose result wins."""
    return tx.execute(_COMPLETE, item=item.id, token=token).rowcount == 1


def postpone(tx: Transaction, item: Item, token: str, error: str) -> None:
    """Try an image again later, after a fault that is not its own. `status` shows the error."""
    attempts = item.attempts + 1
    due_at = tx.now + leases.back_off(attempts)
    later = {"lease_token": None, "attempts": attempts, "due_at": due_at, "last_error": error}
    tx.execute(queue.update().where(_HELD).values(later), item=item.id, token=token)


def abandon(tx: Transaction, token: str) -> None:
    """Let the lease expire now, so that its rows are treated as after a crash."""
    leases.renew(tx, queue, token, 0)


def cancel(tx: Transaction, object_id: int) -> None:
    tx.execute(queue.delete().where(queue.c.object_id == object_id))


def retry_now(tx: Transaction, *which: ColumnElement[bool]) -> None:
    waiting = (queue.c.lease_token.is_(None), queue.c.due_at > tx.now)
    leases.make_due(tx, queue, tx.now, *waiting, *which)


def _goes_alone(row: Item) -> bool:
    return bool(row.suspect or row.lease_token)
