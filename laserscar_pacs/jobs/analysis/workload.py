"""What the node costs its graders: the visits that need a person, and why.

Each visit is judged again by today's settings, as if nobody had reviewed or graded it.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import exists, select

from laserscar_pacs.db import grades, studies, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.grades import Grade
from laserscar_pacs.db.states import Origin, StudyState
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.jobs.analysis.graded import Graded, GradedEye
from laserscar_pacs.jobs.analysis.model_view import (
    EyeJudge,
    StudyPhotographs,
    standing_shots,
    with_stored_scores,
)
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import thresholds_for
from laserscar_pacs.jobs.pipeline.other_visits import Past, read_pasts
from laserscar_pacs.jobs.trained_on import patient_of
from laserscar_pacs.measure.rates import Rate, rate
from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.review_causes import ReviewCause, cause_of_review
from laserscar_pacs.rules.reviewing import Image
from laserscar_pacs.rules.triage import (
    EyeVerdict,
    ImageVerdict,
    Pathway,
    Thresholds,
    choose_pathway,
)
from laserscar_pacs.rules.visit import Visit, decide_eyes
from laserscar_pacs.support.progress import track

MOST_VISITS = 3000  # enough to know a share within two percentage points
# For each setting of the protocol: its default and its usual other value, with their meanings.
_CHOICES: dict[str, tuple[tuple[Any, str], tuple[Any, str]]] = {
    "min_gradable_images": (
        (1, "One gradable photograph of each eye"),
        (2, "Two gradable photographs of each eye"),
    ),
    "required_fields": (
        ((), "No particular field"),
        ((RetinalField.MACULAR, RetinalField.DISC_CENTRED), "A macular and a disc-centred field"),
    ),
    "expect_both_eyes": ((False, "One eye is enough"), (True, "Both eyes are expected")),
    "require_macula": ((True, "The macula must be shown"), (False, "The macula need not be shown")),
    "leave_out_unjudged_widefield": (
        (False, "A widefield picture that cannot be judged needs a person"),
        (True, "A widefield picture that cannot be judged is left out"),
    ),
}


@dataclass(frozen=True)
class VisitCost:
    """Where one visit goes, and why it needs a person, if it does."""

    patient: Hashable
    pathway: Pathway
    cause: ReviewCause | None


@dataclass(frozen=True)
class ScoredVisit:
    """One study, with all that is needed to judge it under any protocol."""

    study: StudyRow
    shots: StudyPhotographs
    thresholds: Thresholds
    past: Past

    def cost(self, protocol: VisitProtocol) -> VisitCost | None:
        """Return None if the protocol leaves the visit with no photograph."""
        images = [
            Image(f"{shot.object_id}/{shot.frame}", shot.side, finding, shot.looks_like_other_eye)
            for shot in self.shots
            if (finding := shot.finding(self.thresholds, protocol)).verdict != ImageVerdict.SKIPPED
        ]
        header, arrived = studies.load_header(self.study.header), self.study.first_received_at
        visit = Visit(header, images, received_on=arrived.date())
        eyes = decide_eyes(visit, self.past.visits, self.past.treatments, protocol=protocol)
        pathway = choose_pathway(eye.verdict for eye in eyes)
        cause = cause_of_review(eyes, images, protocol)
        return VisitCost(patient_of(self.study), pathway, cause) if eyes else None


@dataclass(frozen=True)
class ProtocolChange:
    """The protocol in force, with one setting changed."""

    meaning: str
    setting: str  # as it would be written
    protocol: VisitProtocol


@dataclass(frozen=True)
class ProtocolRow:
    """What one protocol would cost, and what it would let through."""

    change: ProtocolChange | None  # None for the protocol in force
    need_a_person: Rate
    missed: Rate  # graded eyes with scars that it would clear
    ungradable_cleared: Rate


@dataclass(frozen=True)
class Workload:
    """The visits that need a person, in the mix of patients that the site's cameras see."""

    need_a_person: Rate
    is_of_archive: bool  # no camera has sent a visit, so the archive's visits stand in
    is_of_newest: bool  # there were more than MOST_VISITS
    by_pathway: Counter[tuple[Pathway, bool]]  # visits, by pathway and whether they need a person
    causes: Counter[ReviewCause]
    prevalence: Rate  # of these visits that have a grade, those with a lasered eye
    protocols: list[ProtocolRow]


