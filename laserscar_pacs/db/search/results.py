"""Read the rows of the three views."""

from collections.abc import Iterator
from typing import Any

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.views import DEFINITIONS
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.rules.triage import Level


def columns(level: Level) -> list[str]:
    return DEFINITIONS[f"{level}_results"].selected_columns.keys()


def rows(tx: Transaction, level: Level, filters: Filters) -> Iterator[dict[str, Any]]:
    """Stream a view's matching rows, oldest first, so that an export of any size fits in memory."""
    query = DEFINITIONS[f"{level}_results"].where(*conditions(tx, level, filters))
    shown = query.selected_columns
    names = ("study_instance_uid", "laterality", "sop_instance_uid", "frame")
    query = query.order_by(shown.study_date.nulls_last(), *(shown[n] for n in names if n in shown))
    return map(dict, tx.execute(query.execution_options(yield_per=1000)).mappings())
