"""A network's first weights. A start that cannot be had is an error, never a random one."""

import pickle
from itertools import islice
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from laserscar_pacs.errors import InputError
from laserscar_pacs.model.networks.backbones import MOBILENET, Backbone
from laserscar_pacs.model.networks.gate import GateNetwork
from laserscar_pacs.model.networks.members import ARCHITECTURES, Network, build_network
from laserscar_training.checkpoint import as_stored
from laserscar_training.recipe import Recipe


def start_network(architecture: str, recipe: Recipe, weights: Path | None) -> Network:
    """Return a network with its first weights.

    `weights` is a bundle member's file, for fine-tuning; it replaces the recipe's start.
    """
    network = build_network(architecture)
    if weights:
        network.load_state_dict(safetensors.torch.load_file(weights))
    elif recipe.start == "imagenet":
        _, backbone = ARCHITECTURES[architecture]
        _load_imagenet(network.backbone, backbone, _named_start(architecture, recipe), architecture)
    else:
        for layer in network.backbone.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    layers = dict(network.backbone.named_children(), backbone=network.backbone)
    layers["stem"] = _stem(network.backbone)
    for name in recipe.frozen:
        if name not in layers:
            raise InputError(f"{architecture} has no {name!r} to freeze, only {', '.join(layers)}")
        layers[name].requires_grad_(False)
    return network


def _stem(backbone: nn.Module) -> nn.Module:
    """Return a backbone's first convolution and its batch norm, whatever their names are."""
    layers = (each for each in backbone.modules() if isinstance(each, nn.Conv2d | nn.BatchNorm2d))
    return nn.ModuleList(islice(layers, 2))


def imagenet_gate(source: str | None = None) -> GateNetwork:
    """Return a gate with an ImageNet trunk, from a file in timm's layout, and untrained heads."""
    network = GateNetwork().eval()
    _load_imagenet(network.trunk.blocks, MOBILENET, source, "gate")
    network.trunk.load_state_dict(as_stored(network.trunk.state_dict()))
    return network


def _named_start(architecture: str, recipe: Recipe) -> str | None:
    """Return the recipe's start for this architecture, or for another with the same backbone."""

    def backbone_name(name: str) -> str:
        return name.removeprefix("scarmap-").removesuffix("-dr")

    named = {backbone_name(name): file for name, file in recipe.imagenet.items()}
    return recipe.imagenet.get(architecture, named.get(backbone_name(architecture)))


def _load_imagenet(module: nn.Module, backbone: Backbone, source: str | None, name: str) -> None:
    source = source or backbone.imagenet
    if source is None:
        raise InputError(f'{name} has no ImageNet start; set start = "he"')
    try:
        given, needed = backbone.rename(_read_weights(_fetch(source, name))), module.state_dict()
    except RuntimeError as error:
        raise InputError(f"{source} is not a start for {name}: its layers do not fit") from error
    for key, value in needed.items():
        if key.endswith("num_batches_tracked"):
            continue
        if key not in given or given[key].shape != value.shape:
            raise InputError(f"{source} is not a start for {name}: {key} does not fit")
        needed[key] = given[key]
    module.load_state_dict(needed)


def _fetch(source: str, architecture: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.suffix in {".safetensors", ".pth", ".pt", ".bin"}:
        raise InputError(f"the ImageNet start {source} does not exist")
    try:
        return Path(huggingface_hub.hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no other root
        raise InputError(
            f"the ImageNet start {source} could not be downloaded ({type(error).__name__}); "
            f'name a local file in the recipe, under [imagenet], as {architecture} = "FILE"'
        ) from error


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (OSError, EOFError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is not a readable file of weights") from error
