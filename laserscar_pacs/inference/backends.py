"""The ways to run a bundle's members, and the choice among them by what the hardware can do."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from laserscar_pacs.inference import int8
from laserscar_pacs.inference.networks import Logits, Network, fold_batch_norm

LARGEST_CUDA_BATCH = 64
CUDA_BYTES_A_PIXEL = 2000  # an upper estimate of one image's working memory


@dataclass(frozen=True)
class Backend:
    name: str
    run: Callable[[Tensor], list[Logits]]  # a result for each member
    margin: float  # about five times its usual error in the logit, before calibration


def in_floats(networks: Sequence[Network], device: torch.device, dtype: torch.dtype) -> Backend:
    copies = [deepcopy(network) for network in networks]
    for network in copies:
        fold_batch_norm(network)
        network.to(memory_format=torch.channels_last)
        network.backbone.to(dtype)  # the head stays in float32, to keep the logit's digits

    def run(pixels: Tensor) -> list[Logits]:
        pixels = pixels.to(dtype)
        # Moving here, not at loading, lets a GPU too full for the weights fall back as well.
        return [each.to(device).read(each.backbone(pixels).float()) for each in copies]

    margin = 0 if dtype is torch.float32 else 0.05
    return Backend(f"{device.type}-{str(dtype).removeprefix('torch.')}", run, margin)


def fastest(networks: Sequence[Network], device: torch.device, size: int) -> Backend | None:
    """Return the fastest back end for this device, or None where nothing beats float32."""
    if device.type == "cuda":
        return in_floats(networks, device, torch.float16)
    flags = processor_flags()
    if "avx2" in flags and all(map(int8.suits, networks)):
        # Without VNNI, pairs of products are summed in 16 bits, which full weights overflow.
        levels, margin = (127, 0.2) if "avx512_vnni" in flags else (63, 0.4)
        margin /= len(networks) ** 0.5  # the members' errors partly cancel
        with suppress(RuntimeError, AttributeError):  # a build may lack the quantised kernels
            return Backend("cpu-int8", int8.Int8Members(deepcopy(networks), size, levels), margin)
        return None
    if "avx512_bf16" in flags:
        return in_floats(networks, device, torch.bfloat16)
    return None


def processor_flags() -> set[str]:
    """Return the x86 extensions that matter here, of those that PyTorch can use."""
    found = {
        "avx2": torch.backends.cpu.get_cpu_capability().startswith("AVX"),
        "avx512_vnni": torch.cpu._is_vnni_supported(),
        "avx512_bf16": torch.cpu._is_avx512_bf16_supported(),
    }
    return {name for name, usable in found.items() if usable}


def batch_size_for(device: torch.device, size: int) -> int:
    """Return how many images fit in half of the GPU's free memory."""
    if device.type != "cuda":
        return LARGEST_CUDA_BATCH
    free, _ = torch.cuda.mem_get_info(device)
    return max(1, min(LARGEST_CUDA_BATCH, free // (2 * CUDA_BYTES_A_PIXEL * size**2)))
