"""Find where each top-level element of a DICOM file lies, without reading any value.

pydicom's reader loads all that a sequence of undefined length holds, and loses what it has read
when it meets damage. The listener can afford neither.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import product
from string import ascii_uppercase
from typing import BinaryIO, NamedTuple

from pydicom.tag import ItemDelimiterTag, ItemTag, SequenceDelimiterTag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

MAX_ELEMENTS = 250_000  # at any depth; a photograph has a few hundred
UNDEFINED_LENGTH = 0xFFFFFFFF
TRANSFER_SYNTAX = 0x00020010
PIXEL_TAGS = frozenset({0x7FE00008, 0x7FE00009, 0x7FE00010})  # float, double, integer
ITEM = int(ItemTag)
DELIMITERS = frozenset({int(ItemDelimiterTag), int(SequenceDelimiterTag)})
# Any two capitals count as a VR, since a later edition of the standard may add one.
VRS = {(a + b).encode(): a + b for a, b in product(ascii_uppercase, repeat=2)}


class DamageError(Exception):
    """The file's structure cannot be followed any further."""


class Element(NamedTuple):
    """Where one data element lies in a file."""

    tag: int
    vr: str | None  # None where it is implicit
    start: int  # of the value
    end: int  # of the value, before any delimiter
    delimited: bool = False


class ElementWalker:
    """Finds the elements of a file: its meta at once, and its data set on request."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._budget = MAX_ELEMENTS
        self.size = file.seek(0, os.SEEK_END)
        self.little_endian = True
        self.transfer_syntax = ""
        self.meta: list[Element] = []
        self.dataset_start = 132 if self._read(128, 4) == b"DICM" else 0
        with suppress(DamageError):
            self._read_meta()
        # With no syntax named, a first group of 0008 shows the byte order.
        unnamed_big = not self.transfer_syntax and self._read(self.dataset_start, 2) == b"\0\x08"
        self.little_endian = not (unnamed_big or self.transfer_syntax == ExplicitVRBigEndian)
        self.position = self.dataset_start  # all before it has been understood

    def inflated(self, limit: int) -> "ElementWalker":
        """Return a walker over the first `limit` bytes of a deflated data set, or else this one."""
        if self.transfer_syntax != DeflatedExplicitVRLittleEndian or self.dataset_start > limit:
            return self
        meta, packed = self._read(0, self.dataset_start), self._read(self.dataset_start, limit)
        try:
            return ElementWalker(BytesIO(meta + zlib.decompressobj(-15).decompress(packed, limit)))
        except zlib.error:
            return self

    def dataset(self) -> Iterator[Element]:
        """Yield each top-level element. Raises DamageError after the last whole one."""
        implicit = self._starts_implicit(self.dataset_start)
        while self.position < self.size:
            element = self._element_at(self.position, implicit)
            yield element
            self.position = element.end + 8 * element.delimited

    def fragments(self, pixels: Element) -> Iterator[Element]:
        """Yield the items of compressed pixel data, after the table of frame offsets."""
        position = pixels.start
        while position < pixels.end:
            item = self._element_at(position, implicit=True)
            if item.tag != ITEM or item.delimited:
                raise DamageError
            if position > pixels.start:
                yield item
            position = item.end

    def value(self, element: Element) -> bytes:
        return self._read(element.start, element.end - element.start)

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        step = 1 << 20
        for position in range(start, end, step):
            yield self._read(position, min(step, end - position))

    def _read_meta(self) -> None:
        while self._read(self.dataset_start, 2) == b"\2\0":
            element = self._element_at(self.dataset_start, implicit=False)
            if element.tag == TRANSFER_SYNTAX and element.end - element.start <= 64:
                self.transfer_syntax = self.value(element).strip(b"\0 ").decode("latin-1")
            self.meta.append(element)
            self.dataset_start = element.end + 8 * element.delimited

    def _element_at(self, position: int, implicit: bool) -> Element:
        tag, vr, start, length = self._head_at(position, implicit)
        if tag in DELIMITERS:
            raise DamageError
        if length == UNDEFINED_LENGTH:
            return Element(tag, vr, start, self._find_delimiter(start, implicit), delimited=True)
        if start + length > self.size:
            raise DamageError
        return Element(tag, vr, start, start + length)

    def _find_delimiter(self, position: int, starts_implicit: bool) -> int:
        """Return where a value of undefined length ends. It may nest too deep for recursion."""
        implicit = [starts_implicit]  # for each open sequence and item
        while implicit:
            tag, _, position, length = self._head_at(position, implicit[-1])
            if tag in DELIMITERS:
                implicit.pop()
            elif length == UNDEFINED_LENGTH:
                # The items of a UN sequence should be implicit, but many writers leave them be.
                implicit.append(implicit[-1] or (tag == ITEM and self._starts_implicit(position)))
            else:
                position += length
        return position - 8

    def _starts_implicit(self, position: int) -> bool:
        """Return whether a data set is in implicit VR.

        Senders mislabel their syntax, so the first element decides, as it does in pydicom.
        """
        return self._read(position + 4, 2) not in VRS

    def _head_at(self, position: int, implicit: bool) -> tuple[int, str | None, int, int]:
        """Return the tag, the VR, and the value's start and length."""
        self._budget -= 1
        head = self._read(position, 12)
        if self._budget < 0 or len(head) < 8:
            raise DamageError
        order = "<" if self.little_endian else ">"
        group, number, letters, short_length = struct.unpack_from(order + "HH2sH", head)
        tag, vr = group << 16 | number, VRS.get(letters)
        if implicit or group == ITEM >> 16 or not vr:
            return tag, None, position + 8, struct.unpack_from(order + "L", head, 4)[0]
        if vr not in EXPLICIT_VR_LENGTH_32:
            return tag, vr, position + 8, short_length
        if len(head) < 12:
            raise DamageError
        return tag, vr, position + 12, struct.unpack_from(order + "L", head, 8)[0]

    def _read(self, position: int, size: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size)
