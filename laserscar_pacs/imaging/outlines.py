"""Trace lines around the suspected scars, and draw them on a picture or as SVG.

The network's map says where scars lie, in cells that are wider than a scar. Within those places
the picture's own colour says where each one ends: a scar is less red than the retina around it.
"""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Outline = Sequence[tuple[float, float]]  # closed, in fractions of the image's sides
Grid = NDArray[np.float32]  # GRID x GRID, over the field's box

GRID = 240
SPOT, SURROUND, REGION = 1.3, 8, 20  # widths of smoothing, in grid points
COLOUR_WEIGHT = 0.3  # for each standard deviation by which a spot stands out
LEAST_CONTRAST = 0.01  # of the logarithm of green over red; below it lies noise
SMALLEST_SPOT = 8  # grid points
STRONGEST = 0.75  # of the highest cell, so that a faint map has its outline too
LINE, EDGE = (0, 255, 255), (0, 0, 0)  # cyan occurs in no retina, and the edge suits grey screens


def trace(
    scar_map: bytes, field_box: Sequence[float], picture: Image.Image | None = None
) -> list[Outline]:
    """Outline each spot that the map suspects; or, if `picture` shows none, its strongest parts."""
    cells = np.load(io.BytesIO(scar_map), allow_pickle=False).astype(np.float32)
    if not cells.max() > 0:
        return []
    enlarged = Image.fromarray(cells / cells.max()).resize((GRID, GRID), Image.Resampling.BICUBIC)
    suspicion = np.asarray(enlarged)
    spots = _contours(suspicion * _colour_weights(picture, field_box), 1) if picture else []
    left, top, right, bottom = field_box
    return [
        [
            (left + (right - left) * (x - 0.5) / GRID, top + (bottom - top) * (y - 0.5) / GRID)
            for y, x in contour.tolist()
        ]
        for contour in spots or _contours(suspicion, STRONGEST)
    ]


def _colour_weights(picture: Image.Image, field_box: Sequence[float]) -> Grid:
    """Return weights over 1 where the picture is less red than around it, 0 off the retina."""
    from scipy.ndimage import binary_erosion, gaussian_filter

    left, top, right, bottom = np.multiply(field_box, picture.size * 2).round().tolist()
    field = picture.crop((left, top, right, bottom)).resize((GRID, GRID), Image.Resampling.BOX)
    red, green, _ = np.asarray(field.convert("RGB"), np.float32).transpose(2, 0, 1)
    lit = binary_erosion(red > 0.3 * np.median(red)).astype(np.float32)

    def mean(values: Grid, width: float) -> Grid:
        smooth: Grid = gaussian_filter(values * lit, width) / (gaussian_filter(lit, width) + 1e-6)
        return smooth

    pallor = np.log((green + 8) / (red + 8))
    contrast = mean(pallor, SPOT) - mean(pallor, SURROUND)
    usual = np.maximum(np.sqrt(mean(contrast**2, REGION)), LEAST_CONTRAST)
    weights: Grid = lit * (1 + COLOUR_WEIGHT * np.clip(contrast / usual, -2, 2))
    return weights


def _contours(values: Grid, level: float) -> list[NDArray[np.float64]]:
    from skimage.measure import find_contours

    found = find_contours(np.pad(values, 1), level)  # type: ignore[no-untyped-call]
    return [each for each in found if np.ptp(each, axis=0).prod() >= SMALLEST_SPOT]


def draw(picture: Image.Image, outlines: Sequence[Outline]) -> Image.Image:
    """Return a copy with the outlines on it, so thin that what they enclose can still be judged."""
    marked = picture.copy()
    pen, width = ImageDraw.Draw(marked), max(1, round(max(picture.size) / 600))
    for colour, thickness in ((EDGE, width + 2), (LINE, width)):
        for outline in outlines:
            pen.line(
                [(x * picture.width, y * picture.height) for x, y in outline], colour, thickness
            )
    return marked


def as_svg(outlines: Sequence[Outline]) -> str:
    """Return the outlines alone, to be stretched over the picture. They stay thin at any zoom."""
    path = "".join(
        "M" + " ".join(f"{10_000 * x:.0f},{10_000 * y:.0f}" for x, y in outline) + "Z"
        for outline in outlines
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 10000 10000" '
        f'preserveAspectRatio="none"><path d="{path}" fill="none" stroke="rgb{LINE}" '
        'vector-effect="non-scaling-stroke"/></svg>'
    )
