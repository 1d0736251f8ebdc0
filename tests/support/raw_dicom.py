"""DICOM files written byte by byte, so that they can hold what no library would write."""

import struct

from pydicom import uid
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

UNDEFINED = 0xFFFFFFFF
OPEN_ITEM = b"\xfe\xff\x00\xe0\xff\xff\xff\xff"
CLOSE_ITEM = b"\xfe\xff\x0d\xe0\0\0\0\0"
CLOSE_SEQUENCE = b"\xfe\xff\xdd\xe0\0\0\0\0"
TIDY = {
    "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
    "SOPInstanceUID": "2.25.300",
    "StudyDate": "20240229",
    "StudyTime": "101010",
    "AccessionNumber": "ACC7",
    "PatientName": "Example^Erin",
    "PatientID": "P-0042",
    "PatientBirthDate": "19600101",
    "PatientSex": "F",
    "StudyInstanceUID": "2.25.100",
    "SeriesInstanceUID": "2.25.200",
    "StudyID": "S1",
    "ImageLaterality": "L",
    "Rows": b"\2\0",
    "Columns": b"\2\0",
    "PixelData": bytes(range(12)),
}


def element(tag, value, vr=None, *, length=None, implicit=False):
    tag = Tag(tag)
    vr = vr or dictionary_VR(tag)[:2]
    value = value.encode("ascii") if isinstance(value, str) else value
    value += (b"\0" if vr == "UI" else b" ") * (len(value) % 2)
    length = len(value) if length is None else length
    if implicit:
        return struct.pack("<HHL", tag.group, tag.elem, length) + value
    layout = "<HH2s2xL" if vr in EXPLICIT_VR_LENGTH_32 else "<HH2sH"
    return struct.pack(layout, tag.group, tag.elem, vr.encode(), length) + value


def item(value):
    return struct.pack("<HHL", 0xFFFE, 0xE000, len(value)) + value


def encode(*extra, implicit=False, syntax=None, meta_instance="2.25.301", **changes):
    """A tidy file, but for `changes` (None leaves one out) and `extra` ready-made elements."""
    default = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    meta = (
        element("MediaStorageSOPClassUID", uid.VLPhotographicImageStorage)
        + element("MediaStorageSOPInstanceUID", meta_instance)
        + element("TransferSyntaxUID", syntax or default)
    )
    elements = [
        element(keyword, value, implicit=implicit)
        for keyword, value in (TIDY | changes).items()
        if value is not None
    ]
    elements = sorted([*elements, *extra], key=lambda data: struct.unpack_from("<HH", data))
    length = element("FileMetaInformationGroupLength", struct.pack("<L", len(meta)))
    return bytes(128) + b"DICM" + length + meta + b"".join(elements)


def write(folder, *extra, **changes):
    path = folder / "object.dcm"
    path.write_bytes(encode(*extra, **changes))
    return path
