"""What a person does on a study's page: review, set an image's side, or undo a correction."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form

from laserscar_pacs.db import corrections
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import ReviewReason, UserRole
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.corrections.review import ReasonNeededError, review
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.provisional import show_at_once
from laserscar_pacs.rules.triage import EyeVerdict, Side
from laserscar_pacs.web.access import Field
from laserscar_pacs.web.fields import NumberField
from laserscar_pacs.web.forms import PageAction, action
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.study_facts import DECISIONS, EYE_NAMES, ShownStudy, lock_study, read_shown

router = APIRouter(prefix="/studies/{uid}")

_on_the_page = partial(action, router, page="/studies/{uid}")


@_on_the_page("/reviews", UserRole.GRADER, failure="Your review was not saved")
def add_review(
    uid: str,
    side: Annotated[Side, Form()],
    verdict: Annotated[EyeVerdict, Form()],
    version: Field = "",
    image: Field = "",
    reason: Annotated[ReviewReason | None, Form()] = None,
    why: Field = "",
) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        shown = _read(node, uid)
        title = f"{shown.title_of(side, image)}: {DECISIONS[verdict]}"
        if _repeats_last_review(shown, side, image, (actor, verdict, reason)):
            return FormOutcome(f"Saved already. {title}.")
        try:
            review(node, uid, side, verdict, actor, image=image or None, reason=reason, why=why)
        except ReasonNeededError as error:
            fields = {"side": side, "verdict": verdict, "image": image, "reason": reason or ""}
            text = f"Not saved yet: “{title}” needs your reason, because {error}."
            return FormOutcome(text, worked=False, unfinished=fields | {"version": version})
        marks = 0 if image or verdict is EyeVerdict.UNDETERMINED else shown.marks(side)
        replaced = f" It replaces the marks on single images ({marks})." if marks else ""
        return FormOutcome(f"Saved. {title}.{replaced}")

    return PageAction(
        lambda node, tx: read_shown(node, tx, uid).eye_facts(side),
        do,
        lambda _, tx: lock_study(tx, uid),
    )


@_on_the_page("/side", UserRole.GRADER, failure="The side was not saved")
def set_side(uid: str, image: Field, side: Annotated[Side, Form()]) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        shown = _read(node, uid)
        if shown.is_held or not (chosen := shown.find(image)):
            raise InputError("the study is held, or has no such image")
        if chosen.side is side and not chosen.looks_like_other_eye:
            return FormOutcome(f"The image is set to {EYE_NAMES[side]} already.")
        correct.set_side(node, chosen.receipt.sop_instance_uid, side, actor)
        with node.database.write() as tx:
            lock_study(tx, uid)
            show_at_once(node, tx, shown.study.id)
        return FormOutcome(f"Saved. The image is set to {EYE_NAMES[side]}.")

    return PageAction(
        lambda node, tx: read_shown(node, tx, uid).image_facts(image),
        do,
        lambda _, tx: _lock_for_correction(tx, uid),
    )


@_on_the_page("/undo", UserRole.ADMINISTRATOR, failure="The correction was not undone")
def undo(uid: str, correction: NumberField) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        if correction not in [each.id for each in _read(node, uid).corrections]:
            raise InputError(f"the study has no correction {correction} that can be undone")
        correct.undo(node, correction, actor)
        return FormOutcome(f"Correction {correction} is undone.")

    return PageAction(
        lambda node, tx: read_shown(node, tx, uid).correction_facts,
        do,
        lambda _, tx: corrections.lock(tx),
    )


def _read(node: Node, uid: str) -> ShownStudy:
    with node.database.read() as tx:
        return read_shown(node, tx, uid)


def _lock_for_correction(tx: Transaction, uid: str) -> None:
    corrections.lock(tx)
    lock_study(tx, uid)


def _repeats_last_review(
    shown: ShownStudy, side: Side, image: str, answer: tuple[str, EyeVerdict, ReviewReason | None]
) -> bool:
    """Return whether a person says again what they have just said, as by a slow double click."""
    last = next((each for each in reversed(shown.reviews) if each.laterality == side), None)
    scored = sorted(each.key for each in shown.photographs[side] if each.finding)
    return bool(
        last
        and (last.reviewer, last.verdict, last.reason) == answer
        and (last.of_whole_eye, last.images) == (not image, [image] if image else scored)
        and not shown.study.unrevised_findings  # then a review is what sends the revision
    )
