"""Fit how plainly clear an eye must be for the first members to settle it alone."""

from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from laserscar_pacs.model.manifest import Manifest
from laserscar_pacs.model.pooling import pooled_logit, uncalibrated
from laserscar_training.evaluation.outcomes import Scored

FEWEST_IMAGES = 300  # among those that look clear; fewer do not show how far members can differ
FEWEST_DOUBTED = 30  # and among the rest, where an early exit could do harm
SAFETY = 2  # new cameras set the members further apart than these images do
LEAST_GAP = 0.25


def can_have_early_exit(manifest: Manifest, images: int) -> bool:
    return len(manifest.members) > 1 and images >= FEWEST_IMAGES


def with_early_exit(manifest: Manifest, images: Sequence[Scored]) -> Manifest:
    """Return the manifest with an early exit fitted at its threshold, or with none.

    Each gap is twice the furthest that the first members put a doubted image under the threshold.
    It is never less than the manifest's own, or than the most that the later members raised the
    logit of any image that looked clear. Every member must have scored the images.
    """
    edge, gaps = uncalibrated(manifest.calibration, manifest.thresholds.absent_below), []
    final = np.array([image.logit for image in images])
    least = chain(manifest.short_cut, repeat(LEAST_GAP))
    for count in range(1, len(manifest.members)):
        early = np.array([pooled_logit(i.member_logits[:count], manifest.average) for i in images])
        rises, depths = (final - early)[early < edge], (edge - early)[final >= edge]
        if len(rises) < FEWEST_IMAGES or len(depths) < FEWEST_DOUBTED:
            break
        gaps.append(round(float(max(SAFETY * depths.max(), rises.max(), next(least))), 2))
    return manifest.model_copy(update={"short_cut": tuple(gaps)})
