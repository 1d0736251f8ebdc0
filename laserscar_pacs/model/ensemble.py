"""Score field crops with a bundle's members: the first alone, where an eye is plainly clear."""

import math
import re
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from laserscar_pacs.config import TriageSettings, WorkerSettings
from laserscar_pacs.errors import BundleError, DeviceError
from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.imaging.photograph import Photograph
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.model.allocator import reuse_freed_memory
from laserscar_pacs.model.backends import Backend, Reading, fastest_arithmetic
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.model.devices import (
    batch_size_for,
    choose_device,
    release_memory,
    why_gpu_is_unused,
)
from laserscar_pacs.model.early_exit import ceiling_of, exit_bounds
from laserscar_pacs.model.gate import Gate, Inspection
from laserscar_pacs.model.manifest import Manifest, WidefieldScale
from laserscar_pacs.model.pooling import calibrated, pooled_logit, pooled_map, uncalibrated
from laserscar_pacs.model.widefield import cut_tiles, enlarged_size, joined_map, pooled_tiles

CPU = "cpu"

_gpu_turn = threading.Lock()  # a GPU's batches are sized to its memory, so they go one at a time


@dataclass(frozen=True)
class Score:
    """What the ensemble says of one crop."""

    probability: float  # calibrated
    member_probabilities: tuple[float, ...]  # of those that ran, each calibrated as if alone
    scar_map: NDArray[np.float16]  # the members' mean probability for each cell of the crop
    logit: float  # the members' average before calibration, from which a site recalibrates
    backend: str
    member_logits: tuple[float, ...] = ()
    ceiling: float | None = None  # after an early exit, the most that all the members might say


