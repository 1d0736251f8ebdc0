"""The facts that the operations page shows, and that each of its forms depends on."""

from typing import Any

from sqlalchemy import func, select

from laserscar_pacs.db import audit, registry
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import RunState
from laserscar_pacs.db.tables import audit_events
from laserscar_pacs.db.work import runs
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.web.facts import Facts, ShownFact


def read_facts(node: Node, tx: Transaction) -> dict[str, Any]:
    """Return the facts of each form, for the page's template."""
    return {
        "destinations": of_destinations(node, tx),
        "rollback": of_models(node, tx),
        "rescore": of_new_run(node, tx),
        "approve": of_approval(node, tx),
        "stop": of_open_run,
        "draw": of_draws(node, tx),
    }


def of_destinations(node: Node, _: Transaction) -> Facts:
    places = [
        (each.name, each.ae_title, each.host, each.port, each.url and each.url.host)
        for each in node.settings.destinations
    ]
    return {"destinations": ShownFact(places, "the destinations in the settings have changed")}


def of_models(_: Node, tx: Transaction) -> Facts:
    line = registry.lineage(tx)
    now = f"model {registry.get(tx, line[-1])} has become active" if line else "no model is active"
    return {"models": ShownFact(line, now)}


def of_new_run(node: Node, tx: Transaction) -> Facts:
    newest = max((run.id for run in runs.latest(tx, 1)), default=0)
    return {**of_models(node, tx), "runs": ShownFact(newest, f"run {newest} has been started")}


def of_approval(_: Node, tx: Transaction) -> Facts:
    waiting = [run.id for run in runs.in_states(tx, [RunState.AWAITING_APPROVAL])]
    now = f"approval is now needed for run {' and run '.join(map(str, waiting))}"
    return {"waiting": ShownFact(waiting, now if waiting else "no run awaits approval any longer")}


def of_open_run(number: int, is_open: bool = True) -> Facts:
    return {"run": ShownFact((number, is_open), f"run {number} has ended")}


def of_draws(_: Node, tx: Transaction) -> Facts:
    last = select(func.max(audit_events.c.id)).filter_by(action=audit.Action.SAMPLE_DRAWN)
    return {"draws": ShownFact(tx.scalar(last), "somebody has just drawn eyes for the audit")}
