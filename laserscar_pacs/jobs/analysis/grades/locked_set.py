"""The locked test set: patients on whom nothing trains or calibrates."""

import random
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from sqlalchemy import func, select

from laserscar_pacs.db import (
    audit,
    corrections,
    grades,
    marks,
    patient_index,
    registry,
    site,
    studies,
    tables,
)
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.grades import Grade
from laserscar_pacs.db.tables import LOCKED_STUDIES, StudyRow, locked_studies
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.lifecycle.pseudonyms import Pseudonyms
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.prepare import stored_bundle
from laserscar_pacs.jobs.trained_on import patient_of, trained_on
from laserscar_pacs.measure.lock import patient_mark
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.support.captions import first_ten

COLUMNS = ("patient_id", "issuer", "studies", "locked_at")


class Locked(NamedTuple):
    """What a labels file may know the locked patients by."""

    patient_keys: set[str]  # of their IDs
    marks: set[str]  # of their pseudonyms, and their images' fingerprints and sketches


def lock_patients(node: Node, patient_ids: Collection[str], actor: str) -> int:
    """Lock the patients under these IDs, and return how many were not locked before."""
    with node.database.read() as tx:
        found = patient_index.find_all(tx, node.matcher, [Patient.of(each) for each in patient_ids])
    theirs = [{each.study_id for each in candidates if each.study_id} for candidates in found]
    if unknown := [each for each, ids in zip(patient_ids, theirs, strict=True) if not ids]:
        raise InputError(f"nothing was locked, since the node has no study of {first_ten(unknown)}")
    return _lock(node, set[int]().union(*theirs), actor)


def lock_share(node: Node, share: float, actor: str) -> int:
    """Lock graded patients at random until this share is, with scars and without alike.

    It passes over those on whom the active model was trained, and returns how many it locked.
    """
    with node.database.read() as tx:
        graded = grades.standing(tx, tables.grades.c.grade != Grade.UNGRADABLE)
        if not graded or not (active := registry.active_hash(tx)):
            raise InputError("there are no grades to draw from: see `laserscar grades import`")
        found = studies.by_id(tx, {study_id for study_id, _ in graded})
        seen = trained_on(tx, found.values(), stored_bundle(node, active).trained_on)
        locked = {patient_of(study) for study in locked_rows(tx)}
    lasered = {patient_of(found[eye[0]]) for eye, grade in graded.items() if grade is Grade.PRESENT}
    kinds: dict[bool, dict[Hashable, StudyRow]] = defaultdict(dict)
    for study in found.values():
        kinds[patient_of(study) in lasered][patient_of(study)] = study
    chosen = []
    for patients in kinds.values():
        wanted = round(share * len(patients)) - len(locked & patients.keys())
        free = [s.id for each, s in patients.items() if each not in locked and s.id not in seen]
        chosen += random.SystemRandom().sample(free, max(0, min(wanted, len(free))))
    return _lock(node, chosen, actor)


def unlock_all(node: Node, actor: str) -> int:
    """Dissolve the test set, and return how many patients it had."""
    with node.database.write() as tx:
        count = len({patient_of(study) for study in locked_rows(tx)})
        tx.execute(locked_studies.delete())
        audit.record(tx, audit.Action.TEST_SET_UNLOCKED, None, actor, patients=count)
    return count


def locked_rows(tx: Transaction) -> list[StudyRow]:
    """Return every study of the locked patients, later visits too."""
    return tx.rows(StudyRow, select(tables.studies).where(LOCKED_STUDIES))


def list_locked(tx: Transaction) -> list[dict[str, Any]]:
    own = tables.studies.c
    query = (
        select(own.patient_id, own.issuer, func.count(), func.min(locked_studies.c.locked_at))
        .outerjoin_from(tables.studies, locked_studies)
        .where(LOCKED_STUDIES)
        .group_by(own.patient_id, own.issuer)
        .order_by(own.patient_id, own.issuer)
    )
    return [dict(zip(COLUMNS, row, strict=True)) for row in tx.tuples(query)]


def describe_locked(node: Node, tx: Transaction) -> Locked:
    locked, pseudonyms = locked_rows(tx), Pseudonyms(site.key_for(tx, "pseudonyms"))
    keys = {study.patient_key for study in locked if study.patient_key}
    theirs = marks.of_studies(tx, [study.id for study in locked])
    patients = {patient_mark(pseudonyms.patient(study)) for study in locked}
    return Locked(keys, patients.union(*theirs.values()))


def _lock(node: Node, chosen: Collection[int], actor: str) -> int:
    with node.database.write() as tx:
        corrections.lock(tx)  # an erasure holds it, and may have come between
        before = {patient_of(study) for study in locked_rows(tx)}
        kept = studies.by_id(tx, chosen).values()
        for study_id in patient_index.related_studies(tx, [study.id for study in kept]):
            tx.insert_if_new(locked_studies, study_id=study_id, locked_at=tx.now)
        if count := len({patient_of(study) for study in kept} - before):
            audit.record(tx, audit.Action.TEST_SET_LOCKED, None, actor, patients=count)
    return count
