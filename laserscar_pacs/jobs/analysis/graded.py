"""The graded eyes on which a model may be measured. Every figure on grades starts here."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from sqlalchemy import select

from laserscar_pacs.db import grades, studies, tables
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.grades import Grade, Grades
from laserscar_pacs.db.tables import StudyRow, standing_eyes
from laserscar_pacs.jobs.analysis.grades.matching import NO_GRADE
from laserscar_pacs.jobs.analysis.model_view import (
    EyeJudge,
    OtherModel,
    ScoredPhotograph,
    StudyPhotographs,
    standing_shots,
    with_stored_scores,
)
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.prepare import stored_bundle
from laserscar_pacs.jobs.trained_on import PatientImages, patient_of
from laserscar_pacs.measure.accuracy import Case, measure_accuracy
from laserscar_pacs.measure.rates import Rate, rate
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Side, Thresholds, choose_pathway
from laserscar_pacs.support.progress import track

NO_RESULT = "the node has no result for that eye"
TRAINED_ON = "the model was trained or calibrated on that patient"
NO_PIXELS = "its pixels are gone, and that model never scored them"
NOT_SCORED = "that model has not scored it yet"

_SIDES = tuple(Side)


class GradedEye(NamedTuple):
    """An eye with the programme's grade, and what a model said of it."""

    study: StudyRow
    side: Side
    lasered: bool
    verdict: EyeVerdict  # the model's own
    pathway: Pathway  # by the model's verdicts on the study's eyes
    model: str
    thresholds: Thresholds
    study_shots: StudyPhotographs  # of both eyes, since a protocol may expect both
    patient: Hashable
    camera: str  # the names of all that took this eye

    @property
    def shots(self) -> list[ScoredPhotograph]:
        return [shot for shot in self.study_shots if shot.side is self.side]

    @property
    def case(self) -> Case:
        return Case(self.patient, self.lasered, self.verdict)


@dataclass
class Graded:
    """The graded eyes that can be measured, and those that cannot."""

    eyes: list[GradedEye] = field(default_factory=list)
    unmeasured: dict[tuple[int, Side], str] = field(default_factory=dict)  # the reason, by eye
    cautions: list[str] = field(default_factory=list)
    ungradable: list[GradedEye] = field(default_factory=list)  # by the programme's grade

    @property
    def ungradable_cleared(self) -> Rate:
        """Of the eyes that the programme could not grade, those that the model cleared."""
        return rate([(eye.patient, eye.verdict is EyeVerdict.ABSENT) for eye in self.ungradable])

    @property
    def rates(self) -> dict[str, Rate]:
        """Each measure that rests on grades, by its name."""
        accuracy = measure_accuracy([eye.case for eye in self.eyes])
        return vars(accuracy) | {"ungradable_cleared": self.ungradable_cleared}

    @property
    def left_out(self) -> dict[str, int]:
        """The number of eyes, by the reason."""
        return dict(Counter(self.unmeasured.values()))


def graded_eyes(
    node: Node,
    tx: Transaction,
    since: date | None = None,
    until: date | None = None,
    *,
    test_set: bool = False,
    model: Bundle | None = None,
    given: Grades | None = None,
    may_score: bool = True,
) -> Graded:
    """Set the stored grades, or those given, beside each study's standing model, or `model`.

    With `may_score`, that model scores the photographs for which it has no stored score.
    """
    if given is None:
        in_period = tables.studies.c.photographed_on.between(since or date.min, until or date.max)
        given = grades.standing(tx, in_period)
    ids = {study_id for study_id, _ in given}
    if test_set:
        ids &= set(tx.scalars(select(tables.studies.c.id).where(tables.LOCKED_STUDIES)))
    by_model: dict[str, list[StudyRow]] = defaultdict(list)
    for study in studies.by_id(tx, ids).values():
        if (since or date.min) <= study.photographed_on <= (until or date.max):
            by_model[model.hash if model else study.model_hash].append(study)
    graded, judge = Graded(), EyeJudge(node.settings.triage.protocol)
    for model_hash, its_studies in by_model.items():
        bundle = model or stored_bundle(node, model_hash)
        thresholds = node.settings.triage.override(bundle.thresholds)
        images, earlier = PatientImages(tx, its_studies), len(graded.eyes)
        seen = images.overlap(bundle.trained_on)
        fair = [study.id for study in its_studies if study.id not in seen]
        answers = _answers(node, tx, fair, model, judge, may_score=may_score)
        for study in its_studies:
            _add(graded, study, given, answers.get(study.id, TRAINED_ON), model_hash, thresholds)
        graded.cautions += _gate_cautions(images, graded.eyes[earlier:], bundle)
    if stale := sum(
        judge.verdicts(eye.study_shots, eye.thresholds).get(eye.side) != eye.verdict
        for eye in track(graded.eyes, "Judging the graded eyes")
    ):
        graded.cautions.append(
            f"Today's settings would judge {stale:,} of these eyes otherwise than the results that "
            "are measured here. `laserscar rescore --rules` applies them."
        )
    return graded


