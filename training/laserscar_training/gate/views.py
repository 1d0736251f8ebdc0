"""The views of a picture that the gate learns from, each with what is known about it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from scipy import ndimage

from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.rules.triage import Side
from laserscar_training.data.augment import (
    Placement,
    Point,
    another_tint,
    as_pixels,
    keep_field,
    log_uniform,
    place,
)
from laserscar_training.data.labels import FUNDUS, Label, Quality
from laserscar_training.gate import impostors
from laserscar_training.gate.degrade import DEGRADATIONS, degrade

NO_DISC = "no_disc"
MIRRORED = {"R": "L", "L": "R"}


class Lesson(NamedTuple):
    """What a view shows. An empty answer teaches that head nothing."""

    kind: str = "retina"
    side: str = ""
    degradation: str = ""
    strength: float = 0
    teaches_sight: bool = True


View = tuple[Pixels, Lesson]


def make_views(rng: Generator, crop: Pixels, label: Label, variety: float) -> Iterator[View]:
    """Yield the crop as it is, and then about four variations for each unit of `variety`."""

    def times(share: float) -> range:
        return range(math.floor(share * variety + rng.random()))

    if label.kind != FUNDUS:
        yield crop, Lesson("other", teaches_sight=False)
        for _ in times(2):
            pixels = impostors.tinted(rng, crop) if rng.random() < 0.3 else crop
            yield _vary(rng, pixels, "")[0], Lesson("other", teaches_sight=False)
        return
    if label.quality is Quality.REJECT:
        yield crop, Lesson()
        yield from ((_vary(rng, crop, "")[0], Lesson()) for _ in times(3))
        return

    side = "" if label.eye is Side.UNKNOWN else label.eye.value
    yield crop, Lesson(side=side)
    for _ in times(1):
        pixels, shown = _vary(rng, crop, side)
        yield pixels, Lesson(side=shown)
    for _ in times(3):
        yield _degraded(rng, *(_vary(rng, crop, side) if rng.random() < 0.4 else (crop, side)))
    for _ in times(0.35):
        pixels = keep_field(impostors.wrongly_coloured(rng, crop), crop[..., 0] > 0)
        yield pixels, Lesson("wrong_colour", teaches_sight=False)
    for _ in times(0.22):
        pixels = keep_field(impostors.no_retina(rng, len(crop)), _aperture(rng, len(crop)))
        yield pixels, Lesson("other", teaches_sight=False)
    for _ in times(0.2):
        yield _close_up(rng, crop, side), Lesson("other", teaches_sight=False)
    if side and rng.random() < 0.9:
        yield _around_the_disc(rng, crop, side)
    yield from spotted_views(rng.spawn(1)[0], crop, variety)
    for _ in times(0.45):
        yield _smooth(rng, crop)


def spotted_views(rng: Generator, crop: Pixels, variety: float) -> Iterator[View]:
    """Yield, now and then, the crop with spots. Whatever lies on a retina, it stays one."""
    if rng.random() > 0.3 * variety:
        return
    image = Image.fromarray(_vary(rng, crop, "")[0] if rng.random() < 0.5 else crop)
    inside, radius = np.asarray(image)[..., 0] > 0, log_uniform(rng, 2, 10)
    for pale in (True, False)[: rng.integers(1, 3)]:
        spots = Image.new("L", image.size)
        for centre in rng.uniform(0, len(crop), (round(log_uniform(rng, 8, 1200 / radius)), 2)):
            ImageDraw.Draw(spots).circle(tuple(centre), radius * rng.uniform(0.7, 1.2), 255)
        colour = np.sort(rng.uniform((215, 160, 70), 255) if pale else rng.uniform(10, 90, 3))
        soft = spots.filter(ImageFilter.GaussianBlur(float(rng.choice([0, 0.6, 1.5]))))
        image.paste(tuple(colour[::-1].astype(int).tolist()), mask=soft)
    yield keep_field(np.asarray(image), inside), Lesson("spotted", teaches_sight=False)


def _degraded(rng: Generator, crop: Pixels, side: str) -> View:
    name, strength = str(rng.choice([*DEGRADATIONS, "clouding"])), rng.beta(1.4, 1.8)
    side_shows = strength < 0.4 and DEGRADATIONS[name].cause != "hidden"
    # Noise may hide what a picture is of, and the gate need not see through that.
    kind = "" if DEGRADATIONS[name].cause == "noisy" and strength > 0.75 else "retina"
    return degrade(rng, crop, name, strength), Lesson(kind, side * side_shows, name, strength)


def _vary(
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
    inside = placement.cut_mask(crop[..., 0]) & _aperture(rng, size)
    shown = MIRRORED.get(side, side) if across < 0 else side
    return keep_field(np.asarray(image), inside), shown


def _aperture(rng: Generator, size: int) -> NDArray[np.bool_]:
    """Return a circle, perhaps cut level above and below, or cut on all sides by the frame."""
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    radius = 1 if rng.random() < 0.8 else rng.uniform(1, 1.45)
    height = 1 if rng.random() < 0.6 else rng.uniform(0.7, 1)
    inside: NDArray[np.bool_] = (x * x + y * y <= radius**2) & (np.abs(y) <= height)
    return inside


def _smooth(rng: Generator, crop: Pixels) -> View:
    """Return the whole field, blurred and free of grain, so that smoothness marks no close-up."""
    recoloured = rng.random() < 0.3
    inside = crop[..., 0] > 0
    pixels = impostors.wrongly_coloured(rng, crop) if recoloured else crop
    blur = ImageFilter.GaussianBlur(log_uniform(rng, 2.5, 12))
    blurred = np.asarray(Image.fromarray(keep_field(pixels, inside)).filter(blur))
    kind = "wrong_colour" if recoloured else "smooth"
    return keep_field(blurred, inside), Lesson(kind, teaches_sight=False)


def _close_up(rng: Generator, crop: Pixels, side: str) -> Pixels:
    """Return the disc and little else, which shows none of the places where scars lie."""
    size = len(crop)
    zoom, (x, y) = log_uniform(rng, 3.2, 6.5), size * rng.uniform(0.42, 0.58, 2)
    placement = place(rng, size, _find_disc(crop, side), (x, y), zoom)
    inside = placement.cut_mask(crop[..., 0]) & (_aperture(rng, size) | (rng.random() < 0.5))
    return keep_field(as_pixels(another_tint(rng, placement.cut(crop))), inside)


def _around_the_disc(rng: Generator, crop: Pixels, side: str) -> View:
    """Return a field centred on the disc, a field that leaves it out, or the disc painted over."""
    size, choice = len(crop), rng.random()
    x, y = _find_disc(crop, side)
    away = -1 if side == Side.RIGHT else 1  # towards the macula
    if choice < 0.35:
        centre = (
            float(np.clip(x + away * rng.uniform(0, 0.1) * size, 0.27 * size, 0.73 * size)),
            y,
        )
        pixels, shown = _vary(rng, crop, side, centre, rng.uniform(1.4, 1.8))
        return pixels, Lesson(side=shown, teaches_sight=False)
    zoom = rng.uniform(1.5, 2)
    beside = x + away * size * (0.5 / zoom + 0.09)
    if choice < 0.65 and 0.22 < beside / size < 0.78:
        pixels, _ = _vary(rng, crop, side, (beside, size * rng.uniform(0.4, 0.6)), zoom)
        return pixels, Lesson(side=NO_DISC, teaches_sight=False)
    rows, columns = np.ogrid[:size, :size]
    distance = np.hypot(columns - x, rows - y) / size
    patch = np.clip((log_uniform(rng, 0.13, 0.22) - distance) / 0.04, 0, 1)[..., None]
    around = crop[(distance < 0.25) & (crop[..., 0] > 0)][::20]
    paint = np.median(around, axis=0) * rng.choice([0.05, 1, 1])
    light = ((crop * (1 - patch) + paint * patch) / 255).astype(np.float32)
    pixels, _ = _vary(rng, keep_field(as_pixels(light), crop[..., 0] > 0), side)
    return pixels, Lesson("", NO_DISC, teaches_sight=False)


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
