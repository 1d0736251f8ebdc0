"""Random views of a crop: where it is cut, and how another camera might have shown it."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter
from torch.nn import functional

from laserscar_pacs.imaging.field import Pixels

Floats = NDArray[np.float32]
Point = tuple[float, float]  # x, y


@dataclass(frozen=True)
class Placement:
    """A turned, scaled and perhaps mirrored square on a crop."""

    matrix: NDArray[np.float64]  # 2 x 3, from a point of the view to the point of the crop
    size: int

    def cut(self, pixels: Pixels) -> Floats:
        """Return the view's light, from 0 to 1."""
        sides = np.array(pixels.shape[1::-1])
        across = self.matrix[:, :2] * self.size / sides[:, None]
        middle = 2 * self.matrix @ [self.size / 2, self.size / 2, 1] / sides - 1
        turn = torch.tensor(np.column_stack([across, middle])[None], dtype=torch.float32)
        grid = functional.affine_grid(turn, [1, 3, self.size, self.size], align_corners=False)
        planes = torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)[None]
        view = functional.grid_sample(planes, grid, "bicubic", align_corners=False)
        return view[0].div_(255).clamp_(0, 1).permute(1, 2, 0).numpy()

    def cut_mask(self, mask: Pixels) -> NDArray[np.bool_]:
        size, matrix = (self.size, self.size), self.matrix.ravel().tolist()
        return np.asarray(Image.fromarray(mask).transform(size, Image.Transform.AFFINE, matrix)) > 0


def place(rng: Generator, size: int, point: Point, shown_at: Point, zoom: float) -> Placement:
    """Return a view at any angle that shows the crop's `point` at `shown_at`."""
    angle = rng.uniform(0, 2 * math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    turn = np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1] / zoom
    return Placement(np.column_stack([turn, point - turn @ shown_at]), size)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def smooth_noise(rng: Generator, size: int, blobs: int) -> Floats:
    """Return noise of about unit variance, with about `blobs` ups and downs across."""
    coarse = Image.fromarray(rng.standard_normal((blobs, blobs), dtype=np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def keep_field(pixels: Pixels, inside: NDArray[np.bool_]) -> Pixels:
    """Restore what every crop promises: 0 outside the field, and at least 1 inside."""
    kept: Pixels = np.maximum(pixels, 1) * np.dstack([inside] * 3)
    return kept


def paper_view(rng: Generator, crop: Pixels) -> Pixels:
    """Return a view with random rotation, crop, flip, brightness, saturation and contrast.

    The crop is slight, because scars are often only at the edge.
    """
    size = len(crop)
    x, y = size * rng.uniform(0.47, 0.53, 2)
    placement = place(rng, size, (x, y), (size / 2, size / 2), rng.uniform(1, 1.1))
    image = Image.fromarray(as_pixels(placement.cut(crop)))
    for quality in (ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast):
        image = quality(image).enhance(rng.uniform(0.8, 1.2))
    return keep_field(np.asarray(image), placement.cut_mask(crop[..., 0]))


def as_pixels(light: NDArray[np.floating[Any]]) -> Pixels:
    """Round light that runs from 0 to 1 to 8 bits."""
    return np.asarray(np.clip(light, 0, 1) * 255 + 0.5, np.uint8)


def another_tint(rng: Generator, light: Floats) -> Floats:
    """Vary saturation, tone and colour balance. `light` runs from 0 to 1."""
    grey = light.mean(axis=2, keepdims=True)
    light = np.maximum(grey + (light - grey) * rng.uniform(0.65, 1.2), 1e-3)
    gamma = log_uniform(rng, 0.75, 1.35) * np.exp(rng.normal(0, 0.07, 3))
    gain = log_uniform(rng, 0.7, 1.25) * np.exp(rng.normal(0, 0.1, 3))
    toned: Floats = np.exp(np.log(light * 2) * gamma.astype(np.float32))
    return toned * (gain / 2).astype(np.float32)


def another_camera(rng: Generator, light: Floats) -> Pixels:
    """Vary colour, exposure, haze, focus, noise and compression. `light` runs from 0 to 1."""
    size, light = len(light), another_tint(rng, light)
    if rng.random() < 0.1:
        light = light * rng.uniform(0.4, 0.8)
    if rng.random() < 0.06:  # some cameras record almost no blue, and little green
        light = light * np.array([1, rng.uniform(0.55, 1), log_uniform(rng, 0.02, 0.5)], np.float32)
    if rng.random() < 0.25:
        haze = np.clip(rng.uniform(0.1, 0.65) + 0.1 * smooth_noise(rng, size, 3), 0, 0.75)
        veil = (light[size // 2, size // 2] + rng.uniform(0.2, 0.6)) / 2
        light = light + (veil - light) * haze[..., None]
    if rng.random() < 0.2:
        light = light + rng.uniform(0, 0.007) * rng.standard_normal(light.shape, dtype=np.float32)
    image = Image.fromarray(as_pixels(light))

    focus = rng.random()
    if focus < 0.25:
        image = image.filter(ImageFilter.GaussianBlur(log_uniform(rng, 0.4, 1.5)))
    elif focus < 0.5:  # full-size camera files are sharper, once shrunk, than small copies
        image = ImageEnhance.Sharpness(image).enhance(rng.uniform(1.3, 2.5))
    if rng.random() < 0.15:
        image = compressed(rng, image, round(log_uniform(rng, 20, 95)))
    return np.asarray(image)


def compressed(rng: Generator, image: Image.Image, quality: int) -> Image.Image:
    """Return a square picture as it would be from a JPEG file of up to twice its size."""
    size, file = round(image.width * log_uniform(rng, 0.9, 2)), io.BytesIO()
    image.resize((size, size), Image.Resampling.BILINEAR).save(file, "JPEG", quality=quality)
    return Image.open(file).resize(image.size, Image.Resampling.BICUBIC)
