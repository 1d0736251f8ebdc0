"""The quality gate: whether a decoded image is a colour fundus photograph that can be cleared."""

import numpy as np
from PIL import Image

from laserscar_pacs.imaging.field import Field, crop_field
from laserscar_pacs.triage import Defect, DefectKind

GATE_SIZE = 448


def find_defect(image: Image.Image, field: Field) -> Defect | None:
    crop = crop_field(image, field, 64)
    red, green, blue = np.median(crop[crop[..., 0] > 0], axis=0)
    if max(red, green, blue) < 25:
        return Defect(DefectKind.DARK, "the image is too dark")
    if red < 1.05 * blue:
        return Defect(DefectKind.WRONG_COLOUR, "the colours are not those of a retina")
    return None
