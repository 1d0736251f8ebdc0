"""JPEG streams: what their markers say, and whether they are whole. Decoders do not tell."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from PIL import Image

from laserscar_pacs.imaging.decoding.colour import to_rgb
from laserscar_pacs.imaging.decoding.limits import CutShortError, UnreadableError

START, END = b"\xff\xd8", b"\xff\xd9"
PROGRESSIVE, LOSSLESS, JPEG_LS, SCAN = 0xC2, 0xC3, 0xF7, 0xDA
FRAME_MARKERS = {*range(0xC0, 0xD0), JPEG_LS} - {0xC4, 0xC8, 0xCC}
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # all but restarts and stuffed bytes
MAX_SCANS = 100  # encoders write about ten, and each costs a pass over the whole image


@dataclass(frozen=True)
class JpegLayout:
    process: int  # the frame marker
    precision: int
    width: int
    height: int
    components: int


def read_layout(stream: bytes) -> JpegLayout:
    """Raises CutShortError unless the end marker is there and every coefficient was sent."""
    frames, scans = [], []
    for marker, body in _segments(stream):
        if marker in FRAME_MARKERS:
            frames.append((marker, body))
        elif marker == SCAN:
            scans.append(body)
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
    return JpegLayout(process, precision, width, height, components)


def decode_jpeg(stream: bytes, shrink: int) -> Image.Image:
    """An 8-bit lossy stream as RGB, `shrink` (1, 2, 4 or 8) times smaller."""
    samples = _decode(stream, shrink)
    if _is_grey(samples, -1):
        # Where the data ends early libjpeg paints the rest mid-grey. If the image is merely grey
        # to its corners, then more bytes before the end marker change nothing.
        padded = stream[: stream.rindex(END)] + b"\x55" * 4096 + END
        if not _is_grey(samples, 0) or _decode(padded, shrink).tobytes() != samples.tobytes():
            raise CutShortError
    if samples.mode in ("RGB", "YCbCr"):
        return to_rgb(samples, labelled_ycbcr=samples.mode == "YCbCr")
    return samples.convert("RGB")


def _decode(stream: bytes, shrink: int) -> Image.Image:
    """The samples as stored: libjpeg guesses the colour space from markers that may be missing."""
    image = Image.open(BytesIO(stream), formats=["JPEG"])
    names = bytes(layer[0] for layer in getattr(image, "layer", []))
    transform = image.info.get("adobe_transform", int(names != b"RGB"))
    mode = "YCbCr" if "jfif" in image.info or transform else None
    image.draft(mode, (max(1, image.width // shrink), max(1, image.height // shrink)))
    image.load()
    return image


def _is_grey(samples: Image.Image, corner: int) -> bool:
    return all(abs(band.getpixel((corner, corner)) - 128) <= 1 for band in samples.split())  # type: ignore[operator]


def _segments(stream: bytes) -> Iterator[tuple[int, bytes]]:
    position = len(START)
    while found := MARKER.search(stream, position):
        if found[0] == END:
            return
        position = found.end() + int.from_bytes(stream[found.end() : found.end() + 2])
        yield found[0][1], stream[found.end() + 2 : position]
    raise CutShortError
