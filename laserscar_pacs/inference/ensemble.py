"""Score field crops with every member of a bundle."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy.special import expit, logit
from torch.nn import functional

from laserscar_pacs.config import TriageSettings, WorkerSettings
from laserscar_pacs.errors import BundleError, DeviceError
from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.imaging.photograph import Photograph
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.inference import backends
from laserscar_pacs.inference.allocator import reuse_freed_memory
from laserscar_pacs.inference.backends import Backend
from laserscar_pacs.inference.bundle import Bundle
from laserscar_pacs.inference.devices import choose_device, why_gpu_is_unused
from laserscar_pacs.inference.gate import Gate, Inspection
from laserscar_pacs.inference.manifest import Member
from laserscar_pacs.inference.networks import Network, build_network
from laserscar_pacs.inference.preprocessing import to_tensor

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Score:
    probability: float  # calibrated
    member_probabilities: tuple[float, ...]  # each calibrated as if it stood alone
    scar_map: NDArray[np.float16]  # the members' mean probability for each cell of the crop
    logit: float  # the members' average before calibration, from which a site recalibrates
    backend: str


class Ensemble:
    """`triage` tells it where the thresholds lie. `pool` is for its callers' decoding too."""

    def __init__(
        self, bundle: Bundle, worker: WorkerSettings, triage: TriageSettings | None = None
    ) -> None:
        self.bundle, self._worker = bundle, worker
        self.thresholds = (triage or TriageSettings()).override(bundle.thresholds)
        self.degraded = why_gpu_is_unused() if worker.device == "auto" else None
        self.threads = worker.thread_count
        self.pool = _pool(self.threads)
        self._use(choose_device(worker.device))

    @property
    def backend(self) -> str:
        return (self._fast or self._exact).name

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.bundle)

    def inspect(self, photographs: Sequence[Photograph]) -> list[Inspection]:
        """Put each photograph through the gate."""
        try:
            return list(self.pool.map(self.gate.inspect, photographs))
        except RuntimeError as error:  # PyTorch's word for a lack of memory, too
            raise DeviceError(f"the gate failed: {str(error).splitlines()[0]}") from error

    def score(self, crops: Sequence[Pixels]) -> list[Score]:
        size = self.bundle.input_size
        for crop in crops:
            if crop.shape != (size, size, 3) or crop.dtype != np.uint8:
                raise ValueError(f"crops must be {size} x {size} x 3 uint8, not {crop.shape}")
        scores: list[Score] = []
        while rest := crops[len(scores) :]:
            try:
                if self._device == CPU:
                    scores += self.pool.map(lambda crop: self._score_batch([crop])[0], rest)
                else:
                    scores += self._score_batch(rest[: self._batch_size])
            except (RuntimeError, MemoryError) as error:
                self._recover(error, min(len(rest), self._batch_size))
        return scores

    def try_out(self) -> None:
        """Score a plain picture, and raise if that fails."""
        size = self.bundle.input_size
        raw = self.score([np.full((size, size, 3), 128, np.uint8)])[0].logit
        opinion = self.gate.look(np.full((GATE_SIZE, GATE_SIZE, 3), 128, np.uint8))
        if not math.isfinite(raw + sum(opinion.values())):
            raise BundleError(f"model bundle {self.bundle.path} is damaged: it gives no numbers")

    def _use(self, device: torch.device) -> None:
        self._device, size = device, self.bundle.input_size
        self._fast: Backend | None = None
        try:
            networks = [load_member(self.bundle, each) for each in self.bundle.manifest.members]
            self._exact = backends.in_floats(networks, device, torch.float32)
            fast = self._worker.precision == "auto"
            self._fast = backends.fastest(networks, device, size) if fast else None
            self._batch_size = backends.batch_size_for(device, size)
        except (RuntimeError, MemoryError) as error:
            self._recover(error, 1)
        if device != CPU:
            torch.backends.cudnn.allow_tf32 = False  # it would move scores with the batch

    def _recover(self, error: Exception, failed_batch: int) -> None:
        """Go on after a fault of the GPU, or of a fast back end on the CPU.

        A GPU's other faults spoil it for the whole process, so the CPU takes over.
        """
        cause = str(error).partition("\n")[0]
        no_memory = isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(
            re.search("out of memory|ALLOC(ATION)?_FAILED", cause)
        )
        if self._device == CPU and self._fast and not no_memory:
            self._fast = None
            return
        if self._device == CPU:
            cause = "there is not enough memory for one image" if no_memory else cause
            raise DeviceError(f"scoring failed on the CPU: {cause}") from error
        if no_memory and failed_batch > 1:
            self._batch_size = failed_batch // 2
            self.degraded = f"The GPU ran out of memory, so batches are cut to {self._batch_size}."
            return
        fault = "ran out of memory" if no_memory else f"failed ({cause})"
        self.degraded = f"The GPU {fault}, so scoring is on the CPU until a restart."
        self._use(CPU)
        with suppress(RuntimeError):
            torch.cuda.empty_cache()

    def _score_batch(self, crops: Sequence[Pixels]) -> list[Score]:
        scores = self._run(self._fast or self._exact, crops)
        return [
            self._run(self._exact, [crop])[0] if self._is_close_call(score) else score
            for crop, score in zip(crops, scores, strict=True)
        ]

    def _is_close_call(self, score: Score) -> bool:
        """Return whether float32 must settle a score: it is near a threshold, or has overflowed."""
        if not self._fast:
            return False
        calibration = self.bundle.manifest.calibration
        edges = logit([self.thresholds.absent_below, self.thresholds.present_from])
        distances = np.abs((edges - calibration.intercept) / calibration.slope - score.logit)
        return not math.isfinite(score.logit) or bool(distances.min() < self._fast.margin)

    @torch.inference_mode()
    def _run(self, backend: Backend, crops: Sequence[Pixels]) -> list[Score]:
        manifest = self.bundle.manifest
        outputs = backend.run(to_tensor(crops, manifest.preprocessing, self._device))
        finest = max(output.cells.shape[1:] for output in outputs)
        maps = [
            functional.interpolate(output.cells.sigmoid()[:, None], finest, mode="bilinear")
            for output in outputs
        ]
        mean_maps = torch.cat(maps, dim=1).mean(dim=1).half().cpu().numpy()
        logits = torch.stack([output.image for output in outputs], dim=1).cpu().double()
        if manifest.average == "logits":
            pooled = logits.mean(dim=1)
        else:  # the logit of the mean probability, in a form that cannot overflow
            scar, clear = functional.logsigmoid(logits), functional.logsigmoid(-logits)
            pooled = scar.logsumexp(dim=1) - clear.logsumexp(dim=1)

        def calibrated(raw: float) -> float:
            return float(expit(manifest.calibration.slope * raw + manifest.calibration.intercept))

        return [
            Score(calibrated(raw), tuple(map(calibrated, members)), cells, raw, backend.name)
            for raw, members, cells in zip(pooled.tolist(), logits.tolist(), mean_maps, strict=True)
        ]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Return the threads that decode and score.

    A core for each image is faster than all cores for one, and its scores repeat exactly.
    Models share it, since each thread keeps buffers of its own.
    """
    reuse_freed_memory()
    return ThreadPoolExecutor(threads, "score", torch.set_num_threads, (1,))


def load_member(bundle: Bundle, member: Member) -> Network:
    network = build_network(member.architecture).eval()
    try:
        network.load_state_dict(safetensors.torch.load_file(bundle.path / member.file))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise BundleError(
            f"model bundle {bundle.path}: {member.file} holds no {member.architecture} weights"
        ) from error
    return network
