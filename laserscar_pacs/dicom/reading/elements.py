"""Where each top-level element of a DICOM file lies, found without reading any value.

pydicom's reader loads all that a sequence of undefined length holds, and loses what it has read
when it meets damage. The listener can afford neither.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from pydicom.tag import ItemDelimiterTag, ItemTag, SequenceDelimiterTag
from pydicom.uid import ExplicitVRBigEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

MAX_ELEMENTS = 250_000  # at any depth; a photograph has a few hundred
UNDEFINED_LENGTH = 0xFFFFFFFF
TRANSFER_SYNTAX = 0x00020010
PIXEL_TAGS = frozenset({0x7FE00008, 0x7FE00009, 0x7FE00010})  # float, double, integer
ITEM = int(ItemTag)
DELIMITERS = frozenset({int(ItemDelimiterTag), int(SequenceDelimiterTag)})


class DamageError(Exception):
    """The file's structure cannot be followed any further."""


@dataclass(frozen=True, slots=True)
class Element:
    tag: int
    vr: str | None  # None where it is implicit
    start: int  # of the value
    end: int  # of the value, before any delimiter
    delimited: bool = False


class ElementWalker:
    """Reads the file meta at once, and the data set on request."""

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
        self.little_endian = self.transfer_syntax != ExplicitVRBigEndian
        self.position = self.dataset_start  # all before it has been understood

    def dataset(self) -> Iterator[Element]:
        """Raises DamageError after the last whole element."""
        # Senders mislabel their syntax, so the first element decides, as it does in pydicom.
        implicit = not _is_vr(self._read(self.dataset_start + 4, 2))
        while self.position < self.size:
            element = self._element_at(self.position, implicit)
            yield element
            self.position = element.end + 8 * element.delimited

    def fragments(self, pixels: Element) -> Iterator[Element]:
        """The items of compressed pixel data, after the table of frame offsets."""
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
            return Element(tag, vr, start, self._find_delimiter(start, vr), delimited=True)
        if start + length > self.size:
            raise DamageError
        return Element(tag, vr, start, start + length)

    def _find_delimiter(self, position: int, vr: str | None) -> int:
        """A loop, not recursion: the sender chooses how deep sequences nest."""
        implicit = [vr in (None, "UN")]  # for each open sequence and item
        while implicit:
            tag, vr, position, length = self._head_at(position, implicit[-1])
            if tag in DELIMITERS:
                implicit.pop()
            elif length == UNDEFINED_LENGTH:
                implicit.append(implicit[-1] if tag == ITEM else vr in (None, "UN"))
            else:
                position += length
        return position - 8

    def _head_at(self, position: int, implicit: bool) -> tuple[int, str | None, int, int]:
        """The tag, the VR, and the value's start and length."""
        self._budget -= 1
        head = self._read(position, 12)
        if self._budget < 0 or len(head) < 8:
            raise DamageError
        order = "<" if self.little_endian else ">"
        group, number, length = struct.unpack_from(f"{order}HHL", head)
        tag = group << 16 | number
        if implicit or group == ITEM >> 16 or not _is_vr(head[4:6]):
            return tag, None, position + 8, length
        vr = head[4:6].decode()
        if vr not in EXPLICIT_VR_LENGTH_32:
            return tag, vr, position + 8, struct.unpack_from(f"{order}H", head, 6)[0]
        if len(head) < 12:
            raise DamageError
        return tag, vr, position + 12, struct.unpack_from(f"{order}L", head, 8)[0]

    def _read(self, position: int, size: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size)


def _is_vr(letters: bytes) -> bool:
    return letters.isalpha() and letters.isupper()
