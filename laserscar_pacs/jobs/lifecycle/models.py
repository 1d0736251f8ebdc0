"""The model lifecycle: add, activate, shadow and roll back. A bundle is tried before it counts."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.db import registry
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.registry import RegisteredModel
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.states import RunJob, RunState
from laserscar_pacs.db.tables import ModelRow, models, studies
from laserscar_pacs.db.tables import queue as queue_table
from laserscar_pacs.db.work import queue, runs
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.analysis.candidate import ModelEvidence
from laserscar_pacs.jobs.lifecycle import admission
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.prepare import (
    add_model,
    bundle_to_serve,
    find_site_model,
    prepare_if_new,
    stored_bundle,
)
from laserscar_pacs.model.bundle import Bundle, shipped_bundle

COLUMNS = ("model", "name", "role", "studies", "absent_below", "present_from", "added_at")


def list_models(tx: Transaction) -> list[dict[str, Any]]:
    """Return each registered model, with its role and the number of studies that stand on it."""
    roles = {registry.active_hash(tx): registry.ACTIVE, registry.shadow_hash(tx): registry.SHADOW}
    rows = tx.rows(ModelRow, select(models).order_by(models.c.added_at))
    # One pass over an index. GROUP BY would sort every study first.
    tally = [func.count().filter(studies.c.model_hash == row.hash) for row in rows]
    counts = tx.execute(select(*tally)).one() if rows else ()
    return [
        asdict(row) | {"model": row.hash, "role": roles.get(row.hash), "studies": count}
        for row, count in zip(rows, counts, strict=True)
    ]


def add(node: Node, source: str, actor: str) -> RegisteredModel:
    """Register a bundle's folder, or "shipped" for the one in the installed package."""
    return _register(node, find_site_model(node, source), actor)


def activate(
    node: Node,
    name: str,
    actor: str,
    *,
    override: str | None = None,
    show: Callable[[ModelEvidence], None] | None = None,
) -> RegisteredModel:
    """Make a model the active one. New studies get it at once, and stored ones by rescoring.

    A live node needs evidence, which `show` is given, or else the reason for an override.
    """
    if node.settings.worker.model:
        raise InputError("worker.model names a model, which each start activates: remove it first")
    model = _usable(node, name, actor)
    admitted = admission.admit(node, model, actor, override, show)
    with node.database.write() as tx:
        runs.lock(tx)
        if registry.active_hash(tx) != model.hash:
            _abandon_runs(tx)
            if admitted:
                admitted.activate(tx)
            else:
                registry.activate(tx, model.hash, actor)
    return model


def regate(node: Node, name: str | None, actor: str) -> tuple[RegisteredModel, str | None]:
    """Register a copy of a model that tells fields; by default, of the active model.

    The copy takes the model's role, which is returned. `worker.model` keeps its model active.
    The copy has scored nothing yet, so on a live node its activation counts as an override.
    """
    from laserscar_pacs.model import regate as regating

    prepare_if_new(node)
    old = find_site_model(node, name) if name else bundle_to_serve(node)
    with node.store.workspace() as scratch:
        model = _register(node, regating.regate(old, shipped_bundle(), scratch), actor)
    with node.database.read() as tx:
        active, shadowing = registry.active_hash(tx), registry.shadow_hash(tx)
    if old.hash == active and not node.settings.worker.model:
        reason = f"models regate gave {old.name} a new gate, and kept its members and thresholds"
        return activate(node, model.hash, actor, override=reason), registry.ACTIVE
    if old.hash == shadowing:
        shadow(node, model.hash, actor)
        return model, registry.SHADOW
    return model, None


def shadow(node: Node, name: str | None, actor: str) -> RegisteredModel | None:
    model = _usable(node, name, actor) if name else None
    with node.database.write() as tx:
        former = registry.shadow_hash(tx)
        registry.set_shadow(tx, model.hash if model else None, actor)
        if former != registry.shadow_hash(tx):
            queue.drop(tx, queue_table.c.model_hash == former)
    return model


def rollback(
    node: Node, actor: str, *, away_from: str | None = None
) -> tuple[RegisteredModel, int]:
    """Activate the model before. Returns it, and the run that switches studies back to it.

    It needs no evidence, and outranks `worker.model`. With `away_from`, it is refused unless that
    is the active model's hash.
    """
    with node.database.read() as tx:
        line = registry.lineage(tx)
    if away_from not in (None, *line[-1:]):
        raise InputError("the active model has changed meanwhile, so nothing was rolled back")
    if len(line) < 2:
        raise InputError("there is no earlier model to go back to")
    model = _register(node, stored_bundle(node, line[-2]), actor)
    with node.database.write() as tx:
        runs.lock(tx)
        if registry.lineage(tx) != line:
            raise InputError("the active model has just changed: see `laserscar models list`")
        # A rollback that is still under way has reported studies left on its rejected model.
        rejected = {line[-1]} | {
            run.filters["model"]
            for run in runs.in_states(tx, runs.OPEN)
            if run.job == RunJob.ROLLBACK
        }
        _abandon_runs(tx)
        registry.activate(tx, model.hash, actor, is_rollback=True)
        begun = [
            runs.begin(tx, RunJob.ROLLBACK, model.hash, Filters(model=each), actor)
            for each in sorted(rejected)
        ]
    return model, begun[-1]


def _usable(node: Node, name: str, actor: str) -> RegisteredModel:
    """Register the model that is named. A folder may have been trained anew since it was added."""
    bundle = find_site_model(node, name)
    with node.database.read() as tx:
        namesake = registry.look_up(tx, name)
    if namesake and namesake.hash != bundle.hash:
        raise InputError(
            f"{name!r} could be {namesake} or the bundle in {bundle.path}: "
            "give the hash, or the folder's whole path"
        )
    return _register(node, bundle, actor)


def _register(node: Node, bundle: Bundle, actor: str) -> RegisteredModel:
    from laserscar_pacs.model.ensemble import Ensemble

    Ensemble(bundle, WorkerSettings(device="cpu"), node.settings.triage).try_out()
    node.store.prepare()
    add_model(node, bundle, actor)
    with node.database.read() as tx:
        return registry.get(tx, bundle.hash)


def _abandon_runs(tx: Transaction) -> None:
    for run in runs.in_states(tx, runs.OPEN):
        runs.end(tx, run.id, RunState.ABANDONED)