class Ensemble:
    """A bundle's networks, which score images and average their scores.

    `triage` holds the site's thresholds. Callers may also decode images on the threads of `pool`.
    """

    def __init__(
        self, bundle: Bundle, worker: WorkerSettings, triage: TriageSettings | None = None
    ) -> None:
        self.bundle, self._worker = bundle, worker
        self.thresholds = (triage or TriageSettings()).override(bundle.thresholds)
        self.degraded = why_gpu_is_unused() if worker.device == "auto" else None
        self.threads = worker.thread_count
        self.pool = _pool(self.threads)
        bounds = exit_bounds(bundle.manifest, self.thresholds.absent_below)
        self._bounds = bounds if worker.short_cut else []
        self._use(choose_device(worker.device))

    @property
    def backend(self) -> str:
        return self._fast.name

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.bundle)

    def inspect(self, photographs: Sequence[Photograph]) -> list[Inspection]:
        """Put each photograph through the gate."""
        try:
            return list(self.pool.map(self.gate.inspect, photographs))
        except RuntimeError as error:  # the word for a lack of memory, too
            raise DeviceError(f"the gate failed: {str(error).splitlines()[0]}") from error

    def score(self, crops: Iterable[Pixels]) -> list[Score]:
        """Score the crops as they come, so that a GPU works while the rest are being decoded."""
        scores: list[Score] = []
        coming = map(self._checked, crops)
        while batch := list(islice(coming, None if self._device == CPU else self._batch_size)):
            scores += self._score_despite_faults(batch)
        return scores

    def score_widefield(self, photograph: Photograph, ordinary: Score) -> Score:
        """Score a widefield picture again, in tiles, and return the higher of its two scores.

        The ordinary score counts too, since a header may call any field widefield.
        """
        tiled = self.score_tiles(photograph.recrop(enlarged_size(self.bundle.input_size)))
        return ordinary if ordinary.logit > tiled.logit else tiled

    def score_tiles(self, crop: Pixels) -> Score:
        """Score an enlarged crop with every member, on the scale of ordinary photographs."""
        manifest = self.bundle.manifest
        tiles = self._score_despite_faults(cut_tiles(crop, self.bundle.input_size), whole=True)
        rescale = (manifest.widefield or WidefieldScale()).apply
        probability = partial(calibrated, manifest.calibration)
        raw = rescale(pooled_tiles([tile.logit for tile in tiles]))
        by_member = zip(*(tile.member_logits for tile in tiles), strict=True)
        logits = tuple(rescale(pooled_tiles(each)) for each in by_member)
        scar_map = joined_map([tile.scar_map for tile in tiles])
        each = tuple(map(probability, logits))
        return Score(probability(raw), each, scar_map, raw, tiles[0].backend, logits)

    def try_out(self) -> None:
        """Score a plain picture with every member and the gate, and raise if that fails."""
        size = self.bundle.input_size
        [score] = self._score_despite_faults([np.full((size, size, 3), 128, np.uint8)], whole=True)
        opinion = self.gate.look(np.full((GATE_SIZE, GATE_SIZE, 3), 128, np.uint8))
        if not math.isfinite(score.logit + sum(opinion.values())):
            raise BundleError(
                f"model bundle {self.bundle.path} is damaged: its scores are not numbers"
            )

    def _checked(self, crop: Pixels) -> Pixels:
        size = self.bundle.input_size
        if crop.shape != (size, size, 3) or crop.dtype != np.uint8:
            raise ValueError(f"crops must be {size} x {size} x 3 uint8, not {crop.shape}")
        return crop

    def _use(self, device: str) -> None:
        self._device, self._batch_size = device, 1
        self._fast = self._exact = Backend(self.bundle, device, "float32")
        arithmetic = fastest_arithmetic(device)
        if self._worker.precision == "auto" and arithmetic != "float32":
            self._fast = Backend(self.bundle, device, arithmetic)
        try:
            self._batch_size = batch_size_for(device, self.bundle.input_size)
            self._fast.reader(self.bundle.manifest.members[0])
        except (RuntimeError, MemoryError) as error:
            self._recover(error, 1)

    def _score_despite_faults(self, crops: Sequence[Pixels], whole: bool = False) -> list[Score]:
        scores: list[Score] = []
        bounds = [] if whole else self._bounds
        with nullcontext() if self._device == CPU else _gpu_turn:
            while rest := crops[len(scores) :]:
                try:
                    if self._device == CPU:
                        scores += self.pool.map(lambda c: self._score_batch([c], bounds)[0], rest)
                    else:
                        scores += self._score_batch(rest[: self._batch_size], bounds)
                except (RuntimeError, MemoryError) as error:
                    self._recover(error, min(len(rest), self._batch_size))
        return scores

    def _recover(self, error: Exception, failed_batch: int) -> None:
        """Go on after a fault of the GPU.

        A GPU's other faults make it useless for the whole process, so the CPU takes over.
        """
        cause = str(error).partition("\n")[0]
        signs = "OutOfMemory|MemoryError|out of memory|ALLOC(ATION)?_FAILED|bad_alloc"
        no_memory = re.search(signs, f"{type(error).__name__} {cause}")
        if self._device == CPU:
            cause = "there is not enough memory for one image" if no_memory else cause
            raise DeviceError(f"scoring failed on the CPU: {cause}") from error
        if no_memory and failed_batch > 1:
            self._batch_size = failed_batch // 2
            self.degraded = (
                f"The GPU ran out of memory, so the batch size is reduced to {self._batch_size}."
            )
            return
        fault = "ran out of memory" if no_memory else f"failed ({cause})"
        self.degraded = f"The GPU {fault}, so scoring is on the CPU until a restart."
        self._use(CPU)
        with suppress(RuntimeError):
            release_memory()

    def _score_batch(self, crops: Sequence[Pixels], bounds: Sequence[float]) -> list[Score]:
        scores = self._run(self._fast, crops, bounds)
        return [
            self._run(self._exact, [crop], bounds)[0] if self._is_close_call(score) else score
            for crop, score in zip(crops, scores, strict=True)
        ]

    def _is_close_call(self, score: Score) -> bool:
        """Return whether float32 must settle a score: it is near a threshold, or has overflowed."""
        if self._fast is self._exact:
            return False
        calibration = self.bundle.manifest.calibration
        edges = self.thresholds.absent_below, self.thresholds.present_from
        distance = min(abs(uncalibrated(calibration, edge) - score.logit) for edge in edges)
        margin = self._fast.margin / len(score.member_logits) ** 0.5  # errors partly cancel
        return not math.isfinite(score.logit) or distance < margin

    def _run(
        self, backend: Backend, crops: Sequence[Pixels], bounds: Sequence[float]
    ) -> list[Score]:
        """Run the members in turn. An image needs no more once its logit is under that bound."""
        readings: list[list[Reading]] = [[] for _ in crops]
        unsettled = list(range(len(crops)))
        for number, member in enumerate(self.bundle.manifest.members):
            read = backend.reader(member)([crops[index] for index in unsettled])
            for index, reading in zip(unsettled, read, strict=True):
                readings[index].append(reading)
            if number < len(bounds):
                bound = bounds[number]
                unsettled = [i for i in unsettled if not self._pooled(readings[i]) < bound]
            if not unsettled:
                break
        return [self._score_of(each, backend) for each in readings]

    def _pooled(self, readings: Sequence[Reading]) -> float:
        return pooled_logit([logit for logit, _ in readings], self.bundle.manifest.average)

    def _score_of(self, readings: Sequence[Reading], backend: Backend) -> Score:
        logits, maps = zip(*readings, strict=True)
        return score_from_logits(self.bundle.manifest, logits, pooled_map(maps), backend.name)


def score_from_logits(
    manifest: Manifest, logits: tuple[float, ...], scar_map: NDArray[np.float16], backend: str
) -> Score:
    """Return the score that these logits of the first members amount to."""
    probability = partial(calibrated, manifest.calibration)
    raw, each = pooled_logit(logits, manifest.average), tuple(map(probability, logits))
    return Score(
        probability(raw), each, scar_map, raw, backend, logits, ceiling_of(manifest, logits)
    )


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Return the threads that decode and score.

    A core for each image is faster than all cores for one, and its scores repeat exactly.
    Models share it, since each thread keeps buffers of its own.
    """
    reuse_freed_memory()
    return ThreadPoolExecutor(threads, "score")
