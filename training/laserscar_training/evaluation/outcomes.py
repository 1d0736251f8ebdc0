"""Score examples as the node would, and judge them by the node's rules."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.errors import BundleError
from laserscar_pacs.measure.overlap import overlapping
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.model.ensemble import Ensemble
from laserscar_pacs.model.gate import WIDEFIELD, Gate
from laserscar_pacs.model.manifest import Calibration, Manifest
from laserscar_pacs.model.pooling import calibrated
from laserscar_pacs.rules.coverage import Coverage
from laserscar_pacs.rules.triage import Defect, ImageFinding, Thresholds, judge_image
from laserscar_pacs.support.progress import track
from laserscar_training.data.examples import Example
from laserscar_training.data.splits import deal_folds, patient_groups
from laserscar_training.evaluation.calibration import fit_calibration, fit_thresholds
from laserscar_training.recipe import Targets

SCORING_BATCH = 16
RULE_FOLDS = 5


@dataclass(frozen=True)
class Scored:
    """An example with the model's output for it, before calibration."""

    example: Example
    logit: float
    scar_map: NDArray[np.float16]
    member_logits: tuple[float, ...] = ()  # of those that ran
    ceiling: float | None = None  # after an early exit, so only the bundle's own rule may judge it


@dataclass(frozen=True)
class CalibratedScore:
    """An example's score, as `judge_image` takes it."""

    probability: float
    ceiling: float | None = None
    defect: Defect | None = None
    coverage: Coverage | None = None
    sketch: str | None = None


@dataclass(frozen=True)
class ScoredExample:
    """An example with its score, and the finding that the node's rules make of it."""

    example: Example
    probability: float
    finding: ImageFinding
    scar_map: NDArray[np.float16]
    ceiling: float | None = None


class Columns(NamedTuple):
    """The labels, probabilities and verdicts of some outcomes, as arrays."""

    laser: NDArray[np.bool_]
    probability: NDArray[np.float64]
    verdict: NDArray[np.str_]


def as_columns(outcomes: Sequence[ScoredExample]) -> Columns:
    return Columns(
        np.array([outcome.example.label.laser for outcome in outcomes]),
        np.array([outcome.probability for outcome in outcomes]),
        np.array([outcome.finding.verdict for outcome in outcomes]),
    )


@dataclass(frozen=True)
class Rule:
    """A calibration and thresholds, which together turn a logit into a verdict."""

    calibration: Calibration
    thresholds: Thresholds

    def judge(self, images: Sequence[Scored]) -> list[ScoredExample]:
        outcomes = []
        for image in images:
            probability = calibrated(self.calibration, image.logit)
            seen = image.example
            score = CalibratedScore(
                probability, image.ceiling, seen.defect, seen.coverage, seen.sketch
            )
            finding = judge_image(score, self.thresholds)
            outcomes.append(
                ScoredExample(image.example, probability, finding, image.scar_map, image.ceiling)
            )
        return outcomes

    def put_in(self, manifest: Manifest) -> Manifest:
        """Return the manifest with this rule in place of its own."""
        changes = {"calibration": self.calibration, "thresholds": self.thresholds}
        return manifest.model_copy(update=changes)


def rule_of(bundle: Bundle) -> Rule:
    return Rule(bundle.manifest.calibration, bundle.thresholds)


def fit_rule(images: Sequence[Scored], targets: Targets, calibrate: bool = True) -> Rule:
    logits = [image.logit for image in images]
    laser = [image.example.label.laser for image in images]
    calibration = fit_calibration(logits, laser) if calibrate else Calibration()
    probabilities = [calibrated(calibration, logit) for logit in logits]
    return Rule(calibration, fit_thresholds(probabilities, laser, targets))


def share_out(images: Sequence[Scored], seed: int) -> list[list[Scored]]:
    """Split images that one bundle scored into folds by patient."""
    by_row = {image.example.label.row: image for image in images}
    folds = deal_folds([image.example for image in images], RULE_FOLDS, seed)
    return [[by_row[example.label.row] for example in fold] for fold in folds]


def judge_across_folds(
    folds: Sequence[Sequence[Scored]], targets: Targets, calibrate: bool = True
) -> list[ScoredExample]:
    """Judge each fold by a rule fitted on the others, so that no image sets its thresholds."""
    outcomes = []
    for fold in folds:
        others = [image for other in folds if other is not fold for image in other]
        outcomes += fit_rule(others, targets, calibrate).judge(fold)
    return outcomes


def inspect_examples(bundle: Bundle, examples: Sequence[Example]) -> list[Example]:
    """Return the examples with what the bundle's gate finds in each."""
    gate, each = Gate(bundle), track(examples, "Inspecting photographs", len(examples))
    return [example.inspected(gate.inspect(example.photograph())) for example in each]


def score_examples(bundle: Bundle, examples: Sequence[Example], device: str) -> list[Scored]:
    """Score in float32, since thresholds are fitted to these scores, with any early exit."""
    if not examples:
        return []
    worker = WorkerSettings.model_construct(device=device, precision="float32")
    ensemble, scored = Ensemble(bundle, worker), []
    starts = range(0, len(examples), SCORING_BATCH)
    for start in track(starts, f"Scoring batches with {bundle.name}", len(starts)):
        batch = examples[start : start + SCORING_BATCH]
        scores = ensemble.score([example.crop() for example in batch])
        for example, ordinary in zip(batch, scores, strict=True):
            is_wide = example.coverage == WIDEFIELD
            s = ensemble.score_widefield(example.photograph(), ordinary) if is_wide else ordinary
            scored.append(Scored(example, s.logit, s.scar_map, s.member_logits, s.ceiling))
    if not np.isfinite([image.logit for image in scored]).all():
        raise BundleError(f"{bundle.name} gives scores that are not numbers")
    return scored


def measurable(
    examples: Sequence[Example], trained_on: Collection[str], calibrated_on: Collection[str] = ()
) -> tuple[list[Example], list[str]]:
    """Return the examples on which accuracy may be claimed, and notes on those left out.

    A patient's images are left out together, since a model that saw one knows the rest.
    """
    labelled = [example for example in examples if example.label.laser_known]
    by_people = [example for example in labelled if not example.label.by_model]
    trained, calibrated = (
        rows_trained_on(examples, marks) for marks in (trained_on, calibrated_on)
    )
    untrained = [example for example in by_people if example.label.row not in trained]
    unseen = [example for example in untrained if example.label.row not in calibrated]
    reasons = {
        "model-labelled": len(labelled) - len(by_people),
        "the bundle was trained on them": len(by_people) - len(untrained),
        "the bundle was calibrated on them": len(untrained) - len(unseen),
    }
    notes = [
        f"Left out {count:,} of {len(labelled):,} images: {reason}."
        for reason, count in reasons.items()
        if count
    ]
    return unseen, notes


def rows_trained_on(examples: Sequence[Example], marks: Collection[str]) -> set[int]:
    """Return the rows of each patient who has one of these images, or a copy."""
    seen = overlapping(dict(enumerate(example.fingerprints for example in examples)), marks)
    groups = (group for group in patient_groups(examples) if not seen.isdisjoint(group))
    return {examples[index].label.row for group in groups for index in group}
