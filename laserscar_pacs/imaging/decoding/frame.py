"""A frame that has been found in a file, and not yet decoded."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image


@dataclass(frozen=True)
class Frame:
    """`decode(n)` gives RGB, n (1, 2, 4 or 8) times smaller: JPEG is much faster that way."""

    size: tuple[int, int]
    decode: Callable[[int], Image.Image]
