"""Draw eyes for the masked audit: a standing share of all studies, or more on demand."""

import hashlib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, exists, select

from laserscar_pacs.db import audit, sample, site
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search.filters import Filters, check_period, conditions
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.studies import by_id
from laserscar_pacs.db.tables import drawn_eyes, standing_eyes, studies
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.study_triage import Judgement
from laserscar_pacs.jobs.prepare import stored_bundle
from laserscar_pacs.jobs.trained_on import trained_on
from laserscar_pacs.rules.reviewing import Decider
from laserscar_pacs.rules.triage import EyeVerdict, Level, Side

MOST_DRAWN = 5000
FIRST_PLACES, MOST_PLACES = 500, 5000  # the eyes that one statement looks at
CLEARED_FOR_EACH_OTHER = 4

_eye, _drawn = standing_eyes.c, drawn_eyes.c
_CLEARED = (_eye.verdict == EyeVerdict.ABSENT) & (_eye.decided_by == Decider.MODEL)


@dataclass(frozen=True)
class Draw:
    """How many eyes were drawn, of those that were asked for."""

    asked: int
    cleared: int
    others: int

    def __str__(self) -> str:
        short = f", which is all there are of the {self.asked} asked for" * (
            self.cleared < self.asked
        )
        bare = " With no others among them, graders can guess the verdict." * (not self.others)
        return f"Cleared eyes drawn: {self.cleared}{short}. Others mixed in: {self.others}.{bare}"


def draw_at_random(node: Node, tx: Transaction, judgement: Judgement) -> bool:
    """Return whether a study is in the standing sample, and if so put its eyes in the audit.

    The draw is made once, at the first report, and depends on nothing that the study shows. So
    being in the audit says nothing of an eye.
    """
    study = judgement.study
    sampled = study.sampled
    if judgement.eyes and not study.revision:
        draw = hashlib.sha256(f"{site.device_uid(tx)} {study.study_instance_uid}".encode()).digest()
        sampled = int.from_bytes(draw[:6]) / 2**48 < node.settings.triage.sample_share
    for eye in judgement.eyes if sampled else ():
        if not study.revision or eye.decided_by is not Decider.PERSON:
            sample.add(tx, study.id, eye.side, eye.verdict, eye.decided_by, study.model_hash)
    return sampled


def draw(
    node: Node,
    count: int,
    actor: str,
    *,
    since: date | None = None,
    until: date | None = None,
    camera: str | None = None,
    others: int | None = None,
) -> Draw:
    """Draw `count` eyes that the model alone cleared, and `others` to hide them among.

    No study's row changes, since the web API would then show which were drawn.
    """
    if not (1 <= count <= MOST_DRAWN and 0 <= (others or 0) <= MOST_DRAWN):
        raise InputError(f"draw from 1 to {MOST_DRAWN:,} eyes at a time")
    check_period(since, until)
    with node.database.read() as tx:
        period = studies.c.photographed_on.between(since or date.min, until or date.max)
        ids = tx.scalars(select(studies.c.id).where(period))
        which = list(conditions(tx, Level.EYE, Filters(camera=camera)))
        fair = list(islice(_at_random(node, tx, ids, _CLEARED, *which, only_unseen=True), count))
        wanted = math.ceil(len(fair) / CLEARED_FOR_EACH_OTHER) if others is None else others
        rest = list(islice(_at_random(node, tx, ids, ~_CLEARED, *which), wanted))
    with node.database.write() as tx:
        tx.lock_name("sample")
        cleared = _draw(tx, fair, _CLEARED)
        if not cleared:
            raise InputError("no cleared eye is left to draw there whose photographs are kept")
        made = Draw(count, cleared, _draw(tx, rest, ~_CLEARED))
        audit.record(tx, audit.Action.SAMPLE_DRAWN, None, actor, **vars(made))
    return made


def _at_random(
    node: Node,
    tx: Transaction,
    ids: Sequence[int],
    *which: ColumnElement[bool],
    only_unseen: bool = False,
) -> Iterator[tuple[int, str]]:
    """Yield such eyes of these studies in a random order. Few more are read than are taken.

    `only_unseen` passes over a study whose model was trained on its patient.
    """
    sides = list(Side)
    order, start = np.random.default_rng().permutation(len(ids) * len(sides)), 0
    while start < len(order):
        size = min(FIRST_PLACES + start, MOST_PLACES)
        rows, columns = np.divmod(order[start : start + size], len(sides))
        places = [(ids[row], sides[column]) for row, column in zip(rows, columns, strict=True)]
        found = _drawable(tx, places, *which)
        seen = _seen(node, tx, {study_id for study_id, _ in found}) if only_unseen else set()
        yield from (eye for eye in places if eye in found and eye[0] not in seen)
        start += size


def _seen(node: Node, tx: Transaction, study_ids: Collection[int]) -> set[int]:
    found, seen = by_id(tx, study_ids).values(), set[int]()
    for model_hash in {study.model_hash for study in found}:
        its = (study for study in found if study.model_hash == model_hash)
        seen |= trained_on(tx, its, stored_bundle(node, model_hash).trained_on)
    return seen


def _draw(tx: Transaction, eyes: Sequence[tuple[int, str]], *which: ColumnElement[bool]) -> int:
    """Put in the audit those of these eyes that can still be drawn, and return how many."""
    found = _drawable(tx, eyes, *which)
    for eye in filter(found.get, eyes):
        sample.add(tx, *eye, *found[eye])
    return len(found)


def _drawable(
    tx: Transaction, eyes: Collection[tuple[int, str]], *which: ColumnElement[bool]
) -> dict[tuple[int, str], list[Any]]:
    """Return the verdict, decider and model of each of these eyes that can be drawn."""
    is_in = exists().where(_drawn.study_id == _eye.study_id, _drawn.laterality == _eye.laterality)
    query = (
        select(_eye.study_id, _eye.laterality, _eye.verdict, _eye.decided_by, studies.c.model_hash)
        .join_from(standing_eyes, studies)
        .where(studies.c.id.in_({study_id for study_id, _ in eyes}), ~is_in, *which)
        .where(studies.c.state.concat("") == StudyState.REPORTED)  # so that the search is by id
        .where(sample.can_be_shown(_eye.study_id, _eye.laterality))
    )
    found = {(study_id, side): rest for study_id, side, *rest in tx.tuples(query)}
    return {eye: found[eye] for eye in eyes if eye in found}
