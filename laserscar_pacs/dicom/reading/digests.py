"""Fingerprints that tell a resend from a correction, and both from another image."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydicom.tag import Tag

from laserscar_pacs.dicom.reading.elements import PIXEL_TAGS, DamageError, Element, ElementWalker

LAYOUT_TEXT = frozenset(map(Tag, ("PhotometricInterpretation", "NumberOfFrames")))
LAYOUT_NUMBERS = frozenset(
    Tag(keyword)
    for keyword in (
        "SamplesPerPixel",
        "PlanarConfiguration",
        "Rows",
        "Columns",
        "BitsAllocated",
        "BitsStored",
        "HighBit",
        "PixelRepresentation",
    )
)
LAYOUT = LAYOUT_TEXT | LAYOUT_NUMBERS
# A router may add or drop these without changing the picture.
DEFAULTS = {int(Tag("NumberOfFrames")): b"1", int(Tag("PlanarConfiguration")): b"\0\0"}
PALETTE = range(0x00281101, 0x00281225)
PALETTE_UID = 0x00281199


@dataclass(frozen=True)
class Digests:
    """The SHA-256 digests of a data set and of its pixels, in hexadecimal."""

    dataset: str  # differs if any byte after the file meta does
    pixels: str  # of the pixel data and its layout; one constant for all objects with none


def digests(path: Path) -> Digests:
    with path.open("rb") as file:
        return digests_of_open(file)


def digests_of_open(file: BinaryIO) -> Digests:
    walker = ElementWalker(file)
    covered: list[Element] = []
    pixels = sha256(_pixel_parts(walker, covered))
    return Digests(sha256(_dataset_parts(walker, covered, pixels)), pixels)


def _dataset_parts(walker: ElementWalker, covered: list[Element], pixels: str) -> Iterator[bytes]:
    """Yield the parts that a data set's digest covers.

    The pixels' digest stands for the bytes that it covers, so that they are hashed once.
    """
    yield pixels.encode()
    position = walker.dataset_start
    for part in covered:
        yield from walker.chunks(position, part.start)
        position = part.end
    yield from walker.chunks(position, walker.size)


def _pixel_parts(walker: ElementWalker, covered: list[Element]) -> Iterator[bytes]:
    """Yield the parts that the pixels' digest covers, adding each run to `covered`."""
    layout: dict[int, str] = {}
    found = False
    try:
        for element in walker.dataset():
            if element.tag in LAYOUT and element.end - element.start <= 64:
                value = walker.value(element)
                value = value.strip(b"\0 ") if element.tag in LAYOUT_TEXT else value
                if value != DEFAULTS.get(element.tag):
                    layout[element.tag] = value.hex()
            elif element.tag in PALETTE and element.tag != PALETTE_UID:
                layout[element.tag] = sha256(walker.chunks(element.start, element.end))
            elif element.tag in PIXEL_TAGS:
                encoding = walker.transfer_syntax if element.delimited else walker.little_endian
                yield repr((element.tag, encoding, sorted(layout.items()))).encode()
                for part in walker.fragments(element) if element.delimited else [element]:
                    yield from walker.chunks(part.start, part.end)
                    covered.append(part)
                found = True
    except DamageError:
        # The pixels may lie in what could not be followed. Stray bytes after them do not count.
        if not found:
            yield repr(sorted(layout.items())).encode()
            yield from walker.chunks(walker.position, walker.size)


def sha256(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
