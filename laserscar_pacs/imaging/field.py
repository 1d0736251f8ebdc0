"""Find the lit field of a fundus photograph and cut a square around it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

Pixels = NDArray[np.uint8]

SEARCH_SIZE = 256  # the field is found on a copy about this wide


@dataclass(frozen=True)
class Field:
    """Both are in fractions of the image's width and height, so they fit a copy of any size."""

    box: tuple[float, float, float, float]  # left, top, right, bottom; may overhang the image
    outline: tuple[tuple[float, float], ...]


def find_field(image: Image.Image) -> Field:
    """The convex outline of the largest lit region; the whole frame where nothing stands out."""
    scale = SEARCH_SIZE / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    small = np.asarray(image.resize((width, height), Image.Resampling.BOX))
    light = small.max(axis=2)
    surround, retina = np.percentile(light, [2, 75])
    if surround > 0.5 * retina or surround > 48:  # the retina fills the frame
        surround = 0
    lit = ndimage.binary_opening(light > surround + max(4, 0.1 * (retina - surround)), iterations=2)
    regions, count = ndimage.label(lit)
    if count:
        lit = regions == 1 + np.argmax(np.bincount(regions.ravel())[1:])
    if lit.mean() < 0.02:
        lit = np.ones_like(lit)

    rows, columns = np.nonzero(lit & ~ndimage.binary_erosion(lit))
    corners = np.concatenate(
        [np.column_stack([columns + right, rows + down]) for right in (0, 1) for down in (0, 1)]
    )
    outline = corners[ConvexHull(corners).vertices] / (width, height)
    low, high = outline.min(axis=0), outline.max(axis=0)
    half = ((high - low) * image.size).max() / 2 / np.array(image.size)
    (left, top), (right, bottom) = (low + high) / 2 - half, (low + high) / 2 + half
    return Field(
        (float(left), float(top), float(right), float(bottom)),
        tuple((float(x), float(y)) for x, y in outline),
    )


def cut_square(image: Image.Image, field: Field, size: int) -> Image.Image:
    """The field's box at `size` pixels, black where it overhangs. Also cuts a mask to match."""
    left, top, right, bottom = (
        round(edge * side) for edge, side in zip(field.box, image.size * 2, strict=True)
    )
    square = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    return square.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3)


def crop_field(image: Image.Image, field: Field, size: int) -> Pixels:
    """`size` x `size` x RGB: exactly 0 outside the field, and at least 1 inside it."""
    left, top, right, bottom = field.box
    inside = Image.new("1", (size, size))
    ImageDraw.Draw(inside).polygon(
        [
            ((x - left) / (right - left) * size, (y - top) / (bottom - top) * size)
            for x, y in field.outline
        ],
        fill=1,
    )
    square = np.maximum(np.asarray(cut_square(image, field, size)), 1)
    crop: Pixels = square * np.asarray(inside)[..., None]
    return crop
