"""This process's place in a training run: alone, or one of several under torchrun."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from laserscar_pacs.model.devices import choose_device
from laserscar_pacs.model.networks.members import Module

Item = TypeVar("Item")


class Float32Convolution(nn.Conv2d):
    """A convolution that trains in float32 on a processor, even under mixed precision."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def _is_slow_in_bfloat16(layer: nn.Module) -> bool:
    """Return whether oneDNN lacks a fast backward pass: it takes up to fifty times as long."""
    if not isinstance(layer, nn.Conv2d) or layer.groups == 1:
        return False
    return (layer.stride, layer.kernel_size) != ((1, 1), (3, 3))


@dataclass(frozen=True)
class Cluster:
    """This process's device and rank among the processes of a training run."""

    device: torch.device
    rank: int = 0
    size: int = 1
    neighbours: int = 1  # the processes on this machine, this one included

    @property
    def leads(self) -> bool:
        """Only the leader writes to the run's folder."""
        return self.rank == 0

    @property
    def cores(self) -> int:
        """This process's share of the machine's cores.

        PyTorch's own thread count does not tell, since torchrun sets it to 1.
        """
        return max(1, len(os.sched_getaffinity(0)) // self.neighbours)

    def place(self, network: Module) -> Module:
        """Move a network to the device, in the layout in which it runs fastest there."""
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.device.type == "cpu" and network.training:
            for layer in filter(_is_slow_in_bfloat16, network.modules()):
                layer.__class__ = Float32Convolution
        return network

    def gather(self, own: Item) -> list[Item]:
        """Return every process's item, in order of rank."""
        if self.size == 1:
            return [own]
        items: list[Any] = [None] * self.size
        distributed.all_gather_object(items, own)
        return items

    def wait_for_all(self) -> None:
        self.gather(None)

    def mixed_precision(self) -> AbstractContextManager[Any]:
        """Return the context in which networks run at lower precision.

        float16 on CUDA; bfloat16 on a processor that has it, since emulating it is slower.
        """
        if self.device.type == "cuda":
            return torch.autocast("cuda", torch.float16)
        return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


@contextmanager
def join_cluster(device_name: str) -> Iterator[Cluster]:
    device = torch.device(choose_device(device_name))
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Cluster(device)
        return
    if device.type == "cuda":
        device = torch.device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    # The others wait while the leader reads every photograph.
    distributed.init_process_group(backend, timeout=timedelta(hours=6))
    try:
        neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        yield Cluster(device, distributed.get_rank(), distributed.get_world_size(), neighbours)
    finally:
        distributed.destroy_process_group()
