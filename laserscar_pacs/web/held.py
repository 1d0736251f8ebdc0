"""The page on which an administrator resolves a held study. Each choice names its patient."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from laserscar_pacs.db import audit, corrections, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import StudyState, UserRole
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.corrections import correct, resolve
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import spoken_name, written_date
from laserscar_pacs.web import outcomes
from laserscar_pacs.web.access import Administrator, TheNode
from laserscar_pacs.web.facts import Facts, ShownFact
from laserscar_pacs.web.fields import NumberField
from laserscar_pacs.web.forms import PageAction, action
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.render import render
from laserscar_pacs.web.study_facts import study_at

router = APIRouter(prefix="/operations/held")

Receipt = dict[str, Any]  # as `resolve.describe_receipts` gives it, with `patient`

_NOT_HELD = "the study is no longer held"


@router.get("/{uid}")
def show_held(request: Request, node: TheNode, user: Administrator, uid: str) -> Response:
    with node.database.read() as tx:
        study = study_at(tx, uid)
    if study.state != StudyState.HELD:
        if not outcomes.peek(request):
            outcomes.leave(request, FormOutcome(f"{_NOT_HELD}.", study_instance_uid=uid))
        return RedirectResponse("/operations", 303)
    receipts = _receipts(node, uid)
    with node.database.write() as tx:
        shown = [each["receipt"] for each in receipts]
        audit.record(tx, audit.Action.VIEWED, study.id, user.name, objects=shown)
    facts = _facts(study, receipts)
    return render(request, "operations/held.html", study=study, receipts=receipts, facts=facts)


@action(
    router,
    "/{uid}",
    UserRole.ADMINISTRATOR,
    page="/operations/held/{uid}",
    failure="Nothing was resolved or withdrawn",
)
def resolve_held(
    uid: str,
    decision: Annotated[Literal["keep", "patient_of", "withdraw"], Form()],
    receipt: NumberField,
) -> PageAction:
    """Keep a receipt, give the study to its patient, or withdraw the study that it is in."""

    def facts(node: Node, tx: Transaction) -> Facts:
        return _facts(studies.get(tx, studies.require_id(tx, uid)), _receipts(node, uid))

    def lock(node: Node, tx: Transaction) -> None:
        corrections.lock(tx)
        uids = {uid, *(each["study_instance_uid"] for each in _receipts(node, uid))}
        studies.lock(tx, {studies.require_id(tx, each) for each in uids})

    def do(node: Node, actor: str) -> FormOutcome:
        its = {each["receipt"]: each["study_instance_uid"] for each in _receipts(node, uid)}
        if receipt not in its:
            raise InputError(f"receipt {receipt} is not one of this study's receipts")
        undo = "You can undo this in the study's history."
        if decision == "withdraw":
            number = correct.withdraw(node, its[receipt], actor)
            text = f"Withdrawn, as correction {number}. {undo}"
            return FormOutcome(text, study_instance_uid=its[receipt])
        if decision == "keep":
            still_held = resolve.keep(node, uid, [receipt], actor)
        else:
            still_held = resolve.assign_patient(node, uid, receipt, actor)
        text = (
            f"Recorded, but the study is still held: {still_held}." if still_held else "Resolved."
        )
        return FormOutcome(f"{text} {undo}", study_instance_uid=its[receipt])

    return PageAction(facts, do, lock)


def _receipts(node: Node, uid: str) -> list[Receipt]:
    """Return the receipts in question. `patient` names each one's so that no two look alike."""
    receipts = resolve.describe_receipts(node, uid)
    issuers, births = ({each[name] for each in receipts} for name in ("issuer", "birth_date"))
    for each in receipts:
        details = [each["patient_id"] or "no ID"]
        if len(issuers) > 1:
            details.append(each["issuer"] or "no issuer")
        if len(births) > 1:
            details.append(f"born {written_date(each['birth_date']) or 'on an unknown day'}")
        each["patient"] = (
            f"{spoken_name(each['patient_name']) or '(no name)'} ({', '.join(details)})"
        )
    return receipts


def _facts(study: StudyRow, receipts: Sequence[Receipt]) -> Facts:
    if study.state != StudyState.HELD:
        return {"held": ShownFact(None, _NOT_HELD)}
    shown = [(r["receipt"], r["patient"], r["laterality"]) for r in receipts]
    return {"held": ShownFact(shown, "the study's receipts have changed")}
