"""A study as other systems are offered it, by the web API and by webhooks."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, false

from laserscar_pacs.db import sample, site
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search import changes, results, worklist
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.search.records import ImageResult, StudyResult
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import studies
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.triage import EyeVerdict, Level, Side


@dataclass(frozen=True)
class OfferedEye:
    """One eye's verdict, as other systems are offered it."""

    laterality: Side
    verdict: EyeVerdict
    reason: str
    decided_by: str


@dataclass(frozen=True)
class Study(StudyResult):
    """A study as other systems are offered it. Act on its pathway only while it is `routable`."""

    routable: bool
    eyes: list[OfferedEye]


@dataclass(frozen=True)
class StudyWithImages(Study):
    """An offered study, with the result of each of its images."""

    images: list[ImageResult]


def offered(node: Node, tx: Transaction, include_unsent: bool) -> list[ColumnElement[bool]]:
    """Select the studies that another system may see."""
    return [] if include_unsent else [studies.c.sends if _is_live(node, tx) else false()]


def describe(node: Node, tx: Transaction, rows: Sequence[changes.ResultChange]) -> list[Study]:
    eyes, live = worklist.eyes_of(tx, (row.id for row in rows)), _is_live(node, tx)
    # A grading system shows its graders the verdict, so it must not tell them what is in the audit.
    masked = sample.studies_with_unread_eyes(tx, [row.id for row in rows if row.sampled])
    rows = [replace(row, sampled=False) if row.id in masked else row for row in rows]
    return [
        Study(
            **{each.name: getattr(row, each.name) for each in fields(StudyResult)},
            routable=live and row.sends and row.state == StudyState.REPORTED,
            eyes=[
                OfferedEye(side, EyeVerdict(eye.verdict), eye.reason, eye.decided_by)
                for side in Side
                if (eye := eyes[row.id].get(side))
            ],
        )
        for row in rows
    ]


def describe_with_images(node: Node, tx: Transaction, row: changes.ResultChange) -> StudyWithImages:
    [study] = describe(node, tx, [row])
    images = results.rows(tx, Level.IMAGE, Filters(study=row.study_instance_uid))
    return StudyWithImages(**vars(study), images=[ImageResult(**each) for each in images])


def study_json(node: Node, tx: Transaction, study_id: int) -> bytes:
    """Return a study as the web API will give it once its queued report can leave the node."""
    row = changes.find(tx, studies.c.id == study_id)
    assert row
    study = describe_with_images(node, tx, row)
    routable = row.pathway is not None
    return _json_writer().dump_json(replace(study, routable=routable))


@cache
def _json_writer() -> TypeAdapter[StudyWithImages]:
    return TypeAdapter(StudyWithImages)


def _is_live(node: Node, tx: Transaction) -> bool:
    return node.settings.mode == "live" and not site.held_since(tx)
