"""Find the pictures that follow the end of a stream, as in an MPO file, and drop thumbnails."""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from laserscar_pacs.imaging.decoding import jpeg, jpeg_2000
from laserscar_pacs.imaging.decoding.frame import Frame
from laserscar_pacs.imaging.decoding.limits import MAX_FRAMES, UnreadableError, decode_or_defect
from laserscar_pacs.rules.triage import Defect

# Long enough that a maker's own data after the picture hardly ever holds one by chance.
PICTURE_START = re.compile(rb"\xff(?:\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xf7\xfe]|\x4f\xff\x51\0)")
PNG_START = b"\x89PNG\r\n\x1a\n"
MINIATURE = 32  # pixels across, at which a thumbnail is compared with a picture
SAME_WITHIN = 11  # levels; two eyes from one camera differ by 16 or more


def split_pictures(data: bytes) -> list[bytes]:
    """Return each picture's stream, the first with whatever wraps it. Most data holds just one."""
    starts = [0]
    while len(starts) <= MAX_FRAMES and (following := _next_picture(data, starts[-1])):
        starts.append(following)
    return [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def stream_size(stream: bytes) -> tuple[int, int] | None:
    """Return the width and height that a stream claims, or None if it is not whole."""
    is_jpeg = stream.startswith(jpeg.START)
    layout = decode_or_defect(lambda: (jpeg if is_jpeg else jpeg_2000).read_layout(stream))
    return None if isinstance(layout, Defect) else (layout.width, layout.height)


def without_thumbnails(frames: Sequence[Frame]) -> list[Frame]:
    """Leave out each frame that is only a smaller copy of another."""
    miniatures = cache(_miniatures)

    def is_copy(small: Frame, large: Frame) -> bool:
        if math.prod(small.size) >= math.prod(large.size):
            return False
        one, other = miniatures(small), miniatures(large)
        if one is None or other is None:
            return False
        return bool(np.percentile(np.abs(one - other), 99, axis=1).min() <= SAME_WITHIN)

    return [frame for frame in frames if not any(is_copy(frame, other) for other in frames)]


def _next_picture(data: bytes, start: int) -> int | None:
    try:
        if data.startswith(jpeg.START, start):
            end = jpeg.find_end(data, start)
        elif data.startswith((jpeg_2000.CODESTREAM, jpeg_2000.JP2_FILE), start):
            end = jpeg_2000.find_end(data, start)
        else:
            return None
    except UnreadableError:  # decoding it will say so
        return None
    found = PICTURE_START.search(data, end)
    png = data.find(PNG_START, end, found.start() if found else None)
    return png if png > 0 else found.start() if found else None


def _miniatures(frame: Frame) -> NDArray[np.int16] | None:
    """Return a few hundred grey levels of the frame, and of its lit part without any bars."""
    shrink = next((n for n in (8, 4, 2) if min(frame.size) / n >= 200), 1)
    image = decode_or_defect(lambda: frame.decode(shrink))
    if isinstance(image, Defect):
        return None
    lit = np.asarray(image.getchannel("R")) > 24
    across, down = (np.flatnonzero(lit.mean(axis=axis) > 0.08).tolist() for axis in (0, 1))
    box = (across[0], down[0], across[-1] + 1, down[-1] + 1) if across and down else None
    grey, size = image.convert("L"), (MINIATURE, MINIATURE)
    both = np.array([grey.resize(size, Image.Resampling.BILINEAR, part) for part in (None, box)])
    offsets = np.linspace(-1, 1, MINIATURE)
    levels: NDArray[np.int16] = both[:, np.hypot(offsets, offsets[:, None]) < 0.88].astype(np.int16)
    return levels
