"""The order in which studies changed, for other systems to follow.

Any update empties a study's `change_number`, and `stamp` numbers those that have committed. A
number taken inside each writer's own transaction could commit after a higher one had been read.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, select, tuple_

from laserscar_pacs.db.database import Database, Record, Transaction
from laserscar_pacs.db.schema.views import DEFINITIONS
from laserscar_pacs.db.tables import site, studies

_UNNUMBERED = select(studies.c.id).where(studies.c.change_number.is_(None))


def stamp(database: Database) -> None:
    with database.read() as tx:
        if not tx.first(_UNNUMBERED.limit(1)):
            return
    with database.write() as tx:
        raised = site.update().values(last_change=site.c.last_change + 1)
        number = tx.scalar(raised.returning(site.c.last_change))
        free = _UNNUMBERED.with_for_update(key_share=True, skip_locked=True).correlate(None)
        tx.execute(studies.update().where(studies.c.id.in_(free)).values(change_number=number))


def after(
    tx: Transaction, position: tuple[int, int], limit: int, *which: ColumnElement[bool]
) -> Sequence[Record]:
    """Rows of `study_results`. A position is a row's `change_number` and `id`."""
    key = (studies.c.change_number, studies.c.id)
    return tx.all(rows().where(tuple_(*key) > position, *which).order_by(*key).limit(limit))


def rows() -> Select[Any]:
    extra = (studies.c.id, studies.c.change_number, studies.c.sends)
    return DEFINITIONS["study_results"].add_columns(*extra)
