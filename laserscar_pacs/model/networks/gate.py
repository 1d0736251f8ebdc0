"""The gate's network: a fixed ImageNet trunk describes each cell, and small heads read that.

The trunk is never trained, so its descriptions can be kept, and a head retrains in a minute. The
heads share nothing, so a site that teaches one cannot degrade the others.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.model.coverage import CELLS, LANDMARKS, WIDTHS
from laserscar_pacs.model.gate import ALL_ANSWERS, ANSWERS, shrink_for_gate
from laserscar_pacs.model.networks.backbones import MOBILENET
from laserscar_pacs.model.networks.preprocessing import local_contrast, standardise, to_planes

CHANNELS = 249
FINE_BLOCKS = (3, 6)  # the last at a quarter, and at an eighth, of the input's size


class Trunk(nn.Module):
    """The fixed part of the gate, which describes each cell of a picture."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = MOBILENET.build()

    def forward(self, pixels: Tensor) -> Tensor:
        """Return N x CHANNELS x CELLS x CELLS. The first channel is a cell's share in the field."""
        contrast = local_contrast(pixels)
        parts = [_mean((pixels[:, :1] > 0).float()), _mean(pixels).add(0.02).log()]
        parts.append(_mean(contrast.abs()).add(0.02).log())
        steps = contrast[:, :2, :, 1:] - contrast[:, :2, :, :-1]
        parts.append(_mean(functional.pad(steps, (1, 0)).abs()))
        # Colour says what the picture is, and the faint detail says whether scars would show.
        features = standardise(pixels) * 0.6 + contrast * 0.7
        features = features.contiguous(memory_format=torch.channels_last)
        for number, block in enumerate(self.blocks):
            features = block(features)
            if number in FINE_BLOCKS:
                level = _mean(features)
                parts += [level, (_mean(features.square()) - level.square()).add(1e-2).log()]
        return torch.cat([*parts, _mean(features)], dim=1)


class Head(nn.Module):
    """A head that reads each cell, then all together. `places` lets it see where things lie."""

    def __init__(
        self, outputs: int, *, places: bool = False, dropout: float = 0, width: int = 64
    ) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(CHANNELS, 1, 1))
        self.spread = nn.Buffer(torch.ones(CHANNELS, 1, 1))
        self.dropout = nn.Dropout2d(dropout)
        self.cells = nn.Sequential(
            nn.Conv2d(CHANNELS, width, 1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3 if places else 1, padding="same"),
            nn.ReLU(),
        )
        across = torch.linspace(-1, 1, CELLS) if places else torch.zeros(CELLS)
        self.across = nn.Buffer(across, persistent=False)
        self.whole = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(3 * width, width), nn.ReLU(), nn.Linear(width, outputs)
        )

    def forward(self, description: Tensor) -> Tensor:
        inside = description[:, :1]
        cells = self.cells(self.dropout((description - self.centre) / self.spread)) * inside
        area = inside.sum(dim=(2, 3)).clamp_min(1)
        mean, tilt = cells.sum(dim=(2, 3)) / area, (cells * self.across).sum(dim=(2, 3)) / area
        logits: Tensor = self.whole(torch.cat([mean, cells.amax(dim=(2, 3)) / 4, tilt * 4], dim=1))
        return logits


class LandmarkHead(nn.Module):
    """A head that says in which cell each landmark lies, or that it is not in the field."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(CHANNELS, 1, 1))
        self.spread = nn.Buffer(torch.ones(CHANNELS, 1, 1))
        self.first = nn.Sequential(nn.Dropout2d(0.05), nn.Conv2d(CHANNELS, width, 1), nn.ReLU())
        # A diseased macula is known by its place beside the disc, so each cell must see that far.
        self.steps = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=reach, dilation=reach) for reach in (1, 2, 1)
        )
        self.cells = nn.Conv2d(width, len(LANDMARKS), 1)
        self.elsewhere = nn.Linear(width, len(LANDMARKS))

    def forward(self, description: Tensor) -> Tensor:
        """Return N x LANDMARKS x (cells + 1) logits."""
        features = self.first((description - self.centre) / self.spread) * description[:, :1]
        for step in self.steps:
            features = features + step(features).relu()
        elsewhere = self.elsewhere(features.mean(dim=(2, 3)))
        return torch.cat([self.cells(features).flatten(2), elsewhere[..., None]], dim=2)


class CoverageHeads(nn.Module):
    """The heads that tell fields. They have their own file, so any gate's trunk can take them."""

    def __init__(self) -> None:
        super().__init__()
        self.width, self.landmarks = Head(len(WIDTHS), places=True), LandmarkHead()

    def forward(self, descriptions: Tensor) -> tuple[Tensor, Tensor]:
        return self.width(descriptions).softmax(dim=1), self.landmarks(descriptions).softmax(dim=2)


class GateNetwork(nn.Module):
    """The trunk and its three heads, from a shrunk crop's bytes to the answers' probabilities."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk()
        self.heads = nn.ModuleDict(
            {
                "kind": Head(len(ANSWERS["kind"])),
                # Without dropout it learns which cameras the rejects came from.
                "sight": Head(len(ANSWERS["sight"]), dropout=0.4),
                "side": Head(len(ANSWERS["side"]), places=True),
            }
        )

    def forward(self, crops: Tensor) -> tuple[Tensor]:
        return (self.read(self.trunk(to_planes(crops))),)

    def read(self, descriptions: Tensor) -> Tensor:
        """Return the probability of each of ALL_ANSWERS, for each of the trunk's descriptions."""
        return torch.cat([head(descriptions).softmax(dim=1) for head in self.heads.values()], dim=1)


class FieldGateNetwork(nn.Module):
    """A gate with the heads that tell fields, which read the same description."""

    def __init__(self, gate: GateNetwork, coverage: CoverageHeads) -> None:
        super().__init__()
        self._read, self._cover = gate.read, coverage.forward
        for name, part in (*gate.named_children(), *coverage.named_children()):
            self.add_module(name, part)  # so that the weights keep their names
        self._describe = gate.trunk.forward

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        descriptions = self._describe(to_planes(crops))
        return self._read(descriptions), *self._cover(descriptions)


def to_gate_input(crops: Sequence[Pixels]) -> Tensor:
    """Return crops as N x 3 x INPUT_SIZE x INPUT_SIZE, from 0 to 1, and 0 outside the field."""
    return to_planes(torch.from_numpy(np.stack([shrink_for_gate(crop) for crop in crops])))


def read_opinions(network: GateNetwork, descriptions: Tensor) -> list[dict[str, float]]:
    """Return the heads' probabilities for each of the trunk's descriptions."""
    shares = network.read(descriptions).tolist()
    return [dict(zip(ALL_ANSWERS, row, strict=True)) for row in shares]


def _mean(features: Tensor) -> Tensor:
    return functional.avg_pool2d(features, features.shape[2] // CELLS)
