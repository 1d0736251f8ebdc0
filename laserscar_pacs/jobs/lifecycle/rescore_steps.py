"""Carry rescoring runs forward in short transactions, so that any node can take the next step.

A run queues a few studies at a time, newest first. One whose verdicts stay the same moves to the
new model at once. The others wait until the run has seen how many they are.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, bindparam, exists, func, select, tuple_

from laserscar_pacs.db import registry, scores, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.scores import has_image, unscored_by
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.db.states import Priority, RunJob, RunState, StudyState
from laserscar_pacs.db.tables import RunRow, StudyRow, objects, queue, rescoring_items
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.db.work import runs
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline import switch_model
from laserscar_pacs.jobs.pipeline.study_triage import triage_study
from laserscar_pacs.rules.triage import Level

log = logging.getLogger(__name__)

STUDIES_AHEAD = 128  # queued at once: enough to keep a GPU busy between steps
STUDIES_A_STEP = 8  # so that the listener never waits long for SQLite
ATTEMPTS = 3

_item = rescoring_items.c
_SWITCHABLE = (StudyState.REPORTED, StudyState.NO_PHOTOGRAPHS, StudyState.IN_PROGRESS)
_BEING_SCORED = exists().where(queue.c.study_id == _item.study_id, queue.c.attempts < ATTEMPTS)
_NOTED = select(_item.study_id).where(
    _item.run_id == bindparam("run"), _item.changed, _item.study_id.in_(bindparam("ids"))
)


def advance_runs(node: Node, stopping: Callable[[], bool] = lambda: False) -> None:
    """Do all that can be done without waiting for scores."""
    with node.database.read() as tx:
        busy = runs.in_states(tx, runs.BUSY)
    for run in busy:
        while not stopping() and _step(node, run.id):
            pass


def candidates(tx: Transaction, model_hash: str, filters: Filters) -> list[ColumnElement[bool]]:
    """Select the studies that can move to this model, or that the shadow has yet to score."""
    gone = objects.c.deleted_at.is_not(None)
    due = (studies_table.c.model_hash != model_hash) & ~has_image(gone, unscored_by(model_hash))
    if shadow := registry.shadow_hash(tx):
        due |= has_image(~gone, unscored_by(shadow))
    in_hand = exists().where(_item.study_id == studies_table.c.id)
    usable = studies_table.c.state.in_(_SWITCHABLE)
    return [usable, due, ~in_hand, *conditions(tx, Level.STUDY, filters)]


def _step(node: Node, run_id: int) -> bool:
    """Take a run one step further. False when it must wait, or is over."""
    with node.database.read() as tx:  # the search may be long, so it holds up no writer
        seen = runs.get(tx, run_id)
        if seen.state not in runs.BUSY:
            return False
        in_flight = runs.count_items(tx, run_id, ~_item.changed)
        scored = runs.items(tx, run_id, ~_item.changed, ~_BEING_SCORED, limit=STUDIES_A_STEP)
        late = bool(seen.window_ends_at and tx.now >= seen.window_ends_at)
        feeds = not (scored or late or seen.reached_the_end) and in_flight < STUDIES_AHEAD
        found = _next_studies(tx, seen) if feeds and seen.state == RunState.SCORING else []
        is_first = feeds and seen.state == RunState.SCORING and not seen.reached_id
        due = _count_due(tx, seen) if is_first and found else 0
        outdated = registry.active_hash(tx) != seen.model_hash
        if in_flight and not (scored or late or feeds or outdated):
            return False
    with node.database.write() as tx:
        runs.lock(tx)
        run = runs.get(tx, run_id)
        if run != seen:  # another node took this step
            return True
        if is_first:
            runs.update(tx, run_id, summary=run.summary | {"studies_due": due})
        if registry.active_hash(tx) != run.model_hash:
            runs.end(tx, run_id, RunState.ABANDONED)
        elif run.state == RunState.APPLYING:
            _apply_next_patient(node, tx, run)
        elif scored:
            _weigh(node, tx, run, [item.study_id for item in scored])
        elif feeds:
            _take_up(tx, run, found)
        else:
            _conclude(node, tx, run)
    return True


def _next_studies(tx: Transaction, run: RunRow) -> list[StudyRow]:
    key = (studies_table.c.photographed_on, studies_table.c.id)
    query = select(studies_table).where(*candidates(tx, run.model_hash, runs.filters_of(run)))
    if run.reached_id:
        query = query.where(tuple_(*key) < (run.reached_day, run.reached_id))
    return tx.rows(StudyRow, query.order_by(*(part.desc() for part in key)).limit(STUDIES_A_STEP))


def _count_due(tx: Transaction, run: RunRow) -> int:
    wanted = candidates(tx, run.model_hash, runs.filters_of(run))
    count: int = tx.scalar(select(func.count()).select_from(studies_table).where(*wanted))
    return count


def _take_up(tx: Transaction, run: RunRow, found: Sequence[StudyRow]) -> None:
    if not found:
        runs.update(tx, run.id, reached_the_end=True)
        return
    studies.lock(tx, [each.id for each in found])
    models = list(filter(None, [run.model_hash, registry.shadow_hash(tx)]))
    for each in found:
        if not studies.find(tx, each.id):
            continue
        before = scores.count(tx, each.id)
        tx.insert_if_new(
            rescoring_items, study_id=each.id, run_id=run.id, changed=False, scores_before=before
        )
        for model_hash in models:
            switch_model.queue_unscored(tx, each.id, model_hash, Priority.RESCORING)
    runs.update(tx, run.id, reached_day=found[-1].photographed_on, reached_id=found[-1].id)


def _weigh(node: Node, tx: Transaction, run: RunRow, study_ids: Sequence[int]) -> None:
    studies.lock(tx, study_ids)
    summary = runs.summary_of(run)
    in_hand = (_item.study_id.in_(study_ids), ~_item.changed)
    for item in runs.items(tx, run.id, *in_hand):  # an image may have arrived since it was taken up
        switch_model.queue_unscored(tx, item.study_id, run.model_hash, Priority.RESCORING)
    scored = runs.items(tx, run.id, *in_hand, ~_BEING_SCORED)
    for item in scored:
        study = studies.get(tx, item.study_id)
        summary.studies_done += 1
        summary.images_scored += scores.count(tx, study.id) - item.scores_before
        if study.model_hash != run.model_hash and study.state in _SWITCHABLE:
            _move_or_note(node, tx, run, study, summary)
    runs.let_go(tx, _item.study_id.in_(item.study_id for item in scored), ~_item.changed)
    runs.update(tx, run.id, summary=asdict(summary))


def _move_or_note(
    node: Node, tx: Transaction, run: RunRow, study: StudyRow, summary: runs.Summary
) -> None:
    """Move it to the run's model now, unless that would revise its report."""
    judgement = triage_study(node, tx, study, run.model_hash)
    if switch_model.has_failed(tx, judgement):
        summary.studies_failed += 1
        return
    summary.studies_compared += bool(judgement.eyes)
    if switch_model.would_revise(tx, judgement):
        _note_changes(node, tx, run, study, {study.id})
        return
    summary.studies_moved += 1
    if study.state == StudyState.IN_PROGRESS:
        switch_model.switch(node, tx, study, run.model_hash, rescored=True)
    else:
        switch_model.switch_quietly(tx, judgement, run.model_hash)
        _note_changes(node, tx, run, study, set())


