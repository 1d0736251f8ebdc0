"""Turn a `device` setting into a device that exists, or say why a GPU is passed over."""

import gc
import os
import re
from pathlib import Path

import torch

from laserscar_pacs.errors import DeviceError
from laserscar_pacs.inference.allocator import return_freed_memory

DEVICE_FILES = Path("/dev")


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if not match:
        raise DeviceError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    index = int(match[1] or 0)
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= count:
        raise DeviceError(f"device {name!r} cannot be had: PyTorch finds {count} CUDA devices")
    return torch.device("cuda", index)


def why_gpu_is_unused() -> str | None:
    """Return why PyTorch finds no GPU although the machine shows one, if it does."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or not any(DEVICE_FILES.glob("nvidia[0-9]*")) or torch.cuda.is_available():
        return None
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except (RuntimeError, AssertionError) as error:  # the second is a build without CUDA
        cause = str(error).partition("\n")[0]
        return f"A GPU is present and cannot be used, so scoring is on the CPU: {cause}"
    return None


def release_memory() -> None:
    """Hand back what networks that are no longer used have held."""
    gc.collect()
    torch.cuda.empty_cache()
    return_freed_memory()
