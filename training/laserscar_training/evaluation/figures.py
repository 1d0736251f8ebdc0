"""Everything that is measured about a model on a set of labelled images."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.measure.accuracy import DEFINITIONS, Accuracy
from laserscar_pacs.measure.overlap import overlapping
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.rules.eyes import judge_study
from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.triage import ImageVerdict, Pathway, Side
from laserscar_training.data.examples import Example
from laserscar_training.data.splits import has_both_classes, patient_groups
from laserscar_training.evaluation.eyes import eye_of, measure_eyes
from laserscar_training.evaluation.gate_figures import GateFigures, measure_gate
from laserscar_training.evaluation.metrics import (
    PAPER_METRICS,
    Estimates,
    estimate,
    paired_difference,
)
from laserscar_training.evaluation.outcomes import (
    ScoredExample,
    measurable,
    rule_of,
    score_examples,
)

VERDICTS = [verdict for verdict in ImageVerdict if verdict is not ImageVerdict.SKIPPED]
MOSTLY_LASERED = 0.8  # a network can score such a source by its camera alone
NO_SOURCE = "(no source)"
ONLY_RANKING_COUNTS = (
    "CAUTION: all {:,} of these images set the bundle's calibration and thresholds, which "
    "overstates every figure but AUC and average precision. Measure it on other patients."
)

Counts = dict[str, dict[str, int]]


@dataclass(frozen=True)
class EvaluationFigures:
    """The counts and the accuracy by image, for one set of images."""

    lasered: int
    others: int
    patients: int
    estimates: Estimates
    verdicts: Counts  # for "lasered" and for "others"


@dataclass(frozen=True)
class Pointing:
    """How often the scar map's strongest cell holds part of a scar, on masked images."""

    images: int
    on_a_scar: int
    by_chance: float  # the share that a cell chosen blindly within the field would reach


@dataclass(frozen=True)
class ComparedModel:
    """One model's figures in a side-by-side comparison."""

    estimates: Estimates
    gain: Estimates | None  # over the first contender, paired


@dataclass(frozen=True)
class Evaluation:
    """All that was measured about a model on a labels file."""

    method: str
    notes: list[str]
    overall: EvaluationFigures | None  # None where no image has a laser label that counts
    by_source: dict[str, EvaluationFigures]
    without_source: dict[str, EvaluationFigures]
    visits: Counts  # pathways, for each kind of visit
    pointing: Pointing | None
    comparison: dict[str, ComparedModel] = field(default_factory=dict)
    gate: GateFigures = field(default_factory=dict)
    eyes: Accuracy | None = None
    definitions: dict[str, str] = field(default_factory=DEFINITIONS.copy)  # of those for eyes

    def as_json(self) -> dict[str, Any]:
        if self.overall is None:
            return dict.fromkeys(PAPER_METRICS) | {"images": 0} | asdict(self)
        estimates = self.overall.estimates
        headline = {name: e.value if (e := estimates[name]) else None for name in PAPER_METRICS}
        return headline | {"images": self.overall.lasered + self.overall.others} | asdict(self)


def evaluate_inspected(
    bundle: Bundle,
    examples: Sequence[Example],
    gate_saw: Collection[str],
    method: str,
    device: str,
    min_gradable_images: int = 1,
) -> tuple[Evaluation, list[ScoredExample]]:
    """Measure a whole bundle on examples that a gate has inspected."""
    trained_on = bundle.manifest.training_images
    unseen, notes = measurable(examples, trained_on, bundle.manifest.calibration_images)
    if only_ranking := not unseen:  # the ranking, at least, does not depend on the calibration
        unseen, notes = measurable(examples, trained_on)
        notes += [ONLY_RANKING_COUNTS.format(len(unseen))] if unseen else []
    if repeats := len(unseen) - len({example.pixel_fingerprint for example in unseen}):
        notes.append(f"{repeats:,} rows repeat an earlier row's image, and are counted again.")
    if unseen and not has_both_classes(unseen):
        notes.append("There are too few images of one class for these figures to mean much.")
    scored = score_examples(bundle, unseen, device)
    if scored and bundle.manifest.short_cut:
        ran = np.mean([len(image.member_logits) for image in scored])
        notes.append(
            f"With the early exit, as in the node, an image took {ran:.1f} members on average."
        )
    outcomes = rule_of(bundle).judge(scored)
    evaluation = evaluate_outcomes(outcomes, method, notes, None, min_gradable_images)
    eyes, rows = {eye_of(e.label) for e in unseen}, {e.label.row for e in unseen}
    if only_ranking:
        evaluation = replace(evaluation, eyes=None)
    elif rest := [e for e in examples if eye_of(e.label) in eyes and e.label.row not in rows]:
        unlabelled = rule_of(bundle).judge(score_examples(bundle, rest, device))
        whole_eyes = measure_eyes(outcomes, unlabelled, min_gradable_images)
        evaluation = replace(evaluation, eyes=whole_eyes)
    return with_gate_figures(evaluation, bundle, examples, outcomes, gate_saw, device), outcomes


