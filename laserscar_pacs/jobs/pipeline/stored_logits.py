"""Reuse what the same networks have said before, under another calibration or with another gate."""

import io
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from laserscar_pacs.db import other_scores, scores
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.db.tables import ScoreRow
from laserscar_pacs.errors import BundleError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.prepare import stored_bundle
from laserscar_pacs.model.early_exit import exit_bounds, members_needed
from laserscar_pacs.model.manifest import Calibration, Manifest
from laserscar_pacs.model.pooling import uncalibrated
from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.triage import Side

if TYPE_CHECKING:
    from laserscar_pacs.model.ensemble import Score

EXACT = "-float32"  # faster arithmetic is corrected only near its own model's thresholds
SATURATED = 1 - 1e-10  # a higher probability has lost too many digits of its logit


@dataclass(frozen=True)
class StoredLogits:
    """A stored score of one frame, with the uncalibrated logits of the members that ran."""

    row: ScoreRow
    logits: tuple[float, ...]
    scar_map: bytes

    @property
    def cells(self) -> NDArray[np.float16]:
        cells: NDArray[np.float16] = np.load(io.BytesIO(self.scar_map), allow_pickle=False)
        return cells


@dataclass(frozen=True)
class Reusable:
    """What a model need not work out again."""

    objects: dict[int, list[FrameScore]] = field(default_factory=dict)  # these need no decoding
    crops: dict[str, "Score"] = field(default_factory=dict)  # by fingerprint; these need the gate


class LogitFinder:
    """Finds the scores that any model with the same members has stored."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._manifest = lru_cache(maxsize=16)(self._read_manifest)

    def find(
        self, tx: Transaction, manifest: Manifest, object_ids: Collection[int]
    ) -> dict[int, list[list[StoredLogits]]]:
        """Return each object's frames, once for each model that gave them all usable logits.

        Those from the manifest's own gate come first, and then those of more members.
        """
        found = defaultdict(list)
        for model_hash in other_scores.models_of(tx, object_ids):
            other = self._manifest(model_hash)
            if not other or _networks(other) != _networks(manifest):
                continue
            for ids in in_batches(object_ids):
                stored = scores.of_objects(tx, model_hash, ids)
                usable = [rows for rows in stored.values() if all(map(_has_logits, rows))]
                maps = other_scores.scar_maps(tx, [row.id for rows in usable for row in rows])
                for rows in usable:
                    found[rows[0].object_id].append(
                        [StoredLogits(r, _logits(r, other.calibration), maps[r.id]) for r in rows]
                    )
        gate = manifest.gate.hash
        for sets in found.values():
            sets.sort(key=lambda its: (its[0].row.gate_hash != gate, -len(its[0].logits)))
        return dict(found)

    def reusable(
        self, tx: Transaction, manifest: Manifest, object_ids: Collection[int]
    ) -> Reusable:
        """Return the scores that this model would give, as far as stored logits settle them."""
        from laserscar_pacs.model.ensemble import score_from_logits

        settings, result = self._node.settings, Reusable()
        absent_below = settings.triage.override(manifest.thresholds).absent_below
        bounds = exit_bounds(manifest, absent_below) if settings.worker.short_cut else []
        needed = partial(members_needed, manifest, bounds)
        for object_id, sets in self.find(tx, manifest, object_ids).items():
            # A score of fewer members is good only if this model would have stopped there too.
            frames = next((its for its in sets if all(needed(f.logits) for f in its)), [])
            made = [
                score_from_logits(manifest, f.logits[: needed(f.logits)], f.cells, f.row.backend)
                for f in frames
            ]
            if frames and frames[0].row.gate_hash == manifest.gate.hash:
                result.objects[object_id] = list(map(_recalibrated, frames, made))
            else:
                crops = [frame.row.crop_fingerprint or "" for frame in frames]
                result.crops.update(zip(crops, made, strict=True))
        return result

    def _read_manifest(self, model_hash: str) -> Manifest | None:
        try:
            return stored_bundle(self._node, model_hash).manifest
        except BundleError:  # the images are scored again instead
            return None


def _networks(manifest: Manifest) -> object:
    """Return all that decides the members' logits and their scar map."""
    return manifest.preprocessing, [(m.sha256, m.graph_sha256) for m in manifest.members]


def _has_logits(row: ScoreRow) -> bool:
    """A widefield picture's are on a scale of its model's own, so they do not count."""
    each = row.member_probabilities or ()
    return (
        bool(each and row.crop_fingerprint)
        and row.backend.endswith(EXACT)
        and row.field != RetinalField.WIDEFIELD
        and all(0 < probability < SATURATED for probability in each)
    )


def _logits(row: ScoreRow, calibration: Calibration) -> tuple[float, ...]:
    each: Sequence[float] = row.member_probabilities or ()
    return tuple(uncalibrated(calibration, probability) for probability in each)


def _recalibrated(stored: StoredLogits, score: "Score") -> FrameScore:
    row = stored.row
    left, top, right, bottom = row.field_box or (0, 0, 1, 1)
    return FrameScore(
        frame=row.frame,
        defect=row.defect,
        probability=score.probability,
        member_probabilities=score.member_probabilities,
        field_box=(left, top, right, bottom),
        scar_map=stored.scar_map,
        crop_fingerprint=row.crop_fingerprint,
        backend=row.backend,
        side=Side(row.side) if row.side else None,
        gate_hash=row.gate_hash,
        sketch=row.sketch,
        ceiling=score.ceiling,
        coverage=row.coverage,
    )
