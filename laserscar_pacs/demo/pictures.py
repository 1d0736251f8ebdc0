"""The demo's pictures: one real healthy eye, and copies of it. No model is fitted to them."""

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

SCAR_SPACING = 0.052  # of the picture's width: about one and a half burns apart
SPARED_RADIUS = 0.25  # laser treatment keeps away from the macula
OPTIC_DISC = (0.16, 0.46)


def healthy_eye() -> Image.Image:
    """Return a normal left eye, by Mikael Häggström (CC0), as scikit-image ships it."""
    return Image.fromarray(skimage.data.retina())  # type: ignore[no-untyped-call]


def darkened(eye: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(eye).enhance(0.04)


def with_simulated_scars(eye: Image.Image) -> Image.Image:
    """Draw pale, partly pigmented spots in the pattern of a panretinal treatment."""
    random = np.random.default_rng(0)
    pale, pigment = Image.new("L", eye.size), Image.new("L", eye.size)
    steps = np.arange(0, 1, SCAR_SPACING)
    for point in np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2):
        centre = point + random.normal(0, 0.008, 2)
        if not SPARED_RADIUS < np.hypot(*(centre - 0.5)) < 0.47:
            continue
        if np.hypot(*(centre - OPTIC_DISC)) < 0.11:
            continue
        radius = random.uniform(0.011, 0.017) * eye.width
        ImageDraw.Draw(pale).circle(
            tuple(centre * eye.width), radius, int(random.integers(90, 190))
        )
        for _ in range(random.integers(0, 4)):
            clump = centre * eye.width + random.normal(0, radius / 3, 2)
            size = radius * random.uniform(0.2, 0.5)
            ImageDraw.Draw(pigment).circle(tuple(clump), size, int(random.integers(100, 220)))
    scarred = eye.copy()
    scarred.paste((235, 175, 125), mask=pale.filter(ImageFilter.GaussianBlur(4)))
    scarred.paste((80, 45, 35), mask=pigment.filter(ImageFilter.GaussianBlur(2.5)))
    return scarred
