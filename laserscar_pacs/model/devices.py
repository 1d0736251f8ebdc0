"""Turn a `device` setting into a device that exists, or say why a GPU is passed over.

PyTorch is loaded only where there may be a GPU.
"""

import gc
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from laserscar_pacs.errors import DeviceError
from laserscar_pacs.model.allocator import return_freed_memory
from laserscar_pacs.model.extra import MissingExtraError, needing_extra

DEVICE_FILES = Path("/dev")
# Without a display, the device's own file may not appear until CUDA is first used.
NVIDIA_FILES = ("nvidia[0-9]*", "../proc/driver/nvidia/gpus/*")
OTHER_GPU_FILES = ("dxg", "kfd", "nvgpu")  # WSL, ROCm and Jetson

LARGEST_BATCH = 16  # more would leave a GPU waiting for the decoders
CUDA_BYTES_A_PIXEL = 2000  # an upper estimate of one image's working memory


def choose_device(name: str) -> str:
    """Return "cpu" or "cuda:N"."""
    if name == "cpu" or (name == "auto" and not _shows(*NVIDIA_FILES, *OTHER_GPU_FILES)):
        return "cpu"
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if not match:
        raise DeviceError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    try:
        torch = _pytorch_for(f"device {name!r}")
    except MissingExtraError:
        if name == "auto":
            return "cpu"
        raise
    index = int(match[1] or 0)
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index < count:
        return f"cuda:{index}"
    if name != "auto":
        raise DeviceError(f"device {name!r} is not available: PyTorch finds {count} CUDA devices")
    return "cpu"


def why_gpu_is_unused() -> str | None:
    """Return why no GPU can be used although the machine shows one, if it does."""
    if not _shows(*NVIDIA_FILES):
        return None
    try:
        _pytorch_for("a GPU").cuda.init()
    except (MissingExtraError, RuntimeError, AssertionError) as error:  # the last: built for CPUs
        cause = str(error).partition("\n")[0]
        return f"A GPU is present and cannot be used, so scoring is on the CPU: {cause}"
    return None


def batch_size_for(device: str, size: int) -> int:
    """Return how many images fit in half of the GPU's free memory."""
    if not device.startswith("cuda"):
        return LARGEST_BATCH
    import torch

    free, _ = torch.cuda.mem_get_info(device)
    return max(1, min(LARGEST_BATCH, free // (2 * CUDA_BYTES_A_PIXEL * size**2)))


def release_memory() -> None:
    """Hand back what networks that are no longer used have held."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    return_freed_memory()


def _pytorch_for(task: str) -> ModuleType:
    with needing_extra(task):
        import_module("torchvision")  # the networks need it too
        return import_module("torch")


def _shows(*patterns: str) -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(any(DEVICE_FILES.glob(pattern)) for pattern in patterns)
