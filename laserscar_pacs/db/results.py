"""Read the three views."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Select, TableClause, exists, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.views import view
from laserscar_pacs.triage import Level, Pathway


@dataclass(frozen=True)
class Filters:
    """All that are given must hold. Dates are study dates, both ends included."""

    patient: str | None = None
    accession: str | None = None
    study: str | None = None
    since: date | None = None
    until: date | None = None
    pathway: Pathway | None = None


def columns(level: Level) -> list[str]:
    return view(f"{level}_results").columns.keys()


def rows(tx: Transaction, level: Level, filters: Filters) -> Iterator[dict[str, Any]]:
    """Streamed, so that an export of any size fits in memory."""
    for row in tx.execute(_query(level, filters).execution_options(yield_per=1000)).mappings():
        yield dict(row)


def _query(level: Level, filters: Filters) -> Select[Any]:
    results = view(f"{level}_results")
    within_study = [
        name for name in ("laterality", "sop_instance_uid", "frame") if name in results.c
    ]
    order = (results.c[name] for name in ("study_date", "study_instance_uid", *within_study))
    return select(results).where(*_conditions(results, filters)).order_by(*order)


def _conditions(results: TableClause, filters: Filters) -> Iterator[ColumnElement[bool]]:
    for name, wanted in (
        ("patient_id", filters.patient),
        ("accession_number", filters.accession),
        ("study_instance_uid", filters.study),
    ):
        if wanted is not None:
            yield results.c[name] == wanted
    if filters.since:
        yield results.c.study_date >= filters.since
    if filters.until:
        yield results.c.study_date <= filters.until
    if filters.pathway:
        study = view("study_results").alias("study")
        yield exists().where(
            study.c.study_instance_uid == results.c.study_instance_uid,
            study.c.pathway == filters.pathway,
        )
