"""Fit the operating point at which a bundle's members judge widefield pictures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.model.ensemble import Ensemble
from laserscar_pacs.model.manifest import Manifest, WidefieldScale
from laserscar_pacs.model.pooling import uncalibrated
from laserscar_pacs.model.widefield import enlarged_size
from laserscar_pacs.support.progress import track
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Width
from laserscar_training.data.splits import MIN_OF_EACH_CLASS
from laserscar_training.evaluation.outcomes import rows_trained_on

FALSE_ALARMS = 0.02
MISSED = 0.05
IN_DOUBT = 0.05  # of the unlasered pictures: each keeps its eye from being cleared
SLOPES = (1 / 3, 3)


def examples_for_scale(bundle: Bundle, examples: Sequence[Example]) -> list[Example]:
    """Return the true-colour pictures that the members have not seen, or none if too few."""
    wide = [e for e in examples if e.label.width is Width.WIDEFIELD and e.label.laser_known]
    seen = rows_trained_on(examples, bundle.manifest.training_images) if wide else set()
    wide = [example for example in wide if example.label.row not in seen]
    lasered = sum(example.label.laser for example in wide)
    return wide if min(lasered, len(wide) - lasered) >= MIN_OF_EACH_CLASS else []


def tile_logits(bundle: Bundle, examples: Sequence[Example], device: str) -> list[float]:
    """Return each picture's logit in tiles, without the bundle's present scale."""
    plain = replace(bundle, manifest=bundle.manifest.model_copy(update={"widefield": None}))
    ensemble = Ensemble(plain, WorkerSettings.model_construct(device=device, precision="float32"))
    return [
        ensemble.score_tiles(example.photograph().recrop(enlarged_size(bundle.input_size))).logit
        for example in track(examples, "Scoring widefield pictures", len(examples))
    ]


def fit_scale(logits: Sequence[float], laser: Sequence[bool], manifest: Manifest) -> WidefieldScale:
    """Return the scale that puts the bundle's two thresholds where these pictures need them.

    `present` begins halfway between the classes, but never with more than a few false alarms.
    """
    lasered, others = (np.compress(np.equal(laser, each), logits) for each in (True, False))
    faint, alarming = np.quantile(lasered, MISSED), np.quantile(others, 1 - FALSE_ALARMS)
    present = max(alarming, (alarming + faint) / 2)
    absent = min(faint, np.quantile(others, 1 - IN_DOUBT))
    low, high = (
        uncalibrated(manifest.calibration, min(max(edge, 1e-6), 1 - 1e-6))
        for edge in (manifest.thresholds.absent_below, manifest.thresholds.present_from)
    )
    slope = round(float(np.clip((high - low) / max(present - absent, 1e-6), *SLOPES)), 3)
    return WidefieldScale(slope=slope, intercept=round(float(high - slope * present), 3))
