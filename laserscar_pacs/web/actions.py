"""What an administrator does from the operations page, through the commands' own jobs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.db.work import runs
from laserscar_pacs.errors import NetworkError
from laserscar_pacs.jobs.delivery import contact, resend
from laserscar_pacs.jobs.lifecycle import models, rescore
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline import sampling
from laserscar_pacs.web import operations_facts
from laserscar_pacs.web.access import Field
from laserscar_pacs.web.facts import Facts
from laserscar_pacs.web.fields import Day, NumberField
from laserscar_pacs.web.forms import PageAction, action
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.study_facts import lock_study, read_shown

router = APIRouter(prefix="/operations")

_operation = partial(action, router, role=UserRole.ADMINISTRATOR, page="/operations")


@_operation("/retry", failure="Nothing was tried again")
def retry(destination: Field) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        count = resend.resend_failed(node, destination, actor)
        return FormOutcome(
            f"Deliveries to {destination} that the node will try again now: {count}."
        )

    return PageAction(operations_facts.of_destinations, do)


@_operation("/resend", failure="The report was not sent again")
def resend_study(study: Field) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        count = resend.resend_studies(node, [study], None, actor)
        return FormOutcome(f"Deliveries queued: {count}.", study_instance_uid=study)

    return PageAction(
        lambda node, tx: read_shown(node, tx, study).report_facts,
        do,
        lambda _, tx: lock_study(tx, study),
    )


@_operation("/test", failure="The destination was not tested")
def check(destination: Field) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        try:
            contact.check_by_hand(node, destination, actor)
        except NetworkError as error:
            return FormOutcome(f"Destination {destination} does not answer: {error}.", worked=False)
        return FormOutcome(f"Destination {destination} answers.")

    return PageAction(operations_facts.of_destinations, do)


@_operation("/rescore", failure="No rescoring was started")
def start_run() -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        return FormOutcome(f"Run {rescore.start_by_hand(node, Filters(), actor)} has started.")

    return PageAction(operations_facts.of_new_run, do, _lock_runs)


@_operation("/stop", failure="The run was not stopped")
def stop_run(run: NumberField) -> PageAction:
    def facts(_: Node, tx: Transaction) -> Facts:
        is_open = any(each.id == run for each in runs.in_states(tx, runs.OPEN))
        return operations_facts.of_open_run(run, is_open)

    def do(node: Node, actor: str) -> FormOutcome:
        rescore.stop(node, run, actor)
        return FormOutcome(f"Run {run} is stopped, and will not revise any more reports.")

    return PageAction(facts, do, _lock_runs)


@_operation("/approve", failure="Nothing was approved")
def approve_runs() -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        numbers = " and ".join(map(str, rescore.approve(node, actor)))
        return FormOutcome(f"The changes of run {numbers} are being applied.")

    return PageAction(operations_facts.of_approval, do, _lock_runs)


@_operation("/rollback", failure="Nothing was rolled back")
def roll_back(active: Field) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        # The job tries the model between two transactions, and `active` guards the second.
        model, run = models.rollback(node, actor, away_from=active)
        return FormOutcome(f"Model {model} is active again. Run {run} switches studies back to it.")

    return PageAction(operations_facts.of_models, do, _lock_runs)


@_operation("/draw", failure="No eye was drawn")
def draw_sample(
    count: NumberField,
    since: Annotated[Day | None, Form()] = None,
    until: Annotated[Day | None, Form()] = None,
) -> PageAction:
    def do(node: Node, actor: str) -> FormOutcome:
        return FormOutcome(str(sampling.draw(node, count, actor, since=since, until=until)))

    return PageAction(operations_facts.of_draws, do, lambda _, tx: tx.lock_name("sample"))


def _lock_runs(_: Node, tx: Transaction) -> None:
    runs.lock(tx)
