"""Parse a DICOM file, in bounded time and memory."""

from io import BytesIO

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset

from laserscar_pacs.imaging.decoding.limits import (
    MAX_ELEMENTS,
    TooManyElementsError,
    UnreadableError,
)

PREAMBLE = 128
READS_AN_ELEMENT = 4  # at most
UNSUPPORTED = "the image is in an encoding that cannot be decoded"


class _Metered(BytesIO):
    """Counts pydicom's reads: it spends two kilobytes on each eight-byte item that it meets."""

    reads_left = READS_AN_ELEMENT * MAX_ELEMENTS

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise TooManyElementsError
        return super().read(size)


def is_dicom(content: bytes) -> bool:
    """Return whether content has DICOM's preamble, or is a bare data set from an older archive."""
    return content.startswith(b"DICM", PREAMBLE) or content[:2] in (b"\x02\0", b"\x08\0")


def parse(content: bytes, *, stop_before_pixels: bool = False) -> Dataset:
    """Return a file's data set. Raise UnreadableError if it is deflated or too intricate."""
    file = _Metered(content)
    try:
        file.seek(PREAMBLE + 4 if content.startswith(b"DICM", PREAMBLE) else 0)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            raise UnreadableError(UNSUPPORTED)  # pydicom would inflate it without bound
        file.seek(0)
        return dcmread(file, force=True, stop_before_pixels=stop_before_pixels)
    finally:
        if file.reads_left < 0:  # pydicom may have put an error of its own in the place of ours
            raise TooManyElementsError
