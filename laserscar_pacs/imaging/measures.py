"""Measurements of a field's light, colour and detail. The limits on them are in quality.py."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from laserscar_pacs.imaging.field import Pixels

Floats = NDArray[np.floating]

FLOOR = 16  # added before a logarithm, so that noise in the dark is not taken for contrast
TINY = 1e-4


@dataclass(frozen=True)
class Measures:
    """Levels are 0 to 255. Detail is in log levels, so that exposure hardly changes it."""

    red: float  # medians
    green: float
    blue: float
    light: float  # the median of each pixel's brightest channel
    shade: float  # its lower quartile
    span: float  # from its 1st to its 99th percentile
    bluest: float
    glare: float  # share of the field where even green is saturated
    channel_gap: float  # the mean difference between green and the channel most like it
    variety: float  # colour that brightness does not predict: none in a tinted grey image
    noise: float
    vessels: float  # contrast of the strongest thin dark lines in green
    fineness: float  # the same, over the contrast of coarser detail
    structure: float  # strongest over typical oriented detail: about 2.7 in pure noise
    red_edges: float  # a retina is nearly flat in red, since blood lets red light through
    red_likeness: float  # the correlation of fine detail in red and in green
    rim_step: float  # light just inside the rim over light further in


def measure(crop: Pixels) -> Measures | None:
    """Lengths here assume the gate's crop size. None when the field is a mere sliver."""
    half = Image.fromarray(crop).reduce(2)
    inside = ndimage.minimum_filter(crop[::2, ::2, 0], 17, mode="constant") > 0
    if inside.sum() < 2000:
        return None
    planes = np.ascontiguousarray(np.asarray(half).transpose(2, 0, 1), dtype=np.float32)
    sample = planes[:, inside][:, ::3]
    red, green, blue = np.median(sample, axis=1).tolist()
    darkest, shade, light, brightest = np.percentile(sample.max(axis=0), [1, 25, 50, 99]).tolist()
    patches = np.asarray(half.reduce(4), float)[inside[2::4, 2::4]]

    smooth = ndimage.gaussian_filter(np.log(planes[:2] + FLOOR), (0, 1, 1), truncate=3)
    detail = smooth - ndimage.uniform_filter(smooth, (0, 9, 9))
    coarse = np.percentile(np.abs(ndimage.uniform_filter(detail[1], 7))[inside], 95)
    oriented, dark_lines = (plane[inside] for plane in _lines(smooth[1]))
    vessels = np.percentile(dark_lines, 97)
    typical, strongest = np.percentile(oriented, [50, 99])
    in_red, in_green = detail[:, inside]
    return Measures(
        red=red,
        green=green,
        blue=blue,
        light=light,
        shade=shade,
        span=brightest - darkest,
        bluest=float(np.percentile(patches[:, 2], 99.5)),
        glare=float((sample[1] > 240).mean()),
        channel_gap=float(np.abs(np.diff(patches)).mean(axis=0).min()),
        variety=_variety(patches),
        noise=float(_grain(crop[..., 1].astype(np.int16))[inside].mean()),
        vessels=float(vessels),
        fineness=float(vessels / (coarse + TINY)),
        structure=float(strongest / (typical + TINY / 10)),
        red_edges=float(np.percentile(np.hypot(*np.gradient(smooth[0]))[inside], 97)),
        red_likeness=float(
            in_red @ in_green / (np.linalg.norm(in_red) * np.linalg.norm(in_green) + TINY)
        ),
        rim_step=_rim_step(crop[..., 0]),
    )


def _lines(plane: Floats) -> tuple[Floats, Floats]:
    """Curvature that keeps its direction for a few pixels, unlike noise; and its dark part."""
    down, across = np.gradient(plane)
    yy, xy = np.gradient(down)
    xx = np.gradient(across, axis=1)
    oriented = np.hypot(ndimage.uniform_filter(xx - yy, 3), ndimage.uniform_filter(2 * xy, 3))
    return oriented, np.minimum(oriented, xx + yy)


def _variety(patches: Floats) -> float:
    """What is left after fitting each channel to a broken line in brightness."""
    brightness = patches.sum(axis=1, keepdims=True)
    knots = np.percentile(brightness, [0, 3, 15, 40, 70, 90, 97, 99])
    terms = np.hstack([np.ones_like(brightness), np.maximum(brightness - knots, 0)])
    # The normal equations are too small to wake the BLAS threads, which would then spin.
    residual = patches - terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ patches)[0]
    return float(np.sqrt((residual**2).mean()))


def _grain(plane: NDArray[np.int16]) -> Floats:
    """The chequered part of each 2 x 2 block, which smooth shapes and straight edges lack."""
    grain: Floats = np.abs(
        plane[::2, ::2] - plane[1::2, ::2] - plane[::2, 1::2] + plane[1::2, 1::2]
    )
    return grain / 2


def _rim_step(plane: Pixels) -> float:
    """Above and below the middle, where neither the frame nor a level cut is the edge."""
    band = slice(round(0.2 * len(plane)), round(0.3 * len(plane)))
    rows = np.concatenate([plane[band], plane[::-1][band]])
    rows = np.concatenate([rows, rows[:, ::-1]])
    depths = np.minimum((rows > 0).argmax(axis=1)[:, None] + [5, 17], len(plane) - 1)
    near, far = np.take_along_axis(rows, depths, axis=1).T
    return float(np.percentile(near / np.maximum(far, 1), 75))
