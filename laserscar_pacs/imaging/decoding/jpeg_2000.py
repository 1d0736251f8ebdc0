"""JPEG 2000 and HTJ2K streams: what their markers say, and whether they are whole.

OpenJPEG does not tell: it paints a missing tile black, and decodes overwritten data to a blur.
"""

import re
import struct
from collections.abc import Iterator

from laserscar_pacs.imaging.decoding.jpeg import END, Layout
from laserscar_pacs.imaging.decoding.limits import CutShortError, OverwrittenError, UnreadableError

CODESTREAM = b"\xff\x4f\xff\x51"
JP2_FILE = b"\0\0\0\x0cjP  "
CODING_STYLE, TILE_PART, TILE_DATA = 0xFF52, 0xFF90, 0xFF93
HAS_PRECINCTS, HAS_PACKET_NUMBERS = 1, 2
MAX_TILES = 4096  # OpenJPEG allocates kilobytes for each tile that a stream claims
LONGEST_CODED_ZEROS = 128  # bytes; coded data looks like noise, and has runs of a few
NOT_IN_CODED_DATA = re.compile(rb"\xff[\x90\x93-\xff]")


def bare(stream: bytes) -> bytes:
    """Return the codestream without any JP2 wrapping."""
    return stream[stream.index(CODESTREAM) :]


def read_layout(stream: bytes) -> Layout:
    """Return the size that a stream claims. Raise UnreadableError unless the stream is whole."""
    stream = bare(stream)
    right, bottom, left, top, tile_width, tile_height, _, _, components, depth = struct.unpack_from(
        ">8IHB", stream, 8
    )
    tiles = -(-right // tile_width) * -(-bottom // tile_height)
    if tiles > MAX_TILES:
        raise UnreadableError(f"the image exceeds the limit of {MAX_TILES} tiles")
    tile_size = min(tile_width, right), min(tile_height, bottom)
    seen, packets, numbered = set(), 0, False
    for marker, start, end in _segments(stream, 0):
        if marker == CODING_STYLE:
            packets = components * _count_packets(stream[start + 4 : end], tile_size)
            numbered = bool(stream[start + 4] & HAS_PACKET_NUMBERS)
        elif marker == TILE_PART:
            seen.add(stream[start + 4 : start + 6])
            _check_coded_data(_coded_data(stream[start:end]), packets, numbered)
    if len(seen) < tiles:
        raise CutShortError
    return Layout(0, (depth & 0x7F) + 1, right - left, bottom - top, components)


def find_end(data: bytes, start: int) -> int:
    """Return the position after the end marker of the stream that begins at `start`."""
    codestream = data.find(CODESTREAM, start)
    if codestream < 0:
        raise CutShortError
    return max((end for *_, end in _segments(data, codestream)), default=codestream) + len(END)


def _segments(data: bytes, start: int) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment of the main header, and of each tile part."""
    position = start + 2
    while not data.startswith(END, position):
        if position + 12 > len(data) or data[position] != 0xFF:
            raise CutShortError
        marker, length, _, part_length = struct.unpack_from(">HHHI", data, position)
        if marker != TILE_PART:
            end = position + 2 + length
        else:  # a length of 0 means up to the end marker
            end = position + (part_length or max(data.find(END, position + 12) - position, 1))
        yield marker, position, end
        position = end


def _count_packets(style: bytes, tile_size: tuple[int, int]) -> int:
    """Return at least the number of packets in one component of a tile."""
    flags, _, layers, _, levels = struct.unpack_from(">BBHBB", style)
    if not flags & HAS_PRECINCTS:
        return int(layers * (levels + 1))
    width, height = tile_size
    precincts = sum(
        ((width >> halvings + (size & 15)) + 1) * ((height >> halvings + (size >> 4)) + 1)
        for halvings, size in enumerate(reversed(style[10:]))
    )
    return int(layers * precincts)


def _coded_data(part: bytes) -> bytes:
    position = 0
    while position < len(part) and int.from_bytes(part[position : position + 2]) != TILE_DATA:
        if part[position] != 0xFF:
            raise OverwrittenError
        position += 2 + int.from_bytes(part[position + 2 : position + 4])
    return part[position + 2 :]


def _check_coded_data(data: bytes, packets: int, numbered: bool) -> None:
    zeros = LONGEST_CODED_ZEROS + packets  # an empty packet is one zero byte
    if zeros <= len(data) and bytes(zeros) in data:
        raise OverwrittenError
    if not numbered and NOT_IN_CODED_DATA.search(data):  # a packet's number may be any two bytes
        raise OverwrittenError
