import pytest
from pydicom import uid

from laserscar_pacs.dicom.reading.digests import digests
from tests.support import raw_dicom as raw
from tests.support.raw_dicom import element, item, write


@pytest.fixture
def of(tmp_path):
    return lambda *extra, **changes: digests(write(tmp_path, *extra, **changes))


def compressed(*items):
    value = b"".join(map(item, items)) + raw.CLOSE_SEQUENCE
    return element("PixelData", value, length=raw.UNDEFINED)


def test_the_data_set_digest_leaves_out_the_file_meta(of):
    assert of().dataset == of(meta_instance="2.25.123456").dataset


@pytest.mark.parametrize("pixels", [element("PixelData", b"abcd"), compressed(b"", b"ab", b"cd")])
def test_the_data_set_digest_covers_every_other_byte(tmp_path, pixels):
    file = write(tmp_path, pixels, element("DataSetTrailingPadding", b"xy"), PixelData=None)
    whole, seen = file.read_bytes(), [digests(file).dataset]
    for position in range(whole.index(b"\x08\0\x16\0UI"), len(whole)):
        changed = bytearray(whole)
        changed[position] ^= 1
        file.write_bytes(changed)
        seen.append(digests(file).dataset)
    assert len(set(seen)) == len(seen) > 100


@pytest.mark.parametrize(
    "changes",
    [
        {"PatientID": "CORRECTED", "PatientName": None},
        {"ImageLaterality": "R"},
        {"implicit": True},
        {"NumberOfFrames": "1", "PlanarConfiguration": b"\0\0"},
        {"IconImageSequence": item(element("Rows", b"\7\0") + element("PixelData", b"icon"))},
        {"DataSetTrailingPadding": bytes(10)},
    ],
)
def test_the_same_picture_has_the_same_pixel_digest(of, changes):
    assert of(**changes).pixels == of().pixels
    assert of(**changes).dataset != of().dataset


def test_other_pixels_or_another_layout_are_another_picture(of):
    variants = [
        {},
        {"PixelData": bytes(12)},
        {"PixelData": b""},
        {"PixelData": None},
        {"Rows": b"\1\0", "Columns": b"\4\0"},
        {"Rows": b"\4\0", "Columns": b"\1\0"},
        {"Rows": b"\x20\0"},  # not padding
        {"Rows": b"\0\x20"},
        {"Rows": b"\0\0"},
        {"PlanarConfiguration": b"\1\0"},
        {"PhotometricInterpretation": "YBR_FULL"},
        {"NumberOfFrames": "2"},
        {"RedPaletteColorLookupTableData": b"\1\2"},
        {"RedPaletteColorLookupTableData": b"\2\1"},
    ]
    assert len({of(**changes).pixels for changes in variants}) == len(variants)


def test_fragmentation_does_not_count(of):
    def pixels(*items):
        return of(compressed(*items), PixelData=None, syntax=uid.JPEGBaseline8Bit).pixels

    assert pixels(b"", b"abcdef") == pixels(bytes(4), b"ab", b"cdef") != pixels(b"", b"abcdeg")


def test_objects_with_no_pixels_share_one_digest(of):
    assert of(PixelData=None).pixels == of(PixelData=None, Rows=None, PatientID="B").pixels


@pytest.mark.parametrize(
    "damaged",
    [
        lambda data: element("PixelData", data, length=1000),
        lambda data: element("PixelData", item(b"") + item(data), length=raw.UNDEFINED),
        lambda data: compressed(b"", data).replace(b"\xfe\xff\x00\xe0", b"\x09\0\x01\x10"),
        lambda data: element("ICCProfile", b"", length=1000) + element("PixelData", data),
    ],
    ids=["cut short", "never closed", "no items", "hidden by earlier damage"],
)
def test_damaged_pictures_are_still_told_apart(of, damaged):
    def pixels(data, **changes):
        return of(damaged(data), PixelData=None, **changes).pixels

    assert pixels(b"ab") == pixels(b"ab", PatientID="CORRECTED") != pixels(b"cd")