def _note_changes(node: Node, tx: Transaction, run: RunRow, study: StudyRow, new: set[int]) -> None:
    """Note the studies that would change, and those that would follow by the history rule."""
    visits = studies.sharing_history(tx, study)
    changed = new | set(tx.scalars(_NOTED, run=run.id, ids=[visit.id for visit in visits]))
    if not changed:
        return
    for visit in visits:
        follows = visit.model_hash == run.model_hash and visit.state == StudyState.REPORTED
        if visit.id in changed or follows:
            after = triage_study(node, tx, visit, run.model_hash, changed).pathway
            if visit.id in changed or after != visit.pathway:
                key = {"study_id": visit.id, "run_id": run.id}
                tx.insert_if_new(rescoring_items, **key, changed=True, scores_before=0)
                change = rescoring_items.update().filter_by(**key).values(changed=True)
                tx.execute(change.values(pathway_before=visit.pathway, pathway_after=after))


def _conclude(node: Node, tx: Transaction, run: RunRow) -> None:
    """End a run's scoring, and apply its changes unless they are too many."""
    unfinished = bool(runs.items(tx, run.id, ~_item.changed, limit=1))
    runs.let_go(tx, _item.run_id == run.id, ~_item.changed)
    summary, changes = runs.summary_of(run), runs.count_changes(tx, run.id)
    summary.studies_changed = changes.total()
    summary.pathways = {
        f"{before or 'none'} -> {after or 'none'}": count
        for (before, after), count in changes.most_common()
        if before != after
    }
    limits = node.settings.rescoring
    allowed = max(
        limits.approval_above_studies, limits.approval_above_share * summary.studies_compared
    )
    # Or a model that was stopped one night would get through in small helpings.
    behind_another = changes and runs.in_states(tx, [RunState.AWAITING_APPROVAL])
    waits = run.job != RunJob.ROLLBACK and (summary.pathways_changed > allowed or behind_another)
    runs.update(
        tx,
        run.id,
        state=RunState.AWAITING_APPROVAL if waits else RunState.APPLYING,
        summary=asdict(summary),
        reached_the_end=run.reached_the_end and not unfinished,
    )
    log.info("rescored", extra={"run": run.id, "waits": bool(waits)} | asdict(summary))


def _apply_next_patient(node: Node, tx: Transaction, run: RunRow) -> None:
    """Switch all of one patient's studies together, so that none is revised twice."""
    waiting = runs.items(tx, run.id, limit=1)
    if not waiting:
        runs.end(tx, run.id, RunState.FINISHED)
        return
    study_id = waiting[0].study_id
    studies.lock(tx, [study_id])
    visits = studies.sharing_history(tx, studies.get(tx, study_id))
    theirs = _item.study_id.in_(visit.id for visit in visits)
    summary = runs.summary_of(run)
    for item in runs.items(tx, run.id, theirs):
        summary.studies_applied += 1
        study = studies.get(tx, item.study_id)
        switch_model.switch(node, tx, study, run.model_hash, rescored=run.job != RunJob.ROLLBACK)
    runs.let_go(tx, _item.run_id == run.id, theirs)
    runs.update(tx, run.id, summary=asdict(summary))
