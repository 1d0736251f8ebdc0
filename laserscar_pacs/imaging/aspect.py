"""Resample a picture whose pixels are not square."""

import math

from PIL import Image

from laserscar_pacs.imaging.field import find_field

SQUARE_WITHIN = 1.02
MOST_UNEQUAL = 16  # beyond it, the statement is a mistake


def with_square_pixels(image: Image.Image, pixel_aspect: float | None) -> Image.Image:
    """Return the picture in its true proportions.

    `pixel_aspect` is a pixel's height over its width; without it, the file's densities are used.
    The finer direction is shrunk, so that the result claims no detail that was never there.
    """
    aspect = pixel_aspect or _from_density(image)
    if not SQUARE_WITHIN < max(aspect, 1 / aspect) <= MOST_UNEQUAL or _is_round(image, aspect):
        return image
    width, height = image.width / max(aspect, 1), image.height * min(aspect, 1)
    return image.resize((math.ceil(width), math.ceil(height)), Image.Resampling.LANCZOS)


def _from_density(image: Image.Image) -> float:
    across, down = map(float, image.info.get("jfif_density") or image.info.get("dpi") or (1, 1))
    return across / down if 0 < across < math.inf and 0 < down < math.inf else 1


def _is_round(image: Image.Image, aspect: float) -> bool:
    """Return whether the field is rounder as stored: some writers state the frame's shape, 4:3."""
    aperture = find_field(image).aperture
    if not aperture:
        return False
    oval = aperture.radii[0] / aperture.radii[1]
    return abs(math.log(oval)) < abs(math.log(oval / aspect))