class _Answer(NamedTuple):
    """What a model says of one study's eyes, and the scores behind it."""

    verdicts: Mapping[Side, EyeVerdict]
    shots: StudyPhotographs


def _add(
    graded: Graded,
    study: StudyRow,
    given: Grades,
    answer: _Answer | str,
    model_hash: str,
    thresholds: Thresholds,
) -> None:
    """Add a study's graded eyes, or the reasons why they cannot be measured."""
    for side in _SIDES:
        if not (grade := given.get((study.id, side))):
            continue
        if grade is Grade.UNGRADABLE:
            graded.unmeasured[study.id, side] = NO_GRADE
        if isinstance(answer, str) or side not in answer.verdicts:
            reason = answer if isinstance(answer, str) else NO_RESULT
            graded.unmeasured.setdefault((study.id, side), reason)
            continue
        eye = GradedEye(
            study=study,
            side=side,
            lasered=grade is Grade.PRESENT,
            verdict=answer.verdicts[side],
            pathway=choose_pathway(answer.verdicts.values()),
            model=model_hash,
            thresholds=thresholds,
            study_shots=answer.shots,
            patient=patient_of(study),
            camera=" + ".join(sorted({shot.camera for shot in answer.shots if shot.side is side})),
        )
        (graded.ungradable if grade is Grade.UNGRADABLE else graded.eyes).append(eye)


def _answers(
    node: Node,
    tx: Transaction,
    ids: Sequence[int],
    model: Bundle | None,
    judge: EyeJudge,
    *,
    may_score: bool,
) -> dict[int, _Answer | str]:
    """Return what this model, or else its own, says of each study, or why it says nothing."""
    shots, verdicts = standing_shots(tx, ids), _standing_verdicts(tx, ids)
    answers: dict[int, _Answer | str] = {
        each: _Answer(verdicts[each], shots.get(each, StudyPhotographs())) for each in ids
    }
    if not model:
        return answers
    other, thresholds = OtherModel(node, model), node.settings.triage.override(model.thresholds)
    stored = with_stored_scores(tx, model.hash, shots)
    for each in track(list(filter(verdicts.get, ids)), "Judging the graded studies"):
        if each not in stored and not may_score:
            answers[each] = NOT_SCORED
        elif (its := stored.get(each) or other.rescore(tx, each, shots.get(each, ()))) is None:
            answers[each] = NO_PIXELS
        else:
            answers[each] = _Answer(judge.verdicts(its, thresholds), its)
    return answers


def _standing_verdicts(tx: Transaction, ids: Sequence[int]) -> dict[int, dict[Side, EyeVerdict]]:
    found: dict[int, dict[Side, EyeVerdict]] = defaultdict(dict)
    eye = standing_eyes.c
    query = select(eye.study_id, eye.laterality, eye.model_verdict)
    for batch in in_batches(ids):
        for study_id, side, verdict in tx.tuples(query.where(eye.study_id.in_(batch))):
            found[study_id][Side(side)] = EyeVerdict(verdict)
    return found


def _gate_cautions(images: PatientImages, eyes: Sequence[GradedEye], bundle: Bundle) -> list[str]:
    # These eyes' patients have been checked against the images that the networks saw.
    seen = images.overlap(set(bundle.manifest.gate_images).difference(bundle.trained_on))
    count = sum(eye.study.id in seen for eye in eyes)
    caution = (
        f"The quality gate of {bundle.name} was trained on the patients of {count:,} of these "
        "eyes, which may flatter the share that needs a person."
    )
    return [caution] if count else []
