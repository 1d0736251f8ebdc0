"""Search the audit trail. It names no patient, so they are found through their studies."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, func, or_, select

from laserscar_pacs.db import merges, patient_index, receipts
from laserscar_pacs.db.audit import Action
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.studies import require_id
from laserscar_pacs.db.tables import audit_events, studies
from laserscar_pacs.db.tables import corrections as corrections_table
from laserscar_pacs.errors import InputError
from laserscar_pacs.support.progress import track

_event, _study = audit_events.c, studies.c
# These are about several studies or none, and say which in their details.
_ABOUT_MANY = (Action.LISTED, Action.VIEWED, Action.CORRECTED, Action.CORRECTION_UNDONE)


@dataclass(frozen=True)
class Question:
    """Which events are wanted: all that is given must hold."""

    patient: str | None = None
    study: str | None = None
    user: str | None = None
    actions: Collection[Action] = ()
    since: datetime | None = None
    before: datetime | None = None


@dataclass(frozen=True)
class TrailEvent:
    """An event of the audit trail, with the study that it concerns."""

    at: datetime
    user: str
    action: str
    patient_id: str | None  # under which its study is filed now
    accession_number: str | None
    study_instance_uid: str | None
    details: dict[str, Any]


def find(tx: Transaction, asked: Question) -> Iterator[TrailEvent]:
    """Return the matching events as a stream, oldest first. A bad question fails at once."""
    query = (
        select(_event.study_id, _event.at, _event.actor, _event.action)
        .add_columns(_study.patient_id, _study.accession_number, _study.study_instance_uid)
        .add_columns(_event.details)
        .outerjoin_from(audit_events, studies, _study.id == _event.study_id)
        .where(*_conditions(asked))
        .order_by(_event.id)
    )
    theirs, numbers = _subjects(tx, asked)
    if theirs is not None:
        query = query.where(_event.study_id.in_(theirs) | _event.action.in_(_ABOUT_MANY))

    def concerns_them(study_id: int | None, details: dict[str, Any]) -> bool:
        shown = {study_id, *details.get("visits", ())}
        if isinstance(listed := details.get("studies"), list):
            shown.update(listed)
        return theirs is None or bool(theirs & shown) or details.get("correction") in numbers

    rows = track(tx.execute(query.execution_options(yield_per=1000)), "Reading the audit trail")
    return (TrailEvent(*row) for study_id, *row in rows if concerns_them(study_id, row[-1]))


def _conditions(asked: Question) -> Iterator[ColumnElement[bool]]:
    if asked.since and asked.before and asked.since >= asked.before:
        raise InputError("--since is later than --until")
    if asked.since:
        yield _event.at >= asked.since
    if asked.before:
        yield _event.at < asked.before
    if asked.actions:
        yield _event.action.in_(asked.actions)
    if asked.user is not None:
        name = asked.user.strip()
        yield func.lower(_event.actor).in_(
            [name.lower(), func.lower(name), f"token {name.lower()}"]
        )


def _subjects(tx: Transaction, asked: Question) -> tuple[set[int] | None, set[int]]:
    """Return the ids of the studies asked about, or None for all; and the patient's corrections."""
    one = None if asked.study is None else {require_id(tx, asked.study)}
    if asked.patient is None:
        return one, set()
    # Widely, since an access that is left out is worse than one too many.
    ids = merges.former_ids(tx, asked.patient.strip())
    near = select(_study.id).where(or_(*map(patient_index.has_id, ids)))
    theirs = receipts.studies_naming(tx, ids) | set(tx.scalars(near))
    made = corrections_table.c
    naming = select(made.id).where(made.source_id.in_(ids) | made.target_id.in_(ids))
    numbers = set(tx.scalars(naming))
    if not (theirs or numbers):
        raise InputError("the node knows no patient of that ID, or has erased them")
    return (theirs, numbers) if one is None else (theirs & one, set())
