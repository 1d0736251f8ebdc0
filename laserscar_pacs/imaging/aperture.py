"""Fit a camera's round aperture to a lit region, and measure how the two differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Points = NDArray[np.float64]

RIM_TOLERANCE = 0.02  # of the radius
DIRECTIONS = 72


@dataclass(frozen=True)
class Aperture:
    """An upright ellipse, since exports that resize to a square squeeze the circle.

    Cameras may cut the same amount off its top and bottom. Shares are of its whole area.
    """

    centre: tuple[float, float]  # in pixels of the mask, as are the radii
    radii: tuple[float, float]
    rim: float  # share of its rim along which the region ends
    stray: float  # share of the region's edge that is neither on its rim nor a level cut
    covered: float  # share that is lit
    missing: float  # share that is unlit, though in the frame and not cut off by the camera
    spilled: float  # lit area outside it

    @property
    def misfit(self) -> float:
        return self.missing + self.spilled

    def mask(self, shape: tuple[int, ...], scale: float = 1) -> Mask:
        return _distance(shape, self.centre, self.radii) <= scale


def fit_aperture(lit: Mask) -> Aperture | None:
    """Fit an ellipse to the field's rim. None unless a quarter of the rim is there."""
    points = _edge_points(lit)
    if len(points) < 24:
        return None
    # Consensus, not least squares: notches, labels and shadows are not on the rim.
    picks = np.random.default_rng(0).integers(len(points), size=(200, 4))
    centres, radii = _ellipses_through(points[picks])
    extent = max(lit.any(axis=0).sum(), lit.any(axis=1).sum())
    plausible = ((radii > 0.25 * extent) & (radii < 0.75 * extent)).all(axis=1)
    if not plausible.any():
        return None
    centres, radii = centres[plausible], radii[plausible]
    offsets = (points[::2] - centres[:, None]) / radii[:, None]
    on_rim = np.abs(np.hypot(offsets[..., 0], offsets[..., 1]) - 1) < RIM_TOLERANCE
    best = on_rim.sum(axis=1).argmax()
    angles = np.arctan2(*offsets[best, on_rim[best]].T) / (2 * np.pi) % 1
    rim = len(np.unique((angles * DIRECTIONS).astype(int))) / DIRECTIONS
    if rim < 0.25:
        return None
    (x, y), (across, down) = centres[best].tolist(), radii[best].tolist()

    level = points[::2, 1]
    on_cut = (level < level.min() + 3) | (level > level.max() - 3)
    distance = _distance(lit.shape, (x, y), (across, down))
    area = np.pi * across * down
    rise = np.abs(np.arange(len(lit)) + 0.5 - y)
    expected = (distance < 1 - RIM_TOLERANCE) & (rise <= rise[lit.any(axis=1)].max())[:, None]
    return Aperture(
        (x, y),
        (across, down),
        rim,
        stray=float((~on_rim[best] & ~on_cut).mean()),
        covered=float((lit & (distance <= 1)).sum() / area),
        missing=float((expected & ~lit).sum() / area),
        spilled=float((lit & (distance > 1 + RIM_TOLERANCE)).sum() / area),
    )


def _edge_points(lit: Mask) -> Points:
    """Return the ends of each row and column, unless the frame is what ends them."""
    points = []
    for lines, order in ((lit, 1), (lit.T, -1)):
        index = np.flatnonzero(lines.any(axis=1))
        length = lines.shape[1]
        for ends in (lines[index].argmax(axis=1), length - lines[index, ::-1].argmax(axis=1)):
            inner = (ends > 0) & (ends < length)
            points.append(np.column_stack([ends, index + 0.5])[inner, ::order])
    return np.concatenate(points)


def _ellipses_through(quadruples: Points) -> tuple[Points, Points]:
    """Solve x^2 + a y^2 + b x + c y + d = 0. The radii are NaN where that is no ellipse."""
    x, y = quadruples[..., 0], quadruples[..., 1]
    terms = np.stack([y * y, x, y, np.ones_like(x)], axis=-1)
    solvable = np.abs(np.linalg.det(terms)) > 1
    a, b, c, d = np.linalg.solve(terms[solvable], -(x * x)[solvable, :, None])[..., 0].T
    with np.errstate(all="ignore"):
        across = np.sqrt(b * b / 4 + c * c / (4 * a) - d)
        return np.column_stack([-b / 2, -c / (2 * a)]), np.column_stack(
            [across, across / np.sqrt(a)]
        )


def _distance(
    shape: tuple[int, ...], centre: tuple[float, float], radii: tuple[float, float]
) -> Points:
    """Return each pixel's distance from the centre, in radii."""
    x = (np.arange(shape[1]) + 0.5 - centre[0]) / radii[0]
    y = (np.arange(shape[0]) + 0.5 - centre[1]) / radii[1]
    distance: Points = np.sqrt(x * x + (y * y)[:, None])
    return distance
