"""ResNet-18 and -34 in 8-bit integers, on oneDNN's x86 kernels.

Each tensor is scaled by its own largest value, so nothing is clipped, no calibration images are
needed, and no image affects another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

from laserscar_pacs.inference.networks import Logits, Network, fold_batch_norm

FLOATS_OUT = (1, 0, torch.float32)  # the output's step, zero and type


class Quantised(NamedTuple):
    """It stands for (`whole` - `zero`) * `step`."""

    whole: Tensor
    step: float
    zero: int


def suits(network: Network) -> bool:
    return any(isinstance(module, BasicBlock) for module in network.modules())


class Int8Members:
    """`networks` still have their batch norms, and are used up. It takes one image at a time."""

    def __init__(self, networks: Sequence[Network], size: int, weight_levels: int) -> None:
        self._stems: list[_Stem] = []
        self._members = []
        for network in networks:
            stem = _Stem(network, size, weight_levels)
            shared = next((each for each in self._stems if each.weight.equal(stem.weight)), None)
            if not shared:
                self._stems.append(stem)
            self._members.append((shared or stem, _Member(network, size, weight_levels)))

    def __call__(self, pixels: Tensor) -> list[Logits]:
        quantised = _quantise_signed(pixels)
        pooled = {stem: stem(quantised) for stem in self._stems}
        return [member(pooled[stem]) for stem, member in self._members]


class _Stem:
    """The first convolution and the pooling, which members that froze that layer share.

    Each member's batch norm, made positive, can wait until after the pooling.
    """

    def __init__(self, network: Network, size: int, levels: int) -> None:
        conv = network.backbone.get_submodule("conv1")
        assert isinstance(conv, nn.Conv2d)
        gain, _ = _first_norm(network)
        self.weight = conv.weight.detach().mul_(gain.sign()[..., None])
        self._convolution = _Convolution(conv, size, levels)

    def __call__(self, pixels: Quantised) -> Tensor:
        return functional.max_pool2d(self._convolution(pixels), 3, 2, 1)


class _Member:
    def __init__(self, network: Network, size: int, levels: int) -> None:
        gain, self._shift = _first_norm(network)
        self._gain = gain.abs()
        fold_batch_norm(network)
        self._read, self._blocks, side = network.read, [], size // 4
        for block in network.modules():
            if isinstance(block, BasicBlock):
                first = _Convolution(block.conv1, side, levels)
                shortcut = block.downsample and _Convolution(block.downsample[0], side, levels)
                side = -(-side // block.stride)
                self._blocks.append((first, _Convolution(block.conv2, side, levels), shortcut))
        del network.backbone  # only its head is still needed

    def __call__(self, pooled: Tensor) -> Logits:
        features = torch.addcmul(self._shift, pooled, self._gain).relu_()
        for first, second, shortcut in self._blocks:
            quantised = _quantise(features)
            residual = second(_quantise(first(quantised, "relu")))
            features = residual.add_(shortcut(quantised) if shortcut else features).relu_()
        return self._read(features)


class _Convolution:
    def __init__(self, conv: nn.Conv2d, side: int, levels: int) -> None:
        weight = conv.weight.detach()
        steps = (weight.abs().amax(dim=(1, 2, 3)) / levels).clamp_min(1e-12)
        whole = _round_keeping_sums(weight / steps[:, None, None, None], levels)
        self._layout = (conv.stride, conv.padding, conv.dilation, conv.groups)
        shape = [1, conv.in_channels, side, side]
        packed = torch.ops.onednn.qconv_prepack(whole, steps, 1, 0, *self._layout, shape)
        bias = None if conv.bias is None else conv.bias.detach()
        self._weights = (packed, steps, torch.zeros(len(weight), dtype=torch.long), bias)

    def __call__(self, features: Quantised, then: str = "none") -> Tensor:
        result: Tensor = torch.ops.onednn.qconv2d_pointwise(
            *features, *self._weights, *self._layout, *FLOATS_OUT, then, [], ""
        )
        return result


def _first_norm(network: Network) -> tuple[Tensor, Tensor]:
    """Return the first batch norm's gain and shift, each as channels x 1 x 1."""
    norm = network.backbone.get_submodule("bn1")
    assert isinstance(norm, nn.BatchNorm2d)
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight.detach() * (norm.running_var + norm.eps).rsqrt()
    shift = norm.bias.detach() - norm.running_mean * gain
    return gain[:, None, None], shift[:, None, None]


def _round_keeping_sums(weight: Tensor, levels: int) -> Tensor:
    """Round weights so that each kernel's sum stays the same.

    Neighbouring pixels are alike, so errors that cancel within a kernel hardly show.
    """
    taps = weight.flatten(2)
    nearest = taps.round()
    lost = taps - nearest
    owed = lost.sum(dim=2, keepdim=True).round()
    rank = (-lost * owed.sign()).argsort(dim=2, stable=True).argsort(dim=2)
    whole = nearest + owed.sign() * (rank < owed.abs())
    return whole.clamp(-levels, levels).reshape(weight.shape).to(torch.int8)


def _quantise(features: Tensor) -> Quantised:
    """Quantise activations, which follow a ReLU and so are never negative."""
    return _to_bytes(features, max(float(features.amax()), 1e-6) / 255, 0)


def _quantise_signed(pixels: Tensor) -> Quantised:
    return _to_bytes(pixels, max(float(pixels.abs().amax()), 1e-6) / 127, 128)


def _to_bytes(values: Tensor, step: float, zero: int) -> Quantised:
    # PyTorch goes from floats to bytes eight times faster by way of int16.
    rounded = torch.add(torch.tensor(zero + 0.5), values, alpha=1 / step).to(torch.int16)
    return Quantised(rounded.to(torch.uint8), step, zero)
