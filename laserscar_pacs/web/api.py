"""The web API, for a grading system to route from."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from laserscar_pacs.db import audit
from laserscar_pacs.db.search import changes
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.db.tables import studies
from laserscar_pacs.jobs.delivery import offers
from laserscar_pacs.jobs.delivery.offers import Study, StudyWithImages
from laserscar_pacs.rules.triage import Level, Pathway, Side
from laserscar_pacs.web.access import TheNode, TokenName
from laserscar_pacs.web.fields import Day

router = APIRouter(prefix="/api", responses={401: {"description": "No valid bearer token"}})


@dataclass(frozen=True)
class Page:
    """A page of studies. Send `cursor` at once while there is `more`, and later for changes."""

    studies: list[Study]
    cursor: str
    more: bool


def _caller(node: TheNode, name: TokenName) -> str:
    if name in node.settings.web.stow_tokens:
        raise HTTPException(403, "This token may only store images. It cannot read results.")
    return f"token {name}"


def _caller_with_known_filters(request: Request, caller: Annotated[str, Depends(_caller)]) -> str:
    """Refuse a parameter that the route does not take, or a mistyped filter would give all."""
    known = [each.alias for each in request.scope["route"].dependant.query_params]
    if unknown := [name for name in request.query_params if name not in known]:
        names = ", ".join(unknown)
        raise HTTPException(
            422, f"Unknown parameter: {names}. The parameters are: {', '.join(known)}."
        )
    return caller


Caller = Annotated[str, Depends(_caller_with_known_filters)]
IncludeUnsent = Annotated[
    bool, Query(description="Also return silent and backfilled studies. They are never routable.")
]


@router.get("/studies")
def list_studies(
    node: TheNode,
    caller: Caller,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$")] = "0-0",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    patient: str | None = None,
    accession: str | None = None,
    since: Day | None = None,
    until: Day | None = None,
    pathway: Pathway | None = None,
    verdict: str | None = None,
    side: Side | None = None,
    camera: str | None = None,
    model: str | None = None,
    awaits_review: bool | None = None,
    include_unsent: IncludeUnsent = False,
) -> Page:
    """List studies in the order of their latest change. A study comes again if it changes."""
    filters = Filters(
        patient, accession, None, since, until, pathway, verdict, side, camera, model, awaits_review
    )
    number, study_id = map(int, cursor.split("-"))
    changes.stamp(node.database)
    with node.database.read() as tx:
        which = [*conditions(tx, Level.STUDY, filters), *offers.offered(node, tx, include_unsent)]
        found = changes.after(tx, (number, study_id), limit + 1, *which)
        rows = found[:limit]
        page = offers.describe(node, tx, rows)
    if rows:
        cursor = f"{rows[-1].change_number}-{rows[-1].id}"
        with node.database.write() as tx:
            audit.record(tx, audit.Action.LISTED, None, caller, studies=[row.id for row in rows])
    return Page(page, cursor, len(found) > limit)


@router.get("/studies/{uid}", responses={404: {"description": "No such study is offered"}})
def get_study(
    node: TheNode, caller: Caller, uid: str, include_unsent: IncludeUnsent = False
) -> StudyWithImages:
    """Return one study, by its Study Instance UID, with its images."""
    with node.database.read() as tx:
        named = studies.c.study_instance_uid == uid
        row = changes.find(tx, named, *offers.offered(node, tx, include_unsent))
        if not row:
            raise HTTPException(
                404, "There is no such study, or it is not offered through the API."
            )
        study = offers.describe_with_images(node, tx, row)
    with node.database.write() as tx:
        audit.record(tx, audit.Action.VIEWED, row.id, caller)
    return study
