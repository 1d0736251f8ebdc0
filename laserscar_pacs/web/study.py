"""A study's page, and what a grader does on it: review an eye or an image, and set a side."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData

from laserscar_pacs.db import audit, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search import worklist
from laserscar_pacs.db.states import ReviewReason, StudyState, UserRole
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.errors import ConflictError
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.corrections.review import LONGEST_WHY, ReasonNeededError, Shown, review
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.accounts import User
from laserscar_pacs.jobs.pipeline.image_triage import triage_images
from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Side
from laserscar_pacs.web import form_tokens
from laserscar_pacs.web.access import (
    FROM_OUR_FORM,
    Field,
    Grader,
    LoginNeededError,
    TheNode,
    Viewer,
    ViewersPage,
    check_form_token,
    require_role,
)
from laserscar_pacs.web.render import render
from laserscar_pacs.web.sealed import seal, unseal
from laserscar_pacs.web.study_view import read_study

router = APIRouter(prefix="/studies/{uid}")

DECISIONS = {
    EyeVerdict.PRESENT: "Scars",
    EyeVerdict.ABSENT: "No scars",
    EyeVerdict.UNDETERMINED: "Cannot judge",
}


class ReviewForm(BaseModel):
    side: Side
    verdict: EyeVerdict
    shown: list[str]  # the keys of the images that were on screen
    last_review: int
    last_image: int = 0  # the newest receipt that the page knew of
    image: str = ""
    reason: ReviewReason | None = None
    why: str = ""

    def fields(self) -> Iterator[tuple[str, object]]:
        """Yield the names and values that send it again."""
        yield from self.model_dump(exclude={"shown"}, exclude_none=True).items()
        yield from (("shown", key) for key in self.shown)


class KeptReview(BaseModel):
    """A review that came after its login had ended. Only a known `reviewer`'s is saved unasked."""

    form: ReviewForm
    reviewer: str | None


async def _form_data(request: Request) -> FormData:
    return await request.form()


def _reviewer(
    request: Request,
    node: TheNode,
    data: Annotated[FormData, Depends(_form_data)],
    uid: str,
    pathway: Pathway | None = None,
) -> User:
    """Return the grader. If their login has ended, carry the review through the login page."""
    token = str(data.get("csrf", ""))
    try:
        user = require_role(request, node, UserRole.GRADER)
    except LoginNeededError:
        name = request.session.get("name") if form_tokens.is_current(request, token) else None
        given = {key: value for key, value in data.items() if value}
        with suppress(ValidationError):
            form = ReviewForm.model_validate(given | {"shown": data.getlist("shown")})
            kept = seal(node, uid, KeptReview(form=form, reviewer=name).model_dump_json())
            back = f"{_address(uid, pathway)}{'&' if pathway else '?'}kept={kept}"
            raise LoginNeededError(back) from None
        raise
    check_form_token(request, token)
    return user


@router.get("")
def show_study(
    request: Request,
    node: TheNode,
    user: Viewer,
    uid: str,
    pathway: Pathway | None = None,
    kept: str = "",
) -> Response:
    opened = kept and unseal(node, uid, kept)
    waiting = KeptReview.model_validate_json(opened) if opened else None
    if kept and not waiting:
        return _page(request, node, user, uid, pathway, conflict="the login came too late")
    return _page(request, node, user, uid, pathway, kept=waiting)


@router.post("/reviews")
def add_review(
    request: Request,
    node: TheNode,
    user: Annotated[User, Depends(_reviewer)],
    uid: str,
    form: Annotated[ReviewForm, Form()],
    pathway: Pathway | None = None,
) -> Response:
    try:
        review(
            node,
            uid,
            form.side,
            form.verdict,
            user.name,
            image=form.image or None,
            shown=Shown(form.shown, form.last_review),
            reason=form.reason,
            why=form.why,
        )
    except ReasonNeededError as error:
        return _page(request, node, user, uid, pathway, unexplained=(form, str(error)))
    except ConflictError as error:
        return _page(request, node, user, uid, pathway, conflict=str(error))
    return RedirectResponse(f"{_address(uid, pathway)}#eye-{form.side}", 303)


@router.get("/reviews")
def reload_after_review(_: Viewer, uid: str, pathway: Pathway | None = None) -> Response:
    """Lead back to the study from the address at which a conflict was shown."""
    return RedirectResponse(_address(uid, pathway), 303)


@router.post("/side", dependencies=FROM_OUR_FORM)
def set_side(
    node: TheNode,
    user: Grader,
    uid: str,
    image: Field,
    side: Annotated[Side, Form()],
    pathway: Pathway | None = None,
) -> Response:
    with node.database.read() as tx:
        study = _study(tx, uid)
        images = triage_images(node, tx, study.id, study.model_hash)
    chosen = next((each for each in images if each.key == image), None)
    if not chosen or study.state == StudyState.HELD:
        raise HTTPException(409, "The study has changed meanwhile. Reload the page.")
    if chosen.side is not side or chosen.looks_like_other_eye:
        correct.set_side(node, chosen.receipt.sop_instance_uid, side, user.name)
    return RedirectResponse(_address(uid, pathway), 303)


@router.get("/unscored")
def count_unscored(node: TheNode, _: ViewersPage, uid: str) -> Response:
    """Tell an open page how many of its images still wait for their score."""
    with node.database.read() as tx:
        study = _study(tx, uid)
        images = triage_images(node, tx, study.id, study.model_hash)
    return PlainTextResponse(str(sum(image.finding is None for image in images)))


@router.get("/next")
def next_study(node: TheNode, _: Viewer, uid: str, pathway: Pathway | None = None) -> Response:
    with node.database.read() as tx:
        following = worklist.next_waiting(tx, _study(tx, uid), pathway)
    return RedirectResponse(_address(following, pathway), 303)


def _address(uid: str | None, pathway: Pathway | None) -> str:
    return (f"/studies/{quote(uid)}" if uid else "/") + (f"?pathway={pathway}" if pathway else "")


def _study(tx: Transaction, uid: str) -> StudyRow:
    if study_id := studies.find_id(tx, uid):
        return studies.get(tx, study_id)
    raise HTTPException(404, "There is no such study.")


def _page(
    request: Request,
    node: Node,
    user: User,
    uid: str,
    pathway: Pathway | None,
    *,
    conflict: str | None = None,
    kept: KeptReview | None = None,
    unexplained: tuple[ReviewForm, str] | None = None,
) -> Response:
    with node.database.read() as tx:
        study = _study(tx, uid)
        values = read_study(node, tx, study)
    with node.database.write() as tx:
        visits = [visit.id for visit in values["visits"]]
        audit.record(tx, audit.Action.VIEWED, study.id, user.name, visits=visits)
    return render(
        request,
        "study.html",
        409 if conflict else 422 if unexplained else 200,
        within=f"?pathway={pathway}" if pathway else "",
        conflict=conflict,
        kept=kept,
        unexplained=unexplained,
        longest_why=LONGEST_WHY,
        decisions=DECISIONS,
        reasons={reason: reason.caption for reason in ReviewReason},
        **values,
    )
