"""Score field crops with every member of a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from laserscar_pacs.errors import BundleError, DeviceError
from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.inference.bundle import Bundle
from laserscar_pacs.inference.devices import choose_device
from laserscar_pacs.inference.manifest import Member
from laserscar_pacs.inference.networks import Network, build_network, fold_batch_norm
from laserscar_pacs.inference.preprocessing import to_tensor

CPU = torch.device("cpu")
CUDA_BATCH = 32


@dataclass(frozen=True)
class Score:
    probability: float  # calibrated
    member_probabilities: tuple[float, ...]  # each calibrated as if it stood alone
    scar_map: NDArray[np.float16]  # the members' mean probability for each cell of the crop
    logit: float  # the members' average before calibration, from which a site recalibrates


class Ensemble:
    def __init__(self, bundle: Bundle, device: str = "auto") -> None:
        self.bundle = bundle
        self.degraded: str | None = None
        self._device = choose_device(device)
        self._networks = [_load(bundle, member) for member in bundle.manifest.members]
        # A processor is no faster on several images, and alone their scores repeat exactly.
        self._batch_size = 1 if self._device == CPU else CUDA_BATCH
        if self._device != CPU:
            torch.backends.cudnn.allow_tf32 = False  # it would move scores with the batch

    @property
    def backend(self) -> str:
        return f"{self._device.type}-float32"

    def score(self, crops: Sequence[Pixels]) -> list[Score]:
        size = self.bundle.input_size
        for crop in crops:
            if crop.shape != (size, size, 3) or crop.dtype != np.uint8:
                raise ValueError(f"crops must be {size} x {size} x 3 uint8, not {crop.shape}")
        scores: list[Score] = []
        while len(scores) < len(crops):
            batch = crops[len(scores) : len(scores) + self._batch_size]
            try:
                scores += self._score_batch(batch)
            except (torch.OutOfMemoryError, MemoryError) as error:
                self._use_less_memory(len(batch), error)
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                raise DeviceError(f"scoring failed on {self._device}: {cause}") from error
        return scores

    def _use_less_memory(self, failed_batch: int, error: Exception) -> None:
        if self._device == CPU:
            raise DeviceError("there is not enough memory to score one image") from error
        if failed_batch > 1:
            self._batch_size = failed_batch // 2
            self.degraded = f"The GPU ran out of memory, so batches are cut to {self._batch_size}."
        else:
            self._device, self._batch_size = CPU, 1
            self.degraded = "The GPU ran out of memory, so scoring is on the CPU until a restart."

    @torch.inference_mode()
    def _score_batch(self, crops: Sequence[Pixels]) -> list[Score]:
        manifest = self.bundle.manifest
        logits, maps = self._run_members(crops)
        if manifest.average == "logits":
            pooled = logits.mean(dim=1)
        else:  # the logit of the mean probability, in a form that cannot overflow
            scar, clear = functional.logsigmoid(logits), functional.logsigmoid(-logits)
            pooled = scar.logsumexp(dim=1) - clear.logsumexp(dim=1)

        def calibrated(logit: float) -> float:
            return float(expit(manifest.calibration.slope * logit + manifest.calibration.intercept))

        return [
            Score(calibrated(logit), tuple(map(calibrated, members)), cells, logit)
            for logit, members, cells in zip(
                pooled.tolist(), logits.tolist(), maps.half().numpy(), strict=True
            )
        ]

    def _run_members(self, crops: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        """Images x members logits, and the mean map, both on the CPU."""
        pixels = to_tensor(crops, self.bundle.manifest.preprocessing, self._device)
        # Moving here, not at loading, lets a GPU too full for the weights fall back as well.
        outputs = [network.to(self._device)(pixels) for network in self._networks]
        finest = max(output.cells.shape[1:] for output in outputs)
        maps = [
            functional.interpolate(output.cells.sigmoid()[:, None], finest, mode="bilinear")
            for output in outputs
        ]
        logits = torch.stack([output.image for output in outputs], dim=1)
        return logits.cpu().double(), torch.cat(maps, dim=1).mean(dim=1).cpu()


def _load(bundle: Bundle, member: Member) -> Network:
    network = build_network(member.architecture).eval()
    try:
        network.load_state_dict(safetensors.torch.load_file(bundle.path / member.file))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise BundleError(
            f"model bundle {bundle.path}: {member.file} holds no {member.architecture} weights"
        ) from error
    fold_batch_norm(network)
    network.to(memory_format=torch.channels_last)
    return network
