"""Views with the optic disc and without it, from which the gate learns when it can tell a side."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.rules.triage import Side
from laserscar_training.data.augment import (
    Point,
    another_tint,
    as_pixels,
    keep_field,
    log_uniform,
    place,
)
from laserscar_training.gate.degrade import degrade, with_spots
from laserscar_training.gate.framing import aperture, vary

NO_DISC = "no_disc"


def side_views(rng: Generator, crop: Pixels, side: str) -> Iterator[tuple[Pixels, str]]:
    """Yield one view that shows the disc and two that do not, each with its side or NO_DISC.

    Vessels and shading hint at a side too. Peripheral fields have both, and often scars, so all
    views get those alike and only the disc tells them apart.
    """
    disc = _find_disc(crop, side)
    is_centred = rng.random() < 0.4
    pixels, shown = _on_the_disc(rng, crop, side, disc) if is_centred else vary(rng, crop, side)
    yield _disguised(rng, pixels), shown
    for pixels in (_off_the_disc(rng, crop, disc), vary(rng, _covered(rng, crop, disc), "")[0]):
        pixels = _disguised(rng, pixels)
        if rng.random() < 0.3:
            pixels = degrade(rng, pixels, str(rng.choice(["clouding", "cover"])), rng.random())
        yield pixels, NO_DISC


def close_up(rng: Generator, crop: Pixels, side: str) -> Pixels:
    """Return the disc and little else, which shows none of the places where scars lie."""
    size = len(crop)
    zoom, (x, y) = log_uniform(rng, 3.2, 6.5), size * rng.uniform(0.42, 0.58, 2)
    placement = place(rng, size, _find_disc(crop, side), (x, y), zoom)
    inside = placement.cut_mask(crop[..., 0]) & (aperture(rng, size) | (rng.random() < 0.5))
    return keep_field(as_pixels(another_tint(rng, placement.cut(crop))), inside)


def _on_the_disc(rng: Generator, crop: Pixels, side: str, disc: Point) -> tuple[Pixels, str]:
    size, to_macula = len(crop), -1 if side == Side.RIGHT else 1
    x = float(np.clip(disc[0] / size + to_macula * rng.uniform(0, 0.1), 0.27, 0.73))
    return vary(rng, crop, side, (x * size, disc[1]), rng.uniform(1.4, 1.8))


def _off_the_disc(rng: Generator, crop: Pixels, disc: Point) -> Pixels:
    """Return a field, at any angle, from the far side of the photograph."""
    size, zoom = len(crop), rng.uniform(1.8, 2.6)
    away = math.atan2(size / 2 - disc[1], size / 2 - disc[0]) + rng.uniform(-0.9, 0.9)
    x, y = size / 2 + size * (0.5 - 0.5 / zoom) * np.array([math.cos(away), math.sin(away)])
    placement = place(rng, size, (x, y), (size / 2, size / 2), zoom)
    light = another_tint(rng, placement.cut(_covered(rng, crop, disc)))
    return keep_field(as_pixels(light), placement.cut_mask(crop[..., 0]) & aperture(rng, size))


def _covered(rng: Generator, crop: Pixels, disc: Point) -> Pixels:
    """Return the crop with other retina, paint or a shadow where its disc was."""
    size, inside = len(crop), crop[..., 0] > 0
    rows, columns = np.ogrid[:size, :size]
    distance = np.hypot(columns - disc[0], rows - disc[1]) / size
    patch = np.clip((log_uniform(rng, 0.13, 0.22) - distance) / 0.04, 0, 1)[..., None]
    paint = np.median(crop[(distance < 0.25) & inside][::20], axis=0)
    if rng.random() < 0.7:
        donor_x = size * (0.3 if disc[0] > size / 2 else 0.7)
        shift = round(disc[1] - size * rng.uniform(0.35, 0.65)), round(disc[0] - donor_x)
        graft = np.roll(crop, shift, axis=(0, 1))
        level = np.median(graft[distance < 0.13][::20], axis=0)
        paint = np.where(graft[..., :1] > 0, graft + (paint - level), paint)
    elif rng.random() < 0.4:
        paint = paint * 0.05
    return keep_field(as_pixels((crop * (1 - patch) + paint * patch) / 255), inside)


def _disguised(rng: Generator, crop: Pixels) -> Pixels:
    """Now and then add spots, a slope of light, and the pale rim of a field that is far out."""
    if rng.random() < 0.35:
        crop = with_spots(rng, crop)
    size, angle = len(crop), rng.uniform(0, 2 * math.pi)
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j].astype(np.float32)[..., None]
    along = x * math.cos(angle) + y * math.sin(angle)
    light = crop / np.float32(255) * np.exp(along * rng.uniform(0, 0.6))
    if rng.random() < 0.4:
        rim = np.clip(x * x + y * y + along * rng.uniform(0, 0.4) - rng.uniform(0.4, 0.8), 0, 0.7)
        light += (rng.uniform(0.3, 0.8) * rng.uniform([0.8, 0.9, 0.5], 1) - light) * rim
    return keep_field(as_pixels(light), crop[..., 0] > 0)


def _find_disc(crop: Pixels, side: str) -> Point:
    """Return the brightest spot of the disc's size, level with the middle and nasal if known."""
    small = np.asarray(Image.fromarray(crop).reduce(8), np.float32)[..., :2].sum(axis=2)
    inside = ndimage.binary_erosion(small > 2, iterations=2)

    def mean(sigma: float) -> NDArray[np.float32]:
        weight = ndimage.gaussian_filter(inside.astype(np.float32), sigma)
        return np.asarray(ndimage.gaussian_filter(small * inside, sigma) / (weight + 1e-3))

    y, x = np.mgrid[0 : 1 : len(small) * 1j, 0 : 1 : len(small) * 1j]
    likely = inside & (np.abs(y - 0.5) < 0.2)
    if side:
        likely &= (x > 0.4) if side == Side.RIGHT else (x < 0.6)
    row, column = divmod(int(np.where(likely, mean(1.5) - mean(8), -1e9).argmax()), len(small))
    return 8 * column + 4, 8 * row + 4
