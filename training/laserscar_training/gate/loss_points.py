"""Find how far lasered photographs can be degraded before an ensemble loses their scars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.model.ensemble import Ensemble
from laserscar_pacs.support.progress import track
from laserscar_training.data.examples import Example
from laserscar_training.gate.degrade import DEGRADATIONS, MOST_HIDDEN, degrade

PROBES = 60
FEWEST_PROBES = 10
LOST_SHARE = 0.1
HALVINGS = 4  # of the range of strengths
FIXED_POINTS = {
    # 22 % of the field. Scars may lie anywhere, so no ensemble has a say in this.
    "cover": round(0.22 / MOST_HIDDEN, 3),
    "shadow": 0.45,  # the macula, where a faint grid lies, is quite hidden
    # About JPEG quality 22. It feigns scars too, and hides those that a network never saw.
    "compression": 0.25,
}


class HeldOut(NamedTuple):
    """Calibrated networks, and examples that they were not trained on.

    A network finds the scars that it was trained on long after it would lose new ones.
    """

    bundle: Bundle
    examples: Sequence[Example]


class Probe(NamedTuple):
    """A lasered photograph that an ensemble calls `present`."""

    probability: float
    ensemble: Ensemble
    crop: Pixels


def find_loss_points(parts: Sequence[HeldOut], seed: int, device: str) -> dict[str, float] | None:
    """Return, for each degradation, the strength at which a tenth of `present` turn `absent`.

    None if too few of the lasered examples are called `present`.
    """
    probes = _faintest_present(parts, seed, device)
    if len(probes) < FEWEST_PROBES:
        return None

    def is_lost(name: str, strength: float) -> bool:
        rng, lost = np.random.default_rng(seed), 0
        for _, ensemble, crop in probes:
            [score] = ensemble.score([degrade(rng, crop, name, strength)])
            lost += score.probability < ensemble.thresholds.absent_below
            if lost >= LOST_SHARE * len(probes):
                return True
        return False

    points = dict(FIXED_POINTS)
    names = [name for name in DEGRADATIONS if name not in points]
    for name in track(names, "Degrading lasered photographs", len(names)):
        kept, lost = 0.0, 0.8
        for _ in range(HALVINGS):
            middle = (kept + lost) / 2
            kept, lost = (kept, middle) if is_lost(name, middle) else (middle, lost)
        points[name] = round(lost, 3)
    return points


def _faintest_present(parts: Sequence[HeldOut], seed: int, device: str) -> list[Probe]:
    """Return the fainter scars of a random sample, since those are the first to go."""
    worker = WorkerSettings.model_construct(device=device)
    rng, probes = np.random.default_rng(seed), []
    for bundle, examples in parts:
        ensemble, lasered = Ensemble(bundle, worker), [e for e in examples if e.label.laser]
        for index in rng.permutation(len(lasered))[: 2 * PROBES // len(parts)]:
            [score] = ensemble.score([crop := lasered[index].crop()])
            if score.probability >= ensemble.thresholds.present_from:
                probes.append(Probe(score.probability, ensemble, crop))
    return sorted(probes, key=lambda probe: probe.probability)[:PROBES]
