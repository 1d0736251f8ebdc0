"""Account for one entry of a folder: it is to be taken in, harmless, or a problem.

The watcher, `ingest` and `ingest --dry-run` all ask `examine`, and then `load`.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from PIL import Image

from laserscar_pacs.config import Folder
from laserscar_pacs.dicom.reading import values
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import InputError, RefusedObjectError
from laserscar_pacs.imaging.decoding.picture_file import UNKNOWN_FORMAT
from laserscar_pacs.imaging.field import find_field, search_copy
from laserscar_pacs.imaging.photograph import decode_pictures
from laserscar_pacs.imaging.wholeness import LOST_ROWS, find_damage
from laserscar_pacs.jobs.sources.kinds import FileKind, kind_of
from laserscar_pacs.jobs.sources.listing import FolderEntry, stamp_of, unreadable
from laserscar_pacs.net.spool import MEGABYTE
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.triage import Defect, DefectKind, Side
from laserscar_pacs.support.path_patterns import date_in, read_path, side_in

UNWRITTEN = Defect(DefectKind.DAMAGED, "the end of the file was never written")
FEWEST_UNWRITTEN_BYTES = 4096
MOST_BLACK_MARGIN = 0.25  # of a file's size
WEBP_START = b"RIFF"  # it is always compressed, yet its decoder makes a picture of zeros too
END_MARKS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of JPEG and PNG; zeros after them are padding


@dataclass(frozen=True)
class FileIdentity:
    """Whose photograph a file is. A plain picture's study has no UID until it is taken in."""

    study: StudyHeader
    side: Side
    is_dicom: bool
    is_photograph: bool = True


@dataclass(frozen=True)
class Ignored:
    """The answer for an entry that is harmless."""

    reason: str


@dataclass(frozen=True)
class NotTaken:
    """The answer for an entry that is a problem. The reason quotes nothing from its name."""

    reason: str
    is_copy_under_way: bool = False


@dataclass(frozen=True)
class LoadedFile:
    """A file that can be taken in. It has a `fault` instead of `pictures` if they are not whole."""

    path: Path
    identity: FileIdentity
    content: bytes
    pictures: list[Image.Image]
    fault: Defect | None

    @property
    def may_be_unfinished(self) -> bool:
        """Whether its fault may go away, unlike that of a whole file in a foreign format."""
        if self.fault != UNKNOWN_FORMAT:
            return self.fault is not None
        # A TIFF file may state its format last.
        return not self.content[:16].strip(b"\0") or self.path.suffix.lower().startswith(".tif")


def examine(entry: FolderEntry, folder: Folder, today: date) -> FileIdentity | Ignored | NotTaken:
    """Say what is to become of an entry, from its name and its first bytes."""
    if entry.ignored:
        return Ignored(entry.ignored)
    if entry.problem:
        return NotTaken(entry.problem)
    file = Path(entry.path)
    try:
        kind = kind_of(file)
        if kind is FileKind.DICOM:
            header = read_file_header(file)
            return FileIdentity(header.study, header.side, True, not header.skip_reason)
        if kind is FileKind.PICTURE:
            return _read_name(file, folder, today)
    except RefusedObjectError as error:
        return NotTaken(f"it has {error}")
    except InputError as error:
        return NotTaken(str(error))
    except OSError as error:
        return NotTaken(unreadable(error))
    if kind.is_harmless:
        return Ignored(kind.value)
    return NotTaken(kind.value, kind is FileKind.UNFINISHED)


def load(
    entry: FolderEntry, identity: FileIdentity, most_megabytes: float
) -> LoadedFile | NotTaken:
    """Read and decode a file that `examine` has identified."""
    file = Path(entry.path)
    if entry.stamp[0] > most_megabytes * MEGABYTE:
        return NotTaken(f"it is larger than {most_megabytes} MB")
    try:
        content = file.read_bytes()
        if stamp_of(file.stat()) != entry.stamp:
            return NotTaken("it is still being written", is_copy_under_way=True)
    except OSError as error:
        return NotTaken(unreadable(error))
    if not identity.is_photograph:
        return LoadedFile(file, identity, content, [], None)
    pictures = decode_pictures(content, shrink=2 if identity.is_dicom else 1)
    if isinstance(pictures, Defect):
        return LoadedFile(file, identity, content, [], pictures)
    if _has_unwritten_end(content, pictures[-1]):
        return LoadedFile(file, identity, content, [], UNWRITTEN)
    return LoadedFile(file, identity, content, pictures, None)


def _read_name(file: Path, folder: Folder, today: date) -> FileIdentity:
    if not folder.pattern:
        raise InputError("it is not a DICOM file, and no pattern says how to read its name")
    return identity_from(_fields(file.absolute(), folder.path, folder.pattern), folder, today)


def identity_from(fields: dict[str, str], folder: Folder, today: date) -> FileIdentity:
    """Return what the fields in a path say. Raises InputError unless they give a visit."""
    patient_id = values.clean_identifier(fields["patient"], os.fsencode(fields["patient"]))
    if not patient_id:
        raise InputError("its name gives no patient")
    study = StudyHeader(
        "",
        patient_id,
        folder.issuer,
        patient_name=values.clean_name("^".join(fields.get(n, "") for n in ("family", "given"))),
        birth_date=date_in(fields, "birth_date", folder.date_order, today),
        accession_number=values.clean_number(fields.get("accession", "")),
        study_date=date_in(fields, "date", folder.date_order, today),
    )
    return FileIdentity(study, side_in(fields), is_dicom=False)


def _fields(file: Path, root: Path, pattern: str) -> dict[str, str]:
    """Read a file's path. A link's name, such as "Latest", never counts on its own."""
    real, real_root = file.resolve(), root.resolve()
    if real.is_relative_to(real_root):
        return read_path(pattern, real.relative_to(real_root))
    fields = read_path(pattern, file.relative_to(root))
    with suppress(InputError):
        if fields == read_path(pattern, Path(*real.parts[-pattern.count("/") - 1 :])):
            return fields
    raise InputError(
        "it is reached by a link, and the link's name disagrees with the file's real path"
    )


def _has_unwritten_end(content: bytes, picture: Image.Image) -> bool:
    """Return whether a file ends in zeros that are no black margin.

    Windows sets a file's size before it copies, and uncompressed pixels decode whatever they are.
    """
    zeros = len(content) - len(content.rstrip(b"\0"))
    if zeros < FEWEST_UNWRITTEN_BYTES or content[: len(content) - zeros].endswith(END_MARKS):
        return False
    if zeros > MOST_BLACK_MARGIN * len(content) or content.startswith(WEBP_START):
        return True
    small = search_copy(picture)
    return not small.any() or find_damage(small, find_field(picture, small)) == LOST_ROWS
