"""Move one study's standing result to another model, for all its images at once."""

from sqlalchemy import bindparam, select

from laserscar_pacs.db import receipts, registry, reports, standing, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.scores import unscored_by
from laserscar_pacs.db.states import Origin, Priority, StudyState
from laserscar_pacs.db.tables import StudyRow, objects
from laserscar_pacs.db.tables import queue as queue_table
from laserscar_pacs.db.tables import receipts as receipts_table
from laserscar_pacs.db.work import queue
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import refresh_study
from laserscar_pacs.jobs.pipeline.study_triage import Judgement

_UNSCORED = (
    select(objects.c.id)
    .join(receipts_table)
    .where(objects.c.study_id == bindparam("study_id"), objects.c.deleted_at.is_(None))
    .where(unscored_by(bindparam("model")))
    .order_by(objects.c.id)
)


def queue_unscored(tx: Transaction, study_id: int, model_hash: str, priority: Priority) -> None:
    for object_id in tx.scalars(_UNSCORED, study_id=study_id, model=model_hash):
        queue.enqueue(tx, study_id, object_id, model_hash, priority)


def has_failed(tx: Transaction, judgement: Judgement) -> bool:
    """Return whether the new model has no score for an image, or none where the old one had."""
    has = {(i.receipt.id, i.frame) for i in judgement.images if i.probability is not None}
    return bool(judgement.unscored or standing.scored_frames(tx, judgement.study.id) - has)


def would_revise(tx: Transaction, judgement: Judgement) -> bool:
    study = judgement.study
    if study.unrevised_findings:
        return bool(study.unrevised_findings != judgement.findings)
    if report := reports.latest(tx, study.id):
        return not judgement.agrees_with(report)
    return bool(judgement.eyes) and study.state != StudyState.IN_PROGRESS


def switch_quietly(tx: Transaction, judgement: Judgement, model_hash: str) -> None:
    """Move a study at rest to a model that changes no verdict. Nothing is sent."""
    study = judgement.study
    standing.replace_images(tx, study.id, judgement.images)
    standing.replace_eyes(tx, study.id, judgement.eyes)
    studies.update(
        tx,
        study.id,
        model_hash=model_hash,
        version=study.version + 1,
        awaits_review=judgement.awaits_review,
    )


def has_become_live(study: StudyRow) -> bool:
    """Return whether a backfilled study has since arrived as live work, and is still unsent."""
    return study.origin == Origin.LIVE and not study.sends


def leave_outdated_model(node: Node, study_id: int) -> bool:
    """Move a study to the active model, if its own may not report it. Returns whether it did.

    A study that was held or arriving during a rollback must not be reported by the rejected model.
    A study that has become live is today's work, so no earlier model reports it.
    """
    with node.database.read() as tx:
        study = studies.find(tx, study_id)
        if not study or study.model_hash == registry.active_hash(tx):
            return False
        if not (has_become_live(study) or study.model_hash in registry.rejected(tx)):
            return False
    with node.database.write() as tx:
        studies.lock(tx, [study_id])
        return switch(node, tx, study, registry.lineage(tx)[-1], rescored=False)


def switch(
    node: Node, tx: Transaction, study: StudyRow, model_hash: str, *, rescored: bool
) -> bool:
    """Move a locked study to a model, to be triaged again. False if it lacks needed pixels."""
    gone = (objects.c.study_id == study.id, objects.c.deleted_at.is_not(None))
    if receipts.find(tx, *gone, unscored_by(model_hash)):
        return False
    with studies.changing(tx, study.id, by_rescoring=rescored):
        studies.update(tx, study.id, model_hash=model_hash)
        not_shadow = queue_table.c.model_hash.is_distinct_from(registry.shadow_hash(tx))
        queue.drop(tx, queue_table.c.study_id == study.id, not_shadow)
        if study.origin == Origin.BACKFILL:  # an archive's studies stay behind live work
            queue_unscored(tx, study.id, model_hash, Priority.BACKFILL)
        else:
            queue_unscored(tx, study.id, model_hash, Priority.LIVE)
            queue.hasten(tx, study.id, model_hash)
        refresh_study(node, tx, study.id)
    return True
