"""Find rows or columns of a photograph that were lost, and filled with one value."""

import numpy as np
from numpy.typing import NDArray

from laserscar_pacs.imaging.aperture import Aperture
from laserscar_pacs.imaging.field import Field, Pixels
from laserscar_pacs.rules.triage import Defect, DefectKind

LOST_ROWS = Defect(DefectKind.DAMAGED, "part of the image is missing")
DISTORTED = Defect(DefectKind.DAMAGED, "the image is stretched or squeezed")

FLAT_WITHIN, STEP = 2, 10  # levels
MOST_LOST = 0.025  # of the field's diameter; a camera's own two cuts differ by less
MOST_LOST_OF_FRAME = 0.15  # where too little of the rim is left to show the field's centre
# A field's width over its height. A landscape frame that was resized to a square has down to 2/3.
NARROWEST, WIDEST = 0.62, 1.25

Lines = NDArray[np.int16]  # line, channel, position along the line


def find_damage(small: Pixels, field: Field) -> Defect | None:
    """Return a defect if part of the field is blanked out. `small` is the image's `search_copy`.

    A lid or a shadow has a soft edge. A camera that cuts its field cuts both ends alike.
    """
    if np.ptp(small[::8, ::8], axis=2).max() < STEP:  # a grey scan or a page has margins
        return None
    if any(_has_lost_lines(small, field, axis) for axis in (0, 1)):
        return LOST_ROWS
    aperture = field.aperture
    if aperture and aperture.rim > 0.4 and aperture.misfit < 0.03 and aperture.stray < 0.1:
        return None if NARROWEST < aperture.radii[0] / aperture.radii[1] < WIDEST else DISTORTED
    return None


def _has_lost_lines(small: Pixels, field: Field, axis: int) -> bool:
    """Return whether the field ends too soon at a blank row (axis 0) or column (axis 1)."""
    count, width = small.shape[axis], small.shape[1 - axis]
    outline = np.array(field.outline)[:, :: 2 * axis - 1] * (count, width)
    (first, left), (last, right) = outline.min(axis=0), outline.max(axis=0)
    across = slice(round(0.75 * left + 0.25 * right), round(0.25 * left + 0.75 * right))
    lines = np.ascontiguousarray(small.transpose(axis, 2, 1 - axis)[..., across], dtype=np.int16)
    if min(count, lines.shape[2]) < 8:
        return False
    aperture = field.aperture
    centre = aperture.centre[1 - axis] if aperture else 0
    return _ends_early(lines, first, centre, aperture) or _ends_early(
        lines[::-1], count - last, count - centre, aperture
    )


def _ends_early(lines: Lines, start: float, centre: float, aperture: Aperture | None) -> bool:
    """Return whether a cut lies nearer the field's `centre` than its `start` does."""
    count = len(lines)
    for cut in _find_cuts(lines):
        lost = min(2 * centre - start, count) - cut
        if aperture and lost > MOST_LOST * 2 * max(aperture.radii):
            return True
        if count - start - cut > MOST_LOST_OF_FRAME * count and not (
            aperture and aperture.rim > 0.5
        ):
            red, _, blue = np.median(lines[cut - 2], axis=1)
            if red > 1.2 * blue:
                return True
    return False


def _find_cuts(lines: Lines) -> list[int]:
    """Return the lines where a channel goes, in one step, from picture to one value."""
    flat = np.ptp(lines, axis=2) <= FLAT_WITHIN
    return [
        int(before) + 2
        for before, channel in np.argwhere(flat[2:] & ~flat[:-2])
        if (np.abs(lines[before + 2, channel] - lines[before, channel]) >= STEP).mean() > 0.7
    ]
