"""The worklist, and the search."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from laserscar_pacs.db import audit
from laserscar_pacs.db.search import worklist
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.accounts import User
from laserscar_pacs.rules.triage import Pathway
from laserscar_pacs.web.access import FROM_OUR_FORM, Field, TheNode, Viewer
from laserscar_pacs.web.render import render

router = APIRouter()

PAGE = 50
MOST_FOUND = 200


@router.get("/")
def show_worklist(
    request: Request,
    node: TheNode,
    user: Viewer,
    pathway: Pathway | None = None,
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    with node.database.read() as tx:
        rows = worklist.page(tx, pathway, (page - 1) * PAGE, PAGE + 1)
    more = len(rows) > PAGE
    return _show(request, node, user, rows[:PAGE], pathway=pathway, page=page, more=more, text=None)


# A form, so that no patient's ID lands in a browser's history or a proxy's log.
@router.post("/search", dependencies=FROM_OUR_FORM)
def search(request: Request, node: TheNode, user: Viewer, text: Field = "") -> Response:
    text = text.replace("\0", "").strip()
    with node.database.read() as tx:
        rows = worklist.search(tx, text, MOST_FOUND) if text else []
    return _show(request, node, user, rows, pathway=None, page=1, more=False, text=text)


def _show(
    request: Request, node: Node, user: User, rows: Sequence[StudyRow], **values: Any
) -> Response:
    with node.database.read() as tx:
        eyes, waiting, now = (
            worklist.eyes_of(tx, (row.id for row in rows)),
            worklist.count_waiting(tx),
            tx.now,
        )
    if rows:
        with node.database.write() as tx:
            audit.record(tx, audit.Action.LISTED, None, user.name, studies=[r.id for r in rows])
    return render(
        request, "worklist.html", rows=rows, eyes=eyes, waiting=waiting, now=now, **values
    )
