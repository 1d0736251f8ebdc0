"""The backbones, each with its ImageNet start. A new one needs only an entry here."""

import re
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Backbone:
    """The part of a network that turns pixels into a map of features."""

    build: Callable[[], nn.Sequential]
    channels: int
    imagenet: str | None = None  # the Hugging Face repository of its usual start
    rename: Callable[[Weights], Weights] = dict  # from the start's names to those of `build`


def _mobilenet() -> nn.Sequential:
    """Build MobileNetV3-large, up to a sixteenth of the input's size."""
    whole = torchvision.models.mobilenet_v3_large(norm_layer=nn.BatchNorm2d)  # timm's epsilon
    trunk: nn.Sequential = whole.features[:13]
    return trunk


def _rename_mobilenet(given: Weights) -> Weights:
    """Return timm's weights under the names that `_mobilenet` has for them."""
    first = ("conv_dw", "bn1", "conv_pw", "bn2")
    theirs = ["conv_stem", "bn1", *(f"blocks.0.0.{name}" for name in first)]
    squeeze = ("se.conv_reduce", "se.conv_expand")
    inner = ("conv_pw", "bn1", "conv_dw", "bn2", *squeeze, "conv_pwl", "bn3")
    for stage, depth in enumerate([2, 3, 4, 2], 1):
        layers = (f"blocks.{stage}.{block}.{name}" for block in range(depth) for name in inner)
        theirs += [layer for layer in layers if f"{layer}.weight" in given]
    ours = dict.fromkeys(key.rpartition(".")[0] for key in _mobilenet().state_dict())
    renamed = dict(zip(theirs, ours, strict=False))
    parts = ((*key.rpartition("."), value) for key, value in given.items())
    return {f"{renamed[at]}.{name}": value for at, _, name, value in parts if at in renamed}


def _without_squeezing(trunk: nn.Sequential) -> nn.Sequential:
    """Remove MobileNet's squeeze-and-excitation steps, so that each cell sees only what is near it.

    Those steps average over the whole input, which is a small window in training and a whole
    photograph in scoring. Each step's usual effect moves into the convolution that follows it.
    """
    normal = torch.special.ndtri(torch.linspace(0.02, 0.98, 25))[:, None]
    blocks: list[Any] = [each.block for each in trunk[1:]]
    with torch.no_grad():
        for block in (each for each in blocks if isinstance(each[-2], SqueezeExcitation)):
            _, (_, norm, activation), squeeze, (projection, _) = block
            usual = activation(norm.bias + norm.weight * normal).mean(dim=0)
            projection.weight *= squeeze._scale(usual[None, :, None, None])
            block[-2] = nn.Identity()
    return trunk


def _rename_local_mobilenet(given: Weights) -> Weights:
    trunk = _mobilenet()
    trunk.load_state_dict(_rename_mobilenet(given))
    return _without_squeezing(trunk).state_dict()


def _layers_before(stop: str, name: str, **options: bool) -> nn.Sequential:
    layers = list(torchvision.models.get_model(name, **options).named_children())
    return nn.Sequential(OrderedDict(layers[: [name for name, _ in layers].index(stop)]))


def _resnet(depth: int, stop: str, channels: int) -> Backbone:
    name = f"resnet{depth}"
    return Backbone(partial(_layers_before, stop, name), channels, f"timm/{name}.a1_in1k")


def _densenet(depth: int, channels: int) -> Backbone:
    def build() -> nn.Sequential:
        features = torchvision.models.get_model(f"densenet{depth}").features
        return nn.Sequential(OrderedDict(features=features, relu=nn.ReLU()))

    def rename(given: Weights) -> Weights:
        # torchvision's files write "norm.1" for the layer that it now calls "norm1".
        old_name = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(\d)")
        return {old_name.sub(r"\1\2", key): value for key, value in given.items()}

    return Backbone(build, channels, f"timm/densenet{depth}.tv_in1k", rename)


def _tiny() -> nn.Sequential:
    """Build a backbone for rehearsing a pipeline in seconds, too small to find real scars."""
    layers = nn.Sequential()
    for number, (inputs, outputs) in enumerate([(3, 8), (8, 16)], 1):
        layers.add_module(f"conv{number}", nn.Conv2d(inputs, outputs, kernel_size=4, stride=4))
        layers.add_module(f"bn{number}", nn.BatchNorm2d(outputs))
        layers.add_module(f"relu{number}", nn.ReLU())
    return layers


MOBILENET = Backbone(_mobilenet, 112, "timm/mobilenetv3_large_100.ra_in1k", _rename_mobilenet)

# These end at a sixteenth of the input's size. Each gives "scarmap-NAME" and "scarmap-NAME-dr".
FOR_SCAR_MAPS = {
    "resnet18": _resnet(18, "layer4", 256),
    "resnet34": _resnet(34, "layer4", 256),
    "resnet50": _resnet(50, "layer4", 1024),
    "mobilenet_v3_large": MOBILENET,
    "mobilenet_v3_local": replace(
        MOBILENET, build=lambda: _without_squeezing(_mobilenet()), rename=_rename_local_mobilenet
    ),
    "tiny": Backbone(_tiny, 16),
}

# The paper's networks, which pool over the whole image.
FOR_POOLING = {
    "resnet18": _resnet(18, "avgpool", 512),
    "resnet34": _resnet(34, "avgpool", 512),
    "resnet50": _resnet(50, "avgpool", 2048),
    "densenet121": _densenet(121, 1024),
    "densenet169": _densenet(169, 1664),
    "densenet201": _densenet(201, 1920),
    "inception_v3": Backbone(
        partial(_layers_before, "avgpool", "inception_v3", aux_logits=False, init_weights=False),
        2048,
        "timm/inception_v3.tv_in1k",
    ),
}
