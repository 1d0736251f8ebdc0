"""Keep a file that was not taken in from leaving its visit to be cleared without it.

A stand-in is an object without pixels. It is ungradable, so its eye goes to a person. `take_in`
replaces it when the file comes in after all, under any name.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Self

from laserscar_pacs.config import Folder
from laserscar_pacs.db import folder_objects, receipts, studies
from laserscar_pacs.db.schema.folder_tables import FolderObjectRow
from laserscar_pacs.db.states import ReceiptState
from laserscar_pacs.dicom.objects.own_objects import encode
from laserscar_pacs.dicom.objects.wrap_file import wrap_file
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import InputError, RefusedObjectError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.filing import file_studies, retire
from laserscar_pacs.jobs.sources.files import FileIdentity, identity_from
from laserscar_pacs.jobs.sources.kinds import FileKind, final_path, kind_of
from laserscar_pacs.jobs.sources.listing import FolderEntry
from laserscar_pacs.jobs.sources.take_in import file_object, key_of_path, study_uid
from laserscar_pacs.net.spool import MEGABYTE
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.hashing import sha256_of
from laserscar_pacs.support.path_patterns import possible_ids, read_path_loosely

SMALLEST_PHOTOGRAPH_BYTES = 16_384  # of a file that shows no other sign of being a picture
UNDATED_REACHES_BACK = timedelta(days=1)  # a visit that arrived before that is another visit


@dataclass(frozen=True)
class ProbableVisit:
    """Whose photograph a problem file may be. `identity` is None if the file gives no date."""

    patient_ids: frozenset[str]
    identity: FileIdentity | None = None

    @classmethod
    def of(cls, identity: FileIdentity) -> Self:
        return cls(frozenset([identity.study.patient_id]), identity)


def probable_visit(entry: FolderEntry, folder: Folder, today: date) -> ProbableVisit | None:
    """Return the visit to which a problem file may belong, or None if it is no photograph."""
    file = Path(entry.path).absolute()
    final = final_path(file)
    with suppress(OSError):
        is_small = entry.stamp[0] < SMALLEST_PHOTOGRAPH_BYTES
        if is_small and kind_of(file) in (FileKind.UNKNOWN, FileKind.UNFINISHED):
            return None
        if final != file and final.exists():  # it is left over from an earlier attempt to copy
            return None
    with suppress(OSError, RefusedObjectError):
        header = read_file_header(file)
        identity = FileIdentity(header.study, header.side, True)
        return None if header.skip_reason else ProbableVisit.of(identity)
    path = final.relative_to(folder.path) if final.is_relative_to(folder.path) else Path(final.name)
    if folder.pattern:
        with suppress(InputError):
            fields = read_path_loosely(folder.pattern, path)
            return ProbableVisit.of(identity_from(fields, folder, today))
    return ProbableVisit(possible_ids(path))


def add_stand_ins(node: Node, folder: Folder, entry: FolderEntry, visit: ProbableVisit) -> None:
    """Give a problem file a stand-in in each study to which it may belong."""
    with node.database.read() as tx:
        if identity := visit.identity:
            uid = identity.study.study_instance_uid or study_uid(tx, identity, "")
            study_ids = [found] if (found := studies.find_id(tx, uid)) else []
        else:
            since = tx.now - UNDATED_REACHES_BACK
            study_ids = folder_objects.recent_studies(tx, folder.name, visit.patient_ids, since)
    for study_id in study_ids:
        _add_stand_in(node, folder, entry, study_id, identity.side if identity else Side.UNKNOWN)


def _add_stand_in(
    node: Node, folder: Folder, entry: FolderEntry, study_id: int, side: Side
) -> None:
    """Give a file a stand-in in one study, unless it needs none there."""
    file, content = Path(entry.path), b""
    with node.database.read() as tx:
        path_key, known = key_of_path(tx, final_path(file)), folder_objects.of_study(tx, study_id)
        from_path = folder_objects.from_path(tx, path_key, ReceiptState.CURRENT)
        current = [r for r in receipts.of_study(tx, study_id) if r.state == ReceiptState.CURRENT]
    if not current or any(not row.is_whole and row.object_id in known for row in from_path):
        return
    if entry.stamp[0] <= node.settings.listener.max_object_megabytes * MEGABYTE:
        with suppress(OSError):
            content = file.read_bytes().rstrip(b"\0")
    digest = sha256_of(content)
    if content and any(row.written_sha256 == digest for row in known.values()):
        return
    # The header is that of a photograph, so that a loosely read name cannot hold the study.
    header, name = studies.load_header(current[0].header), f"{path_key} {entry.stamp}"
    [dataset] = wrap_file(None, [], header, side, name, folder.name)
    filed = file_object(node, encode(dataset).content, folder.name)
    with node.database.write() as tx:
        for each in filed:
            row = FolderObjectRow(
                object_id=each.id,
                folder=folder.name,
                picture_sha256=None,
                is_whole=False,
                predates_forwarding=False,
                path_key=path_key,
                file_size=None,
                written_size=len(content),
                written_sha256=digest,
            )
            folder_objects.add(tx, row)


def drop_stand_in(node: Node, entry: FolderEntry) -> None:
    """Take back the stand-in of a file that has proved harmless, or had been taken in before."""
    with node.database.write() as tx:
        path_key = key_of_path(tx, final_path(Path(entry.path)))
        for row in folder_objects.from_path(tx, path_key, ReceiptState.CURRENT):
            if row.is_stand_in:
                receipt = receipts.get(tx, row.object_id)
                studies.lock(tx, [receipt.study_id])
                retire(node, tx, receipt, ReceiptState.SUPERSEDED)
                file_studies(node, tx, receipt.study_id)
