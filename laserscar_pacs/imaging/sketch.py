"""Know a photograph again after it was resized, compressed, brightened or mirrored."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn

from laserscar_pacs.imaging.field import Pixels

BAND = slice(3, 19)  # 16 x 16 frequencies: finer than the lighting, and coarser than JPEG's blocks
SKETCH_LENGTH = 64  # hexadecimal digits
MOST_BITS_APART = (
    45  # of 256. Among 3,000 public photographs, different eyes were at least 48 apart
)
MARGIN = 0.17  # leaves out the rim, which all of a camera's photographs share

# Mirroring a picture turns the sign of each odd frequency.
_ODD = np.broadcast_to(np.arange(BAND.start, BAND.stop) % 2 == 1, (16, 16))
_MIRRORINGS = np.packbits([_ODD ^ _ODD, _ODD, _ODD.T, _ODD ^ _ODD.T]).view(np.uint64).reshape(4, 4)


def sketch(crop: Pixels) -> str:
    """Return 256 bits of the vessels' coarse pattern in a field's crop, as hexadecimal digits."""
    margin = round(MARGIN * len(crop))
    green = Image.fromarray(crop[margin:-margin, margin:-margin, 1].astype(np.float32))
    small = np.log(np.asarray(green.resize((64, 64), Image.Resampling.BOX)) + 8)
    return np.packbits(dctn(small)[BAND, BAND] > 1e-2).tobytes().hex()


class KnownImages:
    """A set of images, given by their fingerprints and sketches."""

    def __init__(self, marks: Iterable[str]) -> None:
        self._marks = set(marks)
        self._sketches = _as_bits(self._marks)

    @property
    def has_sketches(self) -> bool:
        return len(self._sketches) > 0

    def include(self, marks: Iterable[str]) -> bool:
        """Return whether any of these fingerprints or sketches is of a known image, or a copy."""
        marks = set(marks)
        if not self._marks.isdisjoint(marks):
            return True
        for bits in _as_bits(marks):
            apart = np.bitwise_count(self._sketches[:, None] ^ (bits ^ _MIRRORINGS)).sum(axis=2)
            if (apart <= MOST_BITS_APART).any():
                return True
        return False


def _as_bits(marks: Iterable[str]) -> NDArray[np.uint64]:
    sketches = "".join(mark for mark in marks if len(mark) == SKETCH_LENGTH)
    return np.frombuffer(bytes.fromhex(sketches), np.uint64).reshape(-1, 4)