def read_workload(
    node: Node, tx: Transaction, since: date, until: date, graded: Graded
) -> Workload:
    """Return a period's workload under each study's standing model."""
    visits, protocol = read_visits(node, tx, since, until), node.settings.triage.protocol
    costs = _costs(visits, protocol)
    patients = {each.study.id: patient_of(each.study) for each in visits}
    lasered: dict[int, bool] = {}
    in_period = tables.studies.c.photographed_on.between(since, until)
    for (study_id, _), grade in grades.standing(tx, in_period).items():
        if study_id in patients and grade is not Grade.UNGRADABLE:
            lasered[study_id] = lasered.get(study_id, False) or grade is Grade.PRESENT
    choices = [(None, protocol), *((c, c.protocol) for c in _changes(protocol, visits))]
    return Workload(
        need_a_person=_share(costs),
        is_of_archive=any(each.study.origin == Origin.BACKFILL for each in visits),
        is_of_newest=len(visits) == MOST_VISITS,
        by_pathway=Counter((each.pathway, bool(each.cause)) for each in costs),
        causes=Counter(each.cause for each in costs if each.cause),
        prevalence=rate([(patients[study_id], its) for study_id, its in lasered.items()]),
        protocols=[
            ProtocolRow(
                change,
                _share(_costs(visits, its) if change else costs),
                _cleared([eye for eye in graded.eyes if eye.lasered], its),
                _cleared(graded.ungradable, its),
            )
            for change, its in choices
        ],
    )


def needing_a_person(visits: Sequence[ScoredVisit], protocol: VisitProtocol) -> Rate:
    return _share(_costs(visits, protocol))


def read_visits(
    node: Node, tx: Transaction, since: date, until: date, model_hash: str | None = None
) -> list[ScoredVisit]:
    """Return a period's newest visits, as their standing models or this model scored them.

    A site fetches treated patients from its archive on purpose, so only the cameras' visits have
    its own prevalence. The archive's visits count only if there are no others.
    """
    own, scores = tables.studies.c, tables.scores.c
    query = (
        select(tables.studies)
        .where(own.photographed_on.between(since, until), own.pathway.is_not(None))
        .where(own.state.in_([StudyState.REPORTED, StudyState.IN_PROGRESS]))
        .order_by(own.photographed_on.desc(), own.id.desc())
        .limit(MOST_VISITS)
    )
    if tx.any((of_cameras := query.where(own.origin != Origin.BACKFILL)).limit(1)):
        query = of_cameras
    if model_hash:
        scored = exists().where(scores.study_id == own.id, scores.model_hash == model_hash)
        query = query.where(scored)
    found = tx.rows(StudyRow, query)
    shots = standing_shots(tx, [study.id for study in found])
    if model_hash:
        shots = with_stored_scores(tx, model_hash, shots)
    models = {model_hash or study.model_hash for study in found}
    thresholds = {each: thresholds_for(node, tx, each) for each in models}
    found = [study for study in found if study.id in shots]
    return [
        ScoredVisit(study, shots[study.id], thresholds[model_hash or study.model_hash], past)
        for study, past in zip(found, read_pasts(node, tx, found), strict=True)
    ]


def _costs(visits: Sequence[ScoredVisit], protocol: VisitProtocol) -> list[VisitCost]:
    """Judge the visits. Of those without a past, one stands for all that have its pattern."""
    costs, known = [], dict[Hashable, VisitCost | None]()
    for visit in track(visits, "Judging the visits"):
        has_past = visit.past.visits or visit.past.treatments
        pattern = visit.study.id if has_past else visit.shots.pattern(visit.thresholds)
        if pattern not in known:
            known[pattern] = visit.cost(protocol)
        if cost := known[pattern]:
            costs.append(VisitCost(patient_of(visit.study), cost.pathway, cost.cause))
    return costs


def _share(costs: Sequence[VisitCost]) -> Rate:
    return rate([(each.patient, bool(each.cause)) for each in costs])


def _cleared(eyes: Sequence[GradedEye], protocol: VisitProtocol) -> Rate:
    judge = EyeJudge(protocol)
    said = [judge.verdicts(eye.study_shots, eye.thresholds).get(eye.side) for eye in eyes]
    return rate([(e.patient, v is EyeVerdict.ABSENT) for e, v in zip(eyes, said, strict=True)])


def _changes(protocol: VisitProtocol, visits: Sequence[ScoredVisit]) -> Iterator[ProtocolChange]:
    """Yield each setting's usual other value."""
    covered = (shot.score.coverage for visit in visits for shot in visit.shots)
    has_widefield = any(each and each.field is RetinalField.WIDEFIELD for each in covered)
    for name, (default, other) in _CHOICES.items():
        value, meaning = other if getattr(protocol, name) == default[0] else default
        if has_widefield or name != "leave_out_unjudged_widefield":
            changed = replace(protocol, **{name: value})
            yield ProtocolChange(meaning, f"{name} = {json.dumps(value)}", changed)
