"""What kind of file an entry is. It is harmless only on evidence, and content outranks name."""

import re
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from laserscar_pacs.imaging.decoding import jpeg, jpeg_2000
from laserscar_pacs.imaging.decoding.appended import PNG_START
from laserscar_pacs.imaging.decoding.dataset import is_dicom
from laserscar_pacs.imaging.decoding.limits import decode_or_defect
from laserscar_pacs.imaging.decoding.picture_file import UNKNOWN_FORMAT, open_picture
from laserscar_pacs.rules.triage import Defect
from laserscar_pacs.support.path_patterns import PICTURE_SUFFIXES

DICOM_SUFFIXES = (".dcm", ".dicom")
UNFINISHED_SUFFIXES = (".part", ".partial", ".filepart", ".tmp", ".crdownload", ".download")
SYSTEM_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini", ".ds_store", "dicomdir", "lockfile")
SYSTEM_PREFIXES = ("._", "~$")  # macOS's companion of each file, and Office's lock
SIDECAR_SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        "txt xml xmp json csv tsv ini cfg inf log md5 sha256 htm html lock",
        "pdf rtf doc docx xls xlsx odt ods db sqlite mdb lnk url ico",
    )
    for suffix in suffixes.split()
)
# How pictures begin that Pillow may fail to open: damaged ones, HEIF, Canon's raw and JPEG XL.
PICTURE_STARTS = (jpeg.START + b"\xff", PNG_START, b"II*\0", b"MM\0*", jpeg_2000.CODESTREAM)
BOXED_PICTURE = re.compile(rb"\0\0\0.(?:ftyp(?:he[iv].|m[is]f1|avi[fs]|crx )|JXL |jP  )", re.DOTALL)
TEXT = re.compile(rb"\xff\xfe|\xfe\xff|[^\0-\x08\x0e-\x19\x1c-\x1f]+\Z")  # UTF-16, or no controls
SUFFIX = re.compile(r"\.[a-z0-9]{1,10}")
HEAD_BYTES = 1024


class FileKind(Enum):
    """What a file holds. Each value is said of such a file to the user."""

    DICOM = "it is a DICOM file"
    PICTURE = "it is a picture"
    SYSTEM = "the system keeps it for its own use"
    SIDECAR = "it is a sidecar or a document, and not a picture"
    UNFINISHED = "its name is hidden or temporary, as during a copy that has not finished"
    UNKNOWN = "it is neither a picture nor a file that is known to be harmless"

    @property
    def is_harmless(self) -> bool:
        return self in (FileKind.SYSTEM, FileKind.SIDECAR)


def kind_of(file: Path) -> FileKind:
    """Return a file's kind. Raises OSError."""
    name = file.name.lower()
    if name in SYSTEM_FILES or name.startswith(SYSTEM_PREFIXES):
        return FileKind.SYSTEM
    with file.open("rb") as stream:
        kind = _by_content(stream, file.suffix.lower())
    if kind.is_harmless:
        return kind
    if name.startswith((".", "~")) or name.endswith(UNFINISHED_SUFFIXES):
        is_marker = name.startswith(".") and not (file.suffix or file.stat().st_size)
        return FileKind.SYSTEM if is_marker else FileKind.UNFINISHED
    return kind


def final_path(file: Path) -> Path:
    """Return the path that a file will have when it loses its hidden or temporary name."""
    name = file.stem if file.suffix.lower() in UNFINISHED_SUFFIXES else file.name
    return file.parent / name.lstrip(".~")


def _by_content(stream: BinaryIO, suffix: str) -> FileKind:
    head = stream.read(HEAD_BYTES)
    if is_dicom(head):
        return FileKind.DICOM
    if suffix in PICTURE_SUFFIXES or head.startswith(PICTURE_STARTS) or BOXED_PICTURE.match(head):
        return FileKind.PICTURE
    is_text = TEXT.match(head)
    # Pillow takes any text that begins with "P1" for a bitmap.
    if not is_text and _pillow_knows(stream):
        return FileKind.PICTURE
    if suffix in DICOM_SUFFIXES:
        return FileKind.DICOM
    if is_text or suffix in SIDECAR_SUFFIXES or head.startswith(b"%PDF"):
        return FileKind.SIDECAR
    if not head and suffix not in UNFINISHED_SUFFIXES and SUFFIX.fullmatch(suffix):
        return FileKind.SIDECAR  # a flag, such as "export.done"
    # With no suffix to say otherwise, it may be a picture whose start is damaged or not yet copied.
    return FileKind.UNKNOWN if SUFFIX.fullmatch(suffix) else FileKind.PICTURE


def _pillow_knows(stream: BinaryIO) -> bool:
    opened = decode_or_defect(lambda: open_picture(stream))
    return not isinstance(opened, Defect) or opened != UNKNOWN_FORMAT
