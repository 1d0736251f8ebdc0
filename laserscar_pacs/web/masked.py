"""The masked audit's page: one eye's photographs, with no result and nothing to look one up by.

It shares no address and no template with the study page, so that nothing added there shows here.
"""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from laserscar_pacs.db import audit, sample, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.imaging.field import only_the_field
from laserscar_pacs.jobs.corrections.masked_reading import MaskedEye, open_eye, record_reading
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.triage import EyeVerdict
from laserscar_pacs.web import pictures
from laserscar_pacs.web.access import Grader, TheNode
from laserscar_pacs.web.facts import Facts, ShownFact
from laserscar_pacs.web.forms import PageAction, action
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.render import render
from laserscar_pacs.web.study_facts import DECISIONS

router = APIRouter(prefix="/audit")


@router.get("")
def next_eye(node: TheNode, user: Grader, request: Request) -> Response:
    with node.database.read() as tx:
        token, unread = sample.next_for(tx, user.name), sample.count_unread(tx)
    if token:
        return RedirectResponse(f"/audit/{token}", 303)
    return render(request, "audit_done.html", for_others=unread)


@router.get("/{token}")
def show_eye(request: Request, node: TheNode, user: Grader, token: str) -> Response:
    with node.database.read() as tx:
        eye, waiting = open_eye(node, tx, token, user.name), sample.count_for(tx, user.name)
    if not eye:  # it has just been read, or this is Back
        return RedirectResponse("/audit", 303)
    with node.database.write() as tx:
        audit.record(tx, audit.Action.VIEWED_MASKED, eye.drawn.study_id, user.name)
    return render(
        request,
        "audit.html",
        here=f"/audit/{token}",
        side=eye.side,
        images=len(eye.images),
        facts=_facts(eye),
        waiting=waiting,
        decisions=DECISIONS,
    )


@action(
    router, "/{token}", UserRole.GRADER, page="/audit/{token}", failure="Your reading was not saved"
)
def add_reading(user: Grader, token: str, verdict: Annotated[EyeVerdict, Form()]) -> PageAction:
    """Save a reading. The answer is the same whatever it has done to the eye."""

    def lock(_: Node, tx: Transaction) -> None:
        if drawn := sample.find_for(tx, token, user.name):
            studies.lock(tx, [drawn.study_id])

    def do(node: Node, reader: str) -> FormOutcome:
        record_reading(node, token, verdict, reader)
        return FormOutcome("Your reading is saved.")

    return PageAction(lambda node, tx: _facts(open_eye(node, tx, token, user.name)), do, lock)


def _facts(eye: MaskedEye | None) -> Facts:
    if not eye:
        return {"images": ShownFact(None, "that eye no longer waits for your reading")}
    # With the token, the digest matches none on the study's page, so it leads nobody there.
    shown = eye.drawn.token, [image.key for image in eye.images]
    return {"images": ShownFact(shown, "the images of this eye have changed")}


@router.get("/{token}/images/{frame}")
def show_image(node: TheNode, user: Grader, token: str, frame: int, full: bool = False) -> Response:
    """Serve an eye's photograph by its place among them, without any name printed beside it."""
    with node.database.read() as tx:
        eye = open_eye(node, tx, token, user.name)
    image = eye.images[frame - 1] if eye and 1 <= frame <= len(eye.images) else None
    picture = pictures.decode(node, image, pictures.ZOOMED if full else pictures.ON_SCREEN)
    return pictures.as_jpeg(only_the_field(picture))
