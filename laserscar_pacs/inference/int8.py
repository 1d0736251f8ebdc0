"""ResNet-18 and -34 in 8-bit integers, on oneDNN's x86 kernels.

Each tensor is scaled by its own largest value, so nothing is clipped, no calibration images are
needed, and no image affects another.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

from laserscar_pacs.inference.networks import Logits, Network, fold_batch_norm

HALF = torch.tensor(0.5)

Quantised = tuple[Tensor, float]  # bytes, and what one step of them is worth


def suits(network: Network) -> bool:
    return any(isinstance(module, BasicBlock) for module in network.modules())


class Int8Members:
    """`networks` still have their batch norms. It takes one image at a time."""

    def __init__(self, networks: Sequence[Network], size: int, weight_levels: int) -> None:
        self._stems: list[Tensor] = []
        self._members = [_Member(each, self._stems, size, weight_levels) for each in networks]

    def __call__(self, pixels: Tensor) -> list[Logits]:
        stems = [
            functional.max_pool2d(functional.conv2d(pixels, weight, None, 2, 3), 3, 2, 1)
            for weight in self._stems
        ]
        return [member(stems[member.stem]) for member in self._members]


class _Member:
    def __init__(self, network: Network, stems: list[Tensor], size: int, levels: int) -> None:
        # Members that froze their first convolution share it. Its batch norm, made positive,
        # can then wait until after the pooling.
        conv, norm = (network.backbone.get_submodule(name) for name in ("conv1", "bn1"))
        assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight.detach() * (norm.running_var + norm.eps).rsqrt()
        weight = conv.weight.detach() * gain.sign()[:, None, None, None]
        if not any(map(weight.equal, stems)):
            stems.append(weight.contiguous(memory_format=torch.channels_last))
        self.stem = [weight.equal(each) for each in stems].index(True)
        self._gain = gain.abs()[:, None, None]
        self._shift = (norm.bias.detach() - norm.running_mean * gain)[:, None, None]

        fold_batch_norm(network)
        self._read, self._blocks, side = network.read, [], size // 4
        for block in network.modules():
            if isinstance(block, BasicBlock):
                first = _Convolution(block.conv1, side, levels)
                shortcut = block.downsample and _Convolution(block.downsample[0], side, levels)
                side = -(-side // block.stride)
                self._blocks.append((first, _Convolution(block.conv2, side, levels), shortcut))
        del network.backbone  # only its head is still needed

    def __call__(self, stem: Tensor) -> Logits:
        features = torch.addcmul(self._shift, stem, self._gain).relu_()
        for first, second, shortcut in self._blocks:
            quantised = _quantise(features)
            residual = second(_quantise(first(quantised, "relu")))
            features = residual.add_(shortcut(quantised) if shortcut else features).relu_()
        return self._read(features)


class _Convolution:
    def __init__(self, conv: nn.Conv2d, side: int, levels: int) -> None:
        assert conv.bias is not None
        weight, self._bias = conv.weight.detach(), conv.bias.detach()
        self._steps = (weight.abs().amax(dim=(1, 2, 3)) / levels).clamp_min(1e-12)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._layout = (conv.stride, conv.padding, conv.dilation, conv.groups)
        whole = _round_keeping_sums(weight / self._steps[:, None, None, None], levels)
        shape = [1, conv.in_channels, side, side]
        self._weight = torch.ops.onednn.qconv_prepack(
            whole, self._steps, 1, 0, *self._layout, shape
        )

    def __call__(self, features: Quantised, then: str = "none") -> Tensor:
        weights = (self._weight, self._steps, self._zeros, self._bias)
        result: Tensor = torch.ops.onednn.qconv2d_pointwise(
            *features, 0, *weights, *self._layout, 1, 0, torch.float32, then, [], ""
        )
        return result


def _round_keeping_sums(weight: Tensor, levels: int) -> Tensor:
    """Neighbouring pixels are alike, so errors that cancel within a kernel hardly show."""
    taps = weight.flatten(2)
    nearest = taps.round()
    lost = taps - nearest
    owed = lost.sum(dim=2, keepdim=True).round()
    rank = (-lost * owed.sign()).argsort(dim=2, stable=True).argsort(dim=2)
    whole = nearest + owed.sign() * (rank < owed.abs())
    return whole.clamp(-levels, levels).reshape(weight.shape).to(torch.int8)


def _quantise(features: Tensor) -> Quantised:
    """They follow a ReLU, so none is negative."""
    step = max(float(features.amax()), 1e-6) / 255
    # PyTorch goes from floats to bytes eight times faster by way of int16.
    return torch.add(HALF, features, alpha=1 / step).to(torch.int16).to(torch.uint8), step
