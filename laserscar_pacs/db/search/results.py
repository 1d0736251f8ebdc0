"""Read the rows of the views."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlalchemy import Select

from laserscar_pacs.db import registry
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.views import DEFINITIONS
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.rules.triage import Level
from laserscar_pacs.support.progress import track

_ORDER = (
    "study_instance_uid",
    "review_number",
    "laterality",
    "sop_instance_uid",
    "frame",
    "model_name",
)


def columns(level: Level) -> list[str]:
    return DEFINITIONS[f"{level}_results"].selected_columns.keys()


def rows(tx: Transaction, level: Level, filters: Filters) -> Iterator[dict[str, Any]]:
    return _stream(tx, DEFINITIONS[f"{level}_results"].where(*conditions(tx, level, filters)))


def grades(tx: Transaction, filters: Filters) -> Iterator[dict[str, Any]]:
    return _of_eyes(tx, DEFINITIONS["grade_results"], filters)


def reviews(tx: Transaction, filters: Filters) -> Iterator[dict[str, Any]]:
    return _of_eyes(tx, DEFINITIONS["review_results"], filters)


def scores(tx: Transaction, filters: Filters) -> Iterator[dict[str, Any]]:
    """Stream the scores. The filter `model` means the model that scored, standing or not."""
    query = DEFINITIONS["score_results"]
    if filters.model:
        query = query.where(query.selected_columns.model == registry.find(tx, filters.model).hash)
    return _stream(tx, query.where(*conditions(tx, Level.IMAGE, replace(filters, model=None))))


def _of_eyes(tx: Transaction, query: Select[Any], filters: Filters) -> Iterator[dict[str, Any]]:
    if filters.side:  # by the row's own side, since its eye need not have a result
        query = query.where(query.selected_columns.laterality == filters.side)
    return _stream(tx, query.where(*conditions(tx, Level.EYE, replace(filters, side=None))))


def _stream(tx: Transaction, query: Select[Any]) -> Iterator[dict[str, Any]]:
    """Stream a view's rows, oldest first, so that an export of any size fits in memory."""
    shown = query.selected_columns
    query = query.order_by(shown.study_date.nulls_last(), *(shown[n] for n in _ORDER if n in shown))
    with tx.execute(query.execution_options(yield_per=1000)) as found:
        names = tuple(found.keys())
        yield from track(
            (dict(zip(names, row, strict=True)) for row in found), "Reading the results"
        )
