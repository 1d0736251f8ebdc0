"""Scars for an unscarred eye: lifted from a masked photograph, or drawn.

Both are a log-ratio to the surrounding retina, so they take on the light of any camera.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from laserscar_pacs.inference.preprocessing import local_mean
from laserscar_training.data.augment import Floats, Point, log_uniform, smooth_noise

DARK_OFFSET = 0.04  # keeps ratios tame in a nearly black channel


@dataclass(frozen=True)
class Graft:
    log_ratio: Floats  # size x size x RGB
    where: NDArray[np.bool_]

    def onto(self, light: Floats) -> Floats:
        grafted: Floats = (light + DARK_OFFSET) * np.exp(self.log_ratio) - DARK_OFFSET
        return grafted


def lift(
    rng: Generator,
    light: Floats,
    inside: NDArray[np.bool_],
    scars: NDArray[np.bool_],
    around: Point,
) -> Graft:
    """Lift what lies under `scars` near a point, at a random strength."""
    size = len(light)
    interior = ndimage.minimum_filter(inside, 9)
    # Scars count a little, so that a background exists where they have run together.
    weight = torch.from_numpy((interior * np.where(scars, 0.05, 1)).astype(np.float32))
    retina = local_mean(torch.from_numpy(light).permute(2, 0, 1)[None], weight[None, None])
    ratio = np.log((light + DARK_OFFSET) / (retina[0].permute(1, 2, 0).numpy() + DARK_OFFSET))

    rows, columns = np.ogrid[:size, :size]
    near = np.hypot(columns - around[0], rows - around[1]) < rng.uniform(30, 130)
    where = scars & interior & near
    opacity = ndimage.gaussian_filter(ndimage.maximum_filter(where, 3).astype(np.float32), 1.2)
    strength = log_uniform(rng, 0.65, 1.4)
    return Graft(np.clip(ratio, -1, 1) * (opacity * interior * strength)[..., None], where)


def draw(rng: Generator, size: int, around: Point) -> Graft:
    """Draw a loose lattice of like-sized spots: fresh burns, or old scars, some pigmented."""
    radius = log_uniform(rng, 2.5, 9)
    spacing = radius * rng.uniform(2.5, 4.2)
    rows, columns = np.mgrid[-4:5, -4:5].reshape(2, -1)
    lattice = np.column_stack([columns + rows % 2 / 2, rows * 0.87])
    lattice += rng.normal(0, rng.uniform(0.08, 0.22), lattice.shape)
    reach = np.hypot(*(lattice * [1, rng.uniform(1, 2)]).T) + rng.uniform(0, 1.5, len(lattice))
    angle = rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centres = lattice[np.argsort(reach)[: rng.integers(8, 45)]] @ turn * spacing + around

    # Each pixel's distance from the nearest spot, in radii, and that spot's own vigour.
    distance, vigour = np.full((size, size), 9, np.float32), np.zeros((size, size), np.float32)
    y, x = np.arange(size, dtype=np.float32)[:, None], np.arange(size, dtype=np.float32)
    for centre_x, centre_y in centres.tolist():
        width, height = (radius * rng.uniform(0.8, 1.2, 2)).tolist()
        own = np.sqrt(((x - centre_x) / width) ** 2 + ((y - centre_y) / height) ** 2)
        vigour[own < distance] = rng.uniform(0.5, 1.2)
        distance = np.minimum(distance, own)

    fresh = rng.random() < 0.35
    grain = smooth_noise(rng, size, int(size / radius * 1.3))
    distance = distance * np.exp(grain * (0.05 if fresh else 0.15))
    spot = vigour * np.exp(-(distance ** (2.5 if fresh else rng.uniform(3, 6))))
    pallor = log_uniform(rng, 0.12, 0.55) if fresh else log_uniform(rng, 0.06, 0.3)
    tint = np.array([rng.uniform(0.3, 0.7) if fresh else rng.uniform(-0.2, 0.6), 1, 1.1])
    log_ratio = spot[..., None] * pallor * tint
    if not fresh and rng.random() < 0.75:
        clumps = smooth_noise(rng, size, int(size / radius * 1.8)) * 0.4
        pigment = np.clip(rng.uniform(0.4, 1.1) + clumps - distance, 0, 0.6) * spot
        log_ratio -= pigment[..., None] * pallor * rng.uniform(2, 6) * [1.3, 1, 0.7]
    return Graft(log_ratio.astype(np.float32), distance < 1.2)