def with_gate_figures(
    evaluation: Evaluation,
    bundle: Bundle,
    inspected: Sequence[Example],
    outcomes: Sequence[ScoredExample],
    gate_saw: Collection[str],
    device: str,
) -> Evaluation:
    """Add the gate's figures. The bundle scores the graded images that have no outcome yet."""
    marks = {example.label.row: example.fingerprints for example in inspected}
    seen, notes = overlapping(marks, gate_saw), list(evaluation.notes)
    unseen = [example for example in inspected if example.label.row not in seen]
    if left_out := len(inspected) - len(unseen):
        notes.append(f"The gate's figures leave out {left_out:,} images that it was trained on.")
    graded = [
        e for e in unseen if e.label.quality and not (e.label.laser_known or e.label.by_model)
    ]
    trained_on = overlapping(marks if graded else {}, bundle.manifest.training_images)
    rest = [example for example in graded if example.label.row not in trained_on]
    judged = [*outcomes, *rule_of(bundle).judge(score_examples(bundle, rest, device))]
    verdicts = {outcome.example.label.row: outcome.finding.verdict for outcome in judged}
    return replace(evaluation, notes=notes, gate=measure_gate(unseen, verdicts))


def evaluate_outcomes(
    outcomes: Sequence[ScoredExample],
    method: str,
    notes: Sequence[str],
    contenders: Mapping[str, Sequence[ScoredExample]] | None = None,
    min_gradable_images: int = 1,
) -> Evaluation:
    if not outcomes:
        return Evaluation(method, list(notes), None, {}, {}, {}, None)
    sources = defaultdict(list)
    for outcome in outcomes:
        sources[outcome.example.label.source or NO_SOURCE].append(outcome)
    by_source = {name: _figures(sources[name]) for name in sorted(sources) if len(sources) > 1}
    without_source = {
        name: _figures([o for other in sources if other != name for o in sources[other]])
        for name, figures in by_source.items()
        if figures.lasered >= MOSTLY_LASERED * (figures.lasered + figures.others)
    }
    if all(outcome.example.label.eye is Side.UNKNOWN for outcome in outcomes):
        notes = [
            *notes,
            "The labels name no eyes, so all images of a visit count as images of one eye.",
        ]
    return Evaluation(
        method,
        list(notes),
        _figures(outcomes),
        by_source,
        without_source,
        _visits(outcomes, min_gradable_images),
        _pointing(outcomes),
        _compare(contenders or {}),
        eyes=measure_eyes(outcomes, (), min_gradable_images),
    )


def _figures(outcomes: Sequence[ScoredExample]) -> EvaluationFigures:
    count = Counter((o.example.label.laser, o.finding.verdict) for o in outcomes)
    lasered = sum(outcome.example.label.laser for outcome in outcomes)
    return EvaluationFigures(
        lasered,
        len(outcomes) - lasered,
        len(patient_groups([outcome.example for outcome in outcomes])),
        estimate(outcomes),
        {
            kind: {verdict.value: count[laser, verdict] for verdict in VERDICTS}
            for kind, laser in (("lasered", True), ("others", False))
        },
    )


def _visits(outcomes: Sequence[ScoredExample], min_gradable_images: int) -> Counts:
    """Count pathways by visit: a study, else a patient, else the image alone."""
    protocol, visits = VisitProtocol(min_gradable_images), defaultdict(list)
    for outcome in outcomes:
        label = outcome.example.label
        alone = 0 if label.patient or label.study else label.row
        visits[label.patient, label.study, alone].append(outcome)
    counts: Counts = defaultdict(lambda: {pathway.value: 0 for pathway in Pathway})
    for visit in visits.values():
        study = judge_study([(o.example.label.eye, o.finding) for o in visit], protocol)
        assert study  # a labelled photograph is never skipped
        kind = "treated" if any(o.example.label.laser for o in visit) else "untreated"
        counts[kind][study.pathway] += 1
        if {Side.LEFT, Side.RIGHT} <= {eye.side for eye in study.eyes}:
            counts[f"{kind}, both eyes photographed"][study.pathway] += 1
    return dict(sorted(counts.items()))


def _pointing(outcomes: Sequence[ScoredExample]) -> Pointing | None:
    hits, chances = [], []
    for outcome in outcomes:
        if outcome.example.mask_file:
            cells = outcome.scar_map
            scarred = _touched_cells(outcome.example.mask(), len(cells))
            lit = _touched_cells(outcome.example.crop()[..., 0], len(cells))
            hits.append(bool(scarred.flat[cells.argmax()]))
            chances.append(scarred.sum() / lit.sum())
    return Pointing(len(hits), sum(hits), float(np.mean(chances))) if hits else None


def _touched_cells(pixels: Pixels, cells: int) -> Pixels:
    image = Image.fromarray(pixels.astype(np.float32)).resize((cells, cells), Image.Resampling.BOX)
    return (np.asarray(image) > 0).astype(np.uint8)


def _compare(contenders: Mapping[str, Sequence[ScoredExample]]) -> dict[str, ComparedModel]:
    first = next(iter(contenders.values()), [])
    return {
        name: ComparedModel(estimate(own), None if own is first else paired_difference(own, first))
        for name, own in contenders.items()
    }
