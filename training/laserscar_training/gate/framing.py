"""Show a crop as another camera might have framed it."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from laserscar_pacs.imaging.field import Pixels
from laserscar_training.data.augment import Placement, Point, another_tint, as_pixels, keep_field

MIRRORED = {"R": "L", "L": "R"}


def vary(
    rng: Generator, crop: Pixels, side: str, centre: Point | None = None, zoom: float | None = None
) -> tuple[Pixels, str]:
    """Return the crop as another camera might frame and tint it, and the side that it shows."""
    size, angle = len(crop), rng.normal(0, 0.12)
    across, down = rng.choice([-1, 1], 2)
    zoom = zoom or (1 if rng.random() < 0.5 else rng.uniform(1, 1.25))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    turn = turn * [across, down] / zoom
    middle = np.full(2, size / 2)
    placement = Placement(np.column_stack([turn, (centre or middle) - turn @ middle]), size)
    image = Image.fromarray(as_pixels(another_tint(rng, placement.cut(crop))))
    if rng.random() < 0.3:
        image = ImageEnhance.Sharpness(image).enhance(rng.uniform(1, 2.5))
    inside = placement.cut_mask(crop[..., 0]) & aperture(rng, size)
    shown = MIRRORED.get(side, side) if across < 0 else side
    return keep_field(np.asarray(image), inside), shown


def aperture(rng: Generator, size: int) -> NDArray[np.bool_]:
    """Return a circle, perhaps cut level above and below, or cut on all sides by the frame."""
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    radius = 1 if rng.random() < 0.8 else rng.uniform(1, 1.45)
    height = 1 if rng.random() < 0.6 else rng.uniform(0.7, 1)
    inside: NDArray[np.bool_] = (x * x + y * y <= radius**2) & (np.abs(y) <= height)
    return inside
