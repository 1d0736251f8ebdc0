"""From a network's map to lines around the suspected scars."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

Outline = Sequence[tuple[float, float]]  # closed, in fractions of the image's sides

SMOOTHING = 6
STRONGEST = 0.75  # of the highest cell, so that a faint map has its outline too
LINE, EDGE = (0, 255, 255), (0, 0, 0)  # cyan occurs in no retina, and the edge suits grey screens


def trace(scar_map: bytes, field_box: Sequence[float]) -> list[Outline]:
    from skimage.measure import find_contours

    cells = np.load(io.BytesIO(scar_map), allow_pickle=False).astype(np.float32)
    size = SMOOTHING * cells.shape[1], SMOOTHING * cells.shape[0]
    smooth = np.asarray(Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC))
    level = STRONGEST * float(cells.max())
    left, top, right, bottom = field_box
    return [
        [
            (
                left + (right - left) * (column - 0.5) / size[0],
                top + (bottom - top) * (row - 0.5) / size[1],
            )
            for row, column in contour.tolist()
        ]
        for contour in find_contours(np.pad(smooth, 1), level)  # type: ignore[no-untyped-call]
    ]


def draw(picture: Image.Image, outlines: Sequence[Outline]) -> Image.Image:
    """Only thin lines, so that what they enclose can still be judged."""
    marked = picture.copy()
    pen, width = ImageDraw.Draw(marked), max(1, round(max(picture.size) / 600))
    for colour, thickness in ((EDGE, width + 2), (LINE, width)):
        for outline in outlines:
            pen.line(
                [(x * picture.width, y * picture.height) for x, y in outline], colour, thickness
            )
    return marked
