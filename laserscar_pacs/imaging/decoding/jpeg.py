"""JPEG streams: what their markers say, and whether they are whole. Decoders do not tell."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from laserscar_pacs.imaging.decoding.colour import to_rgb
from laserscar_pacs.imaging.decoding.limits import (
    MAX_ELEMENTS,
    CutShortError,
    OverwrittenError,
    TooManyElementsError,
    UnreadableError,
)

START, END = b"\xff\xd8", b"\xff\xd9"
PROGRESSIVE, LOSSLESS, JPEG_LS, SCAN = 0xC2, 0xC3, 0xF7, 0xDA
SEQUENTIAL, HUFFMAN_TABLES, RESTART_INTERVAL = (0xC0, 0xC1), 0xC4, 0xDD
RESTART = re.compile(rb"\xff[\xd0-\xd7]")
FRAME_MARKERS = {*range(0xC0, 0xD0), JPEG_LS} - {0xC4, 0xC8, 0xCC}
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # all but restarts and stuffed bytes
MAX_SCANS = 100  # encoders write about ten, and each costs a pass over the whole image
LONGEST_CODED_ZEROS = 256  # bytes
# In an image's `info`: how coarsely each block's mean was rounded. A PNG's text may take any name.
BLOCK_STEP = (0xFF, 0xDB)


@dataclass(frozen=True)
class Layout:
    """What a compressed stream says of its own picture."""

    process: int  # the frame marker
    precision: int
    width: int
    height: int
    components: int


def read_layout(stream: bytes) -> Layout:
    """Return the size that a stream claims. Raise UnreadableError unless the stream is whole."""
    segments = list(_segments(stream))
    frames = [(marker, body) for marker, body, _ in segments if marker in FRAME_MARKERS]
    scans = [body for marker, body, _ in segments if marker == SCAN]
    if len(frames) != 1 or len(scans) > MAX_SCANS:
        raise UnreadableError("the JPEG data is malformed")
    process, body = frames[0]
    precision, height, width, components = struct.unpack_from(">BHHB", body)
    sent: dict[int, set[int]] = {component: set() for component in body[6::3]}
    for *selectors, first, last, approximation in scans:
        if process != PROGRESSIVE:
            first, last, approximation = 0, 63, 0
        if approximation & 0x0F == 0:  # the pass that sends the lowest bit
            for component in selectors[1::2]:
                sent[component].update(range(first, last + 1))
    if any(len(coefficients) < 64 for coefficients in sent.values()):
        raise CutShortError
    layout = Layout(process, precision, width, height, components)
    if process in SEQUENTIAL and len(scans) == 1:
        bodies = {marker: body for marker, body, _ in segments}
        coded = stream[next(end for marker, _, end in segments if marker == SCAN) : segments[-1][2]]
        _check_restarts(
            coded, int.from_bytes(bodies.get(RESTART_INTERVAL, b"")), layout, body[7::3]
        )
        tables = b"".join(body for marker, body, _ in segments if marker == HUFFMAN_TABLES)
        has_zeros = bytes(LONGEST_CODED_ZEROS) in coded.rstrip(b"\0" + END)
        if has_zeros and not _zeros_are_flat(tables):
            raise OverwrittenError
    return layout


def find_end(data: bytes, start: int) -> int:
    """Return the position after the end marker of the stream that begins at `start`."""
    return max(end for *_, end in _segments(data, start))


def decode_jpeg(stream: bytes, shrink: int) -> Image.Image:
    """Decode an 8-bit lossy stream to RGB, `shrink` (1, 2, 4 or 8) times smaller."""
    samples = _decode(stream, shrink)
    if np.abs(np.array(samples.getpixel((-1, -1))) - 128).max() <= 1:
        # Where the data ends early libjpeg paints the rest mid-grey. If the corner is merely grey,
        # then more bytes before the end marker change nothing.
        padded = stream[: find_end(stream, 0) - len(END)] + b"\x55" * 4096 + END
        if _decode(padded, shrink).tobytes() != samples.tobytes():
            raise CutShortError
    if samples.mode in ("RGB", "YCbCr"):
        image = to_rgb(samples, labelled_ycbcr=samples.mode == "YCbCr")
    else:
        image = samples.convert("RGB")
    image.info[BLOCK_STEP] = max(table[0] for table in samples.quantization.values())
    return image


def _decode(stream: bytes, shrink: int) -> JpegImageFile:
    """Return the samples as stored, since libjpeg may guess their colour space wrongly."""
    image = Image.open(BytesIO(stream), formats=["JPEG"])
    assert isinstance(image, JpegImageFile)
    names = bytes(layer[0] for layer in image.layer)
    transform = image.info.get("adobe_transform", int(names != b"RGB"))
    mode = "YCbCr" if "jfif" in image.info or transform else None
    image.draft(mode, (max(1, image.width // shrink), max(1, image.height // shrink)))
    image.decodermaxblock = len(stream)  # libjpeg is faster when it never waits for more
    image.load()
    return image


def _check_restarts(coded: bytes, interval: int, layout: Layout, sampling: bytes) -> None:
    """Raise CutShortError if restart markers are missing, and with them the blocks between."""
    if not interval:
        return
    factors = sampling if layout.components > 1 else b"\x11"
    across, down = max(each >> 4 for each in factors), max(each & 15 for each in factors)
    units = math.ceil(layout.width / (8 * across)) * math.ceil(layout.height / (8 * down))
    if len(RESTART.findall(coded)) < math.ceil(units / interval) - 1:
        raise CutShortError


def _zeros_are_flat(tables: bytes) -> bool:
    """Return whether zero bits code a plain area, as they do with tables fitted to a black one."""
    position, firsts = 0, []
    while position < len(tables):
        firsts.append(tables[position + 17 : position + 18])
        position += 17 + sum(tables[position + 1 : position + 17])
    return set(firsts) == {b"\0"}


def _segments(data: bytes, start: int = 0) -> Iterator[tuple[int, bytes, int]]:
    """Yield each segment's marker, body and end, up to and with the end marker."""
    position = start + len(START)
    for _ in range(MAX_ELEMENTS):
        if not (found := MARKER.search(data, position)):
            raise CutShortError
        if found[0] == END:
            yield END[1], b"", found.end()
            return
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield found[0][1], data[found.end() + 2 : position], position
    raise TooManyElementsError
