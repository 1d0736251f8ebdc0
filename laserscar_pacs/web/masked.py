"""The masked audit's page: one eye's photographs, with no result and nothing to look one up by.

It shares no address and no template with the study page, so that nothing added there shows here.
"""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from laserscar_pacs.db import audit, sample
from laserscar_pacs.errors import ConflictError
from laserscar_pacs.imaging.field import only_the_field
from laserscar_pacs.jobs.corrections.masked_reading import open_eye, record_reading
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.accounts import User
from laserscar_pacs.rules.triage import EyeVerdict
from laserscar_pacs.web import pictures
from laserscar_pacs.web.access import FROM_OUR_FORM, Field, Grader, TheNode
from laserscar_pacs.web.render import render
from laserscar_pacs.web.study import DECISIONS

router = APIRouter(prefix="/audit")


@router.get("")
def next_eye(node: TheNode, user: Grader, request: Request, saved: bool = False) -> Response:
    with node.database.read() as tx:
        token, unread = sample.next_for(tx, user.name), sample.count_unread(tx)
    if token:
        return RedirectResponse(f"/audit/{token}{'?saved=1' * saved}", 303)
    return render(request, "audit_done.html", saved=saved, for_others=unread)


@router.get("/{token}")
def show_eye(
    request: Request, node: TheNode, user: Grader, token: str, saved: bool = False
) -> Response:
    return _page(request, node, user, token, saved=saved)


@router.post("/{token}", dependencies=FROM_OUR_FORM)
def add_reading(
    request: Request,
    node: TheNode,
    user: Grader,
    token: str,
    verdict: Annotated[EyeVerdict, Form()],
    shown: Field,
) -> Response:
    """Save a reading. The answer is the same whatever it has done to the eye."""
    try:
        record_reading(node, token, verdict, user.name, shown)
    except ConflictError as error:
        return _page(request, node, user, token, conflict=str(error))
    return RedirectResponse("/audit?saved=1", 303)


@router.get("/{token}/images/{frame}")
def show_image(node: TheNode, user: Grader, token: str, frame: int, full: bool = False) -> Response:
    """Serve an eye's photograph by its place among them, without any name printed beside it."""
    with node.database.read() as tx:
        eye = open_eye(node, tx, token, user.name)
    image = eye.images[frame - 1] if eye and 1 <= frame <= len(eye.images) else None
    picture = pictures.decode(node, image, pictures.ZOOMED if full else pictures.ON_SCREEN)
    return pictures.as_jpeg(only_the_field(picture))


def _page(
    request: Request,
    node: Node,
    user: User,
    token: str,
    *,
    saved: bool = False,
    conflict: str | None = None,
) -> Response:
    with node.database.read() as tx:
        eye, waiting = open_eye(node, tx, token, user.name), sample.count_for(tx, user.name)
    if not eye and conflict:
        raise HTTPException(409, f"Your reading was not saved, because {conflict}.")
    if not eye:  # as after Back
        return RedirectResponse("/audit", 303)
    with node.database.write() as tx:
        audit.record(tx, audit.Action.VIEWED_MASKED, eye.drawn.study_id, user.name)
    return render(
        request,
        "audit.html",
        409 if conflict else 200,
        here=f"/audit/{token}",
        side=eye.side,
        images=len(eye.images),
        shown=eye.digest,
        waiting=waiting,
        saved=saved,
        conflict=conflict,
        decisions=DECISIONS,
    )
