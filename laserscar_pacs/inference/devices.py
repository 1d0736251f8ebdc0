"""Turn a `device` setting into a device that exists."""

import re

import torch

from laserscar_pacs.errors import DeviceError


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
