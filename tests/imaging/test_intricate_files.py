"""Small files that would cost a parser gigabytes."""

import struct
import tracemalloc
from io import BytesIO

import pytest

from laserscar_pacs.imaging.decoding.limits import MAX_ELEMENTS
from tests.support.photographs import as_compressed_dicom, as_dicom, encode, healthy_eye

EYE = healthy_eye(400)
MILLION = 10**6
ITEM, END = b"\xfe\xff\0\xe0" + bytes(4), b"\xfe\xff\xdd\xe0" + bytes(4)
REFUSED = "the file exceeds the limit of 20,000 elements"


def as_bytes(dataset):
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def before_the_pixels(elements):
    return as_bytes(as_dicom(EYE)).replace(b"\xe0\x7f\x10\0", elements + b"\xe0\x7f\x10\0", 1)


def sequence(items, *, delimited=True):
    head = struct.pack("<HH4sL", 0x5200, 0x9230, b"SQ", 0xFFFFFFFF if delimited else len(items))
    return head + items + (END if delimited else b"")


INTRICATE = {
    "items": lambda: before_the_pixels(sequence(ITEM * MILLION)),
    "items without their tag": lambda: before_the_pixels(sequence(bytes(8 * MILLION))),
    "items after the pixels": lambda: as_bytes(as_dicom(EYE)) + sequence(ITEM * MILLION),
    "elements": lambda: before_the_pixels(b"\x29\0\x10\x10LO\0\0" * MILLION),
    "fragments": lambda: (
        as_bytes(as_compressed_dicom(EYE, encode(EYE)))[:-8] + ITEM * MILLION + END
    ),
    "JPEG segments": lambda: b"\xff\xd8" + b"\xff\xfe\0\2" * MILLION + encode(EYE)[2:],
}


@pytest.mark.parametrize("name", INTRICATE)
def test_a_million_empty_parts_are_refused(read, name):
    assert [each.defect.reason for each in read(INTRICATE[name]())] == [REFUSED]


def test_a_sequence_that_states_its_length_is_stepped_over(read):
    content = before_the_pixels(sequence(ITEM * MILLION, delimited=False))
    tracemalloc.start()
    try:
        (photograph,) = read(content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert photograph.defect is None
    assert peak < 10 * len(content)


def test_a_file_within_the_limit_is_read(read):
    (photograph,) = read(before_the_pixels(sequence(ITEM * (MAX_ELEMENTS - 100))))
    assert photograph.defect is None
