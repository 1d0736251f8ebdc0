"""The quality gate: whether a decoded image is a colour fundus photograph that can be cleared.

Each limit lies near the edge of what real photographs from several cameras measure.
benchmarks/gate.py shows what a change of one costs.
"""

import numpy as np
from PIL import Image

from laserscar_pacs.imaging.field import Field, Pixels, search_copy
from laserscar_pacs.imaging.measures import Measures, measure
from laserscar_pacs.rules.triage import Defect, DefectKind

GATE_SIZE = 448  # fixed, so that the answer does not depend on a model's input size
SMALLEST_FIELD = 200  # pixels across
NOISE_STRUCTURE = 2.7  # what `Measures.structure` is in pure noise

BLANK = Defect(DefectKind.BLANK, "the image is blank")
OVEREXPOSED = Defect(DefectKind.BLANK, "the image is overexposed")
DOCUMENT = Defect(DefectKind.DOCUMENT, "the image is a screenshot or a document")
NO_FIELD = Defect(DefectKind.NOT_RETINA, "the image lacks the round field of a fundus photograph")
CLUTTERED = Defect(DefectKind.NOT_RETINA, "the image shows more than a single fundus photograph")
NOT_ROUND = Defect(DefectKind.NOT_RETINA, "the field is not round, as in a widefield or montage")
NOT_RETINA = Defect(DefectKind.NOT_RETINA, "the image does not look like a retina")
PARTIAL = Defect(DefectKind.DAMAGED, "part of the field is missing")
NOISY = Defect(DefectKind.DAMAGED, "the image is too noisy")
ONE_COLOUR = Defect(DefectKind.WRONG_COLOUR, "the image is not in full colour")
WRONG_COLOUR = Defect(DefectKind.WRONG_COLOUR, "the colours are not those of a retina")
DARK = Defect(DefectKind.DARK, "the image is too dark")
BLURRED = Defect(DefectKind.BLURRED, "the image is too blurred")
SMALL = Defect(DefectKind.BLURRED, "the image has too few pixels")


def find_defect(image: Image.Image, field: Field, crop: Pixels) -> Defect | None:
    """`crop` is at GATE_SIZE. Of several defects, one that clear scars do not outrank."""
    shape = _shape_defect(field)
    if shape and _is_document(image):
        return DOCUMENT
    measures = measure(crop)
    if measures is None:
        return NO_FIELD
    grave = (
        _light_defect(measures) or shape or _colour_defect(measures) or _texture_defect(measures)
    )
    if _is_dark(measures):
        # Darkness also hides the rim and the colours, and is what a photographer can put right.
        hidden = grave and grave is not CLUTTERED and measures.span < 100
        return Defect(grave.kind, DARK.reason) if grave and hidden else grave or DARK
    if (
        grave
        and grave in (NOT_RETINA, ONE_COLOUR)
        and measures.channel_gap > 2
        and _is_blurred(measures)
    ):
        return Defect(grave.kind, BLURRED.reason)  # a haze has neither vessels nor variety
    if grave:
        return grave
    if field.width(image) < SMALLEST_FIELD:
        return SMALL
    return BLURRED if _is_blurred(measures) else None


def _is_document(image: Image.Image) -> bool:
    """Sharp marks on a plain ground, and hardly anything of the colour of a retina or of skin."""
    small = search_copy(image).astype(np.int16)
    red, green, blue = small.transpose(2, 0, 1)
    ground = np.abs(small - np.median(small, axis=(0, 1))).max(axis=2) < 8
    paper = (small.min(axis=2) > 128) & (np.ptp(small, axis=2) < 24)
    marks = np.abs(np.diff(green, axis=0, prepend=green[:1])) > 24
    warm = red > blue + 24
    plain = ground.mean() > 0.5 or paper.mean() > 0.6
    return bool(plain and marks.mean() > 0.015 and warm.mean() < 0.1)


def _shape_defect(field: Field) -> Defect | None:
    aperture = field.aperture
    if aperture is None:
        return NO_FIELD
    if field.clutter > 0.08:
        return CLUTTERED
    across, down = aperture.radii
    # A tall oval is a landscape frame that was resized to a square.
    if aperture.spilled > 0.06 or aperture.stray > 0.19 or not 0.6 < across / down < 1.18:
        return NOT_ROUND
    if aperture.missing > 0.07 or aperture.covered < 0.68:
        return PARTIAL
    return None


def _light_defect(measures: Measures) -> Defect | None:
    if measures.span < 3:
        return BLANK
    if measures.glare > 0.3 or measures.green > 220:
        return OVEREXPOSED
    return None


def _colour_defect(measures: Measures) -> Defect | None:
    scale = min(1, measures.light / 80)  # colour differences shrink with the light
    # Compression gives a tinted image a little variety, but leaves its channels alike.
    least_variety = 1.8 if measures.red_likeness > 0.8 else 1.1
    if measures.channel_gap < 2 * scale or measures.variety < least_variety * scale:
        return ONE_COLOUR
    red, green, blue = measures.red + 8, measures.green + 8, measures.blue + 8
    if blue > 0.95 * red or blue > 1.05 * green or not 0.2 < green / red < 1.1:
        return WRONG_COLOUR
    # Scanners with a red and a green laser have no blue. Some cameras hardly do, but are redder.
    no_blue = measures.bluest < 1.5 or (measures.bluest < 8 and green > 0.6 * red)
    if no_blue or (blue < 0.1 * red and green > 0.75 * red):
        return WRONG_COLOUR
    return None


def _texture_defect(measures: Measures) -> Defect | None:
    if measures.noise > 3.2:
        return NOISY
    # Lids, lashes, an iris and everyday things have the same outlines in red as in green.
    edges, likeness = measures.red_edges, measures.red_likeness
    if edges > 0.2 or (edges > 0.095 and likeness > 0.89) or (edges > 0.04 and likeness > 0.955):
        return NOT_RETINA
    if measures.structure < 3 and measures.vessels > 0.006:  # texture, but no lines in it
        return NOT_RETINA
    return None


def _is_dark(measures: Measures) -> bool:
    return measures.light < 40 or measures.shade < 26


def _is_blurred(measures: Measures) -> bool:
    above_noise = 1 - NOISE_STRUCTURE / max(measures.structure, NOISE_STRUCTURE)
    if measures.vessels * above_noise * measures.fineness < 0.00065:
        return True
    # The aperture is always in focus. If it is soft, detail was lost after the picture was taken.
    soft_rim = measures.rim_step < 0.7
    if soft_rim and measures.noise < 0.4:
        return True
    return measures.vessels < 0.016 and measures.fineness < (0.72 if soft_rim else 0.36)
