"""The evidence for letting a model route patients in place of the active one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from laserscar_pacs.db import grades, registry, studies
from laserscar_pacs.db.answered import answered_eyes
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.grades import Grade
from laserscar_pacs.db.registry import RegisteredModel
from laserscar_pacs.jobs.analysis.acceptance import LimitReading, read_limit, stated_limits
from laserscar_pacs.jobs.analysis.model_rates import rates_of_model
from laserscar_pacs.jobs.analysis.model_view import (
    EyeJudge,
    StudyPhotographs,
    standing_shots,
    with_stored_scores,
)
from laserscar_pacs.jobs.analysis.site_report.limits import LimitState
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.image_triage import thresholds_for
from laserscar_pacs.jobs.prepare import stored_bundle
from laserscar_pacs.jobs.trained_on import patient_of, trained_on
from laserscar_pacs.measure.accuracy import Accuracy, Case, measure_accuracy
from laserscar_pacs.rules.triage import EyeVerdict, Side
from laserscar_pacs.support.captions import counted

# A limit on missed scars says how many patients are enough. Without such a limit, this does.
FEWEST_LASERED_PATIENTS = 10
LIMITS_ON_SCARS = ("min_lasered_not_absent", "min_sensitivity")


@dataclass(frozen=True)
class LostEye:
    """A lasered eye that the new model clears, and the active model does not."""

    study_instance_uid: str
    side: Side
    active_verdict: EyeVerdict


@dataclass(frozen=True)
class ModelEvidence:
    """What the site's own patients show about a model."""

    model: RegisteredModel
    active: RegisteredModel | None
    limits: list[LimitReading]  # those that measure a model
    other_limits: list[str]  # those that measure the service, and so do not apply
    accuracy: Accuracy  # on graded or reviewed eyes that both models have scored
    active_accuracy: Accuracy
    lasered_patients: int  # among those eyes
    trained_on: int  # eyes that are left out, since the model was trained or calibrated on them
    unscored: int  # eyes that the model could score, and has not
    lost: list[LostEye]

    @property
    def objections(self) -> list[str]:
        """The reasons to refuse the model, as sentences that name no patient."""
        return [
            *self._lacking(),
            *(each.detail for each in self.limits if each.state is not LimitState.MET),
            *self._losing(),
        ]

    def _lacking(self) -> Iterator[str]:
        if self.unscored:
            yield f"The model has not scored {counted(self.unscored, 'graded or reviewed eye')}."
        sorts = {"with": self.accuracy.sensitivity, "without": self.accuracy.specificity}
        if missing := [word for word, rate in sorts.items() if not rate.of]:
            which = f" {missing[0]} scars" if len(missing) == 1 else ""
            yield f"There is no evidence: no graded or reviewed eye{which} has measured the model."
        elif self.lasered_patients < FEWEST_LASERED_PATIENTS and not any(
            each.setting in LIMITS_ON_SCARS for each in self.limits
        ):
            yield (
                f"The evidence has only {counted(self.lasered_patients, 'patient')} with scars. It "
                f"needs {FEWEST_LASERED_PATIENTS}, since no limit on missed scars is stated."
            )

    def _losing(self) -> Iterator[str]:
        if self.lost:
            eyes = counted(len(self.lost), "lasered eye")
            yield f"The model clears {eyes} that the active model finds or leaves to a person."


def weigh(node: Node, tx: Transaction, model: RegisteredModel) -> ModelEvidence:
    """Apply the limits to a model, and compare it with the active one, from stored scores.

    Graders review mostly doubtful eyes, so reviews count in the comparison and not for the limits.
    """
    bundle, active_hash = stored_bundle(node, model.hash), registry.active_hash(tx)
    limits, rates = stated_limits(node, tx), rates_of_model(node, tx, bundle)
    truth = _truth(tx)
    among = studies.by_id(tx, {study_id for study_id, _ in truth})
    shots, seen = standing_shots(tx, among), trained_on(tx, among.values(), bundle.trained_on)
    new = _verdicts(node, tx, model.hash, shots)
    old = _verdicts(node, tx, active_hash, shots) if active_hash else {}
    can_score = {n for n, its in shots.items() if all(shot.has_pixels for shot in its)} - set(new)
    ours, theirs, lost, left_out = [], [], [], 0
    for (study_id, side), lasered in sorted(truth.items()):
        after, before = (each.get(study_id, {}).get(side) for each in (new, old))
        if not (after and before):
            continue
        # Training cannot excuse a miss, so a patient whom the model has seen counts here.
        if lasered and after is EyeVerdict.ABSENT and before is not EyeVerdict.ABSENT:
            lost.append(LostEye(among[study_id].study_instance_uid, side, before))
        if study_id in seen:
            left_out += 1
        else:
            ours.append(Case(patient_of(among[study_id]), lasered, after))
            theirs.append(Case(patient_of(among[study_id]), lasered, before))
    return ModelEvidence(
        model=model,
        active=registry.get(tx, active_hash) if active_hash else None,
        limits=[read_limit(e, rates[e.measure.name]) for e in limits if e.measure.name in rates],
        other_limits=[each.measure.setting for each in limits if each.measure.name not in rates],
        accuracy=measure_accuracy(ours),
        active_accuracy=measure_accuracy(theirs),
        lasered_patients=len({case.patient for case in ours if case.lasered}),
        trained_on=left_out,
        unscored=sum(study_id in can_score for study_id, _ in truth),
        lost=lost,
    )


def _truth(tx: Transaction) -> dict[tuple[int, Side], bool]:
    """Return whether each graded or reviewed eye is lasered. If the two differ, scars count."""
    truth = {eye: said is EyeVerdict.PRESENT for eye, said in answered_eyes(tx).items()}
    for eye, grade in grades.standing(tx).items():
        if grade is not Grade.UNGRADABLE:
            truth[eye] = truth.get(eye, False) or grade is Grade.PRESENT
    return truth


def _verdicts(
    node: Node, tx: Transaction, model_hash: str, shots: Mapping[int, StudyPhotographs]
) -> dict[int, Mapping[Side, EyeVerdict]]:
    """Return the model's verdicts on the studies that it has scored."""
    thresholds, judge = (
        thresholds_for(node, tx, model_hash),
        EyeJudge(node.settings.triage.protocol),
    )
    scored = with_stored_scores(tx, model_hash, shots)
    return {study_id: judge.verdicts(its, thresholds) for study_id, its in scored.items()}
