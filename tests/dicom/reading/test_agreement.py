"""The header reader against pydicom."""

import zlib
from pathlib import Path

import pydicom.data
import pytest
from pydicom import dcmread, uid
from pydicom.tag import Tag

from laserscar_pacs.dicom.reading.header_reader import read_attributes, read_file_header
from laserscar_pacs.errors import RefusedObjectError
from tests.support import raw_dicom as raw
from tests.support.network import data_set_of
from tests.support.raw_dicom import element, write

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom")

BUNDLED = Path(pydicom.data.__file__).parent
NOT_DICOM = ("README*", "*.py", "*.pyc", "*.txt", "*.json", "*.gz", "*.icc", "*.dump")
FILES = [
    path
    for path in sorted(BUNDLED.rglob("*"))
    if path.is_file() and not any(map(path.match, NOT_DICOM))
]
LEFT_OUT = {
    "waveform_ecg.dcm": "WaveformSequence",  # bulk data
    "rtplan_truncated.dcm": "BeamSequence",  # half a value could name someone else
    "no_meta.dcm": 0x08200500,  # it starts with a stray byte, and pydicom finds only this
}


def public_values(dataset):
    """The character set shows in the text that it decodes."""
    return {
        each.tag: each.value
        for each in dataset
        if not (each.is_private or each.is_empty or each.keyword == "SpecificCharacterSet")
    }


def assert_agreement(path):
    theirs = dcmread(path, force=True, stop_before_pixels=True)
    expected = public_values(theirs.file_meta) | public_values(theirs)
    if sop_class := theirs.file_meta.get("MediaStorageSOPClassUID"):
        expected.setdefault(Tag("SOPClassUID"), sop_class)
    if path.name in LEFT_OUT:
        del expected[Tag(LEFT_OUT[path.name])]
    assert public_values(read_attributes(path)) == expected, path.name


def test_every_file_that_comes_with_pydicom():
    assert len(FILES) > 150
    for path in FILES:
        assert_agreement(path)


@pytest.mark.parametrize("tag", [0x00091001, "AnatomicRegionSequence"])
@pytest.mark.parametrize("vr", ["UN", "SQ"])
@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_a_sequence_whose_items_are_in_either_syntax(tmp_path, tag, vr, implicit, nested):
    def sequence(tag, content, implicit):
        items = raw.OPEN_ITEM + content + raw.CLOSE_ITEM + raw.item(content)
        items += raw.OPEN_ITEM + raw.CLOSE_ITEM + raw.CLOSE_SEQUENCE
        return element(tag, items, vr, length=raw.UNDEFINED, implicit=implicit)

    content = element("CodeValue", "7771000", implicit=implicit)
    if nested:
        content += sequence("AnatomicRegionModifierSequence", content, implicit)
    path = write(tmp_path, element(0x00090010, "ACME", "LO"), sequence(tag, content, False))
    assert_agreement(path)
    assert read_file_header(path).study.patient_id == "P-0042"


def test_a_list_of_thousands_of_images_is_read_whole(tmp_path):
    items = raw.item(element("ReferencedSOPInstanceUID", "2.25." + "1" * 40)) * 2000
    path = write(tmp_path, element("ContentSequence", items))
    assert len(read_attributes(path).ContentSequence) == 2000


@pytest.mark.parametrize("damaged", [False, True])
def test_a_deflated_file_is_inflated_only_so_far(tmp_path, damaged):
    bulk = element(0x00091001, bytes(5 * 1024**2), "OB")
    whole = raw.encode(bulk, syntax=uid.DeflatedExplicitVRLittleEndian)
    data_set, path = data_set_of(whole), tmp_path / "deflated.dcm"
    packed = b"\xff" * 99 if damaged else zlib.compress(data_set, wbits=-15)
    path.write_bytes(whole.removesuffix(data_set) + packed)
    assert ("StudyDate" in read_attributes(path)) != damaged
    with pytest.raises(RefusedObjectError):
        read_file_header(path)
