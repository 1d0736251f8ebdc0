"""Take in a loaded file, and settle what follows for the pictures that came before it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from pydicom.uid import OphthalmicPhotography8BitImageStorage

from laserscar_pacs.config import Folder
from laserscar_pacs.db import corrections, folder_objects, receipts, site, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.folder_tables import FolderObjectRow
from laserscar_pacs.db.states import ReceiptState
from laserscar_pacs.db.tables import ReceiptRow
from laserscar_pacs.db.work import backfills
from laserscar_pacs.dicom.objects.own_objects import encode
from laserscar_pacs.dicom.objects.wrap_file import picture_uid, wrap_file
from laserscar_pacs.dicom.reading.digests import digests
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.dicom.uids import derived_uid
from laserscar_pacs.errors import RefusedObjectError, StorageError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.filing import file_studies, retire
from laserscar_pacs.jobs.pipeline.ingest import ingest
from laserscar_pacs.jobs.sources.files import FileIdentity, LoadedFile, NotTaken
from laserscar_pacs.net.spool import has_room
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.support.hashing import keyed_hash, sha256_of

MOST_HEADER_BYTES = 4096  # two photographs may well begin alike for this long


def take_in(node: Node, folder: Folder, file: LoadedFile) -> str | NotTaken:
    """Hand a file to the intake, and return its study's UID. Repeating it changes nothing.

    A damaged picture goes in too, so that its eye is not cleared.
    """
    if not has_room(node.store.root):
        raise StorageError(f"the disk of {node.store.root} is full")
    study, contents = file.identity.study, [file.content]
    if not file.identity.is_dicom:
        name = sha256_of(file.content)
        with node.database.read() as tx:
            study = replace(study, study_instance_uid=study_uid(tx, file.identity, name))
        pictures = wrap_file(
            file.content, file.pictures, study, file.identity.side, name, folder.name
        )
        contents = [
            encode(each).content for each in pictures if not _came_before(node, each.SOPInstanceUID)
        ]
    try:
        own = [each for content in contents for each in file_object(node, content, folder.name)]
    except RefusedObjectError as error:
        return NotTaken(f"it has {error}")
    with node.database.write() as tx:
        _settle(node, tx, folder, file, own)
    return study.study_instance_uid


def set_aside(node: Node, file: LoadedFile) -> NotTaken | None:
    """Return a problem if a person has found this file's name wrong, and it has that name again."""
    with node.database.read() as tx:
        rows = folder_objects.from_path(tx, key_of_path(tx, file.path), ReceiptState.SET_ASIDE)
    if any(row.written_sha256 == sha256_of(file.content.rstrip(b"\0")) for row in rows):
        return NotTaken("it was set aside under this name when its study was resolved")
    return None


def was_erased(node: Node, study: StudyHeader) -> bool:
    """Return whether a visit that release 0.2.0 knew from a folder has been erased since."""
    with node.database.read() as tx:
        uid = _unkeyed_study_uid(study)
        return backfills.is_erased(tx, uid, study.patient_id, study.birth_date, None)


def _unkeyed_study_uid(study: StudyHeader) -> str:
    """Return the UID that release 0.2.0 gave a visit, which anyone could compute."""
    return str(derived_uid("file study", *visit_of(study)))


def study_uid(tx: Transaction, identity: FileIdentity, name: str) -> str:
    """Return a visit's UID. It is logged, so only the site's secret leads to it from a patient.

    A withdrawn study takes no new picture, which nobody would see there: the visit starts afresh.
    """
    visit = keyed_hash(site.key_for(tx, "folder studies"), repr(visit_of(identity.study)).encode())
    earlier = _unkeyed_study_uid(identity.study)
    keyed = (str(derived_uid("file study", visit, str(number))) for number in count())

    def takes_it(uid: str) -> bool:
        study_id = studies.find_id(tx, uid)
        if not (study_id and corrections.is_withdrawn(tx, study_id)):
            return True
        return bool(receipts.with_uid(tx, picture_uid(uid, identity.side, name)))

    return next(filter(takes_it, chain([earlier] if studies.find_id(tx, earlier) else [], keyed)))


def visit_of(study: StudyHeader) -> tuple[str, ...]:
    return study.issuer, study.patient_id, study.study_date, study.accession_number


def _came_before(node: Node, sop_instance_uid: str) -> bool:
    """Return whether release 0.2.0 took this picture in. It wrapped pictures in another way."""
    with node.database.read() as tx:
        found = receipts.with_uid(tx, sop_instance_uid)
    return any(each.sop_class_uid == OphthalmicPhotography8BitImageStorage for each in found)


def file_object(node: Node, content: bytes, caller: str) -> list[ReceiptRow]:
    """Hand an object to the intake, and return its receipt, if it got one now or earlier."""
    with node.store.scratch_file(content) as scratch:
        uid, digest = read_file_header(scratch).sop_instance_uid, digests(scratch).dataset
        ingest(node, scratch, caller)
    with node.database.read() as tx:
        return [each for each in receipts.with_uid(tx, uid) if each.dataset_sha256 == digest]


def _settle(
    node: Node, tx: Transaction, folder: Folder, file: LoadedFile, own: Sequence[ReceiptRow]
) -> None:
    """Record where objects came from, replace an unfinished copy, and hold a renamed picture."""
    path_key = key_of_path(tx, file.path)
    written = file.content.rstrip(b"\0")
    own_studies = {receipt.study_id for receipt in own}
    earlier = folder_objects.from_path(tx, path_key, ReceiptState.CURRENT) if own else []
    replaced = {row.object_id for row in earlier if _is_finished_by(row, file)}
    for study_id in own_studies:  # it may have had another name when it was not taken in
        rows = folder_objects.of_study(tx, study_id).values()
        telling = (r for r in rows if r.is_stand_in and (r.written_size or 0) > MOST_HEADER_BYTES)
        for old_path in {row.path_key for row in telling if row.path_key and _begins_as(row, file)}:
            of_path = folder_objects.from_path(tx, old_path, ReceiptState.CURRENT)
            replaced |= {row.object_id for row in of_path if row.is_stand_in}
    others = (receipts.get(tx, key) for key in replaced - {receipt.id for receipt in own})
    unfinished = [receipt for receipt in others if receipt.state == ReceiptState.CURRENT]
    for receipt in own:
        if receipt.calling_ae != folder.name:  # it had come another way, so the PACS has it
            continue
        row = FolderObjectRow(
            object_id=receipt.id,
            folder=folder.name,
            picture_sha256=receipt.pixels_sha256 if _is_identifiable(file) else None,
            is_whole=not file.fault or (file.identity.is_dicom and not file.may_be_unfinished),
            predates_forwarding=False,
            path_key=path_key,
            file_size=len(file.content),
            written_size=len(written),
            written_sha256=sha256_of(written),
        )
        folder_objects.add(tx, row)
    touched = {other for each in own_studies for other in folder_objects.studies_to_hold(tx, each)}
    if unfinished:
        touched |= own_studies
        for study_id in {receipt.study_id for receipt in unfinished}:
            touched |= {study_id, *receipts.studies_sharing_uids(tx, study_id)}
    if touched:
        studies.lock(tx, touched)
        for receipt in unfinished:
            retire(node, tx, receipt, ReceiptState.SUPERSEDED)
        file_studies(node, tx, *touched)


def _is_finished_by(earlier: FolderObjectRow, file: LoadedFile) -> bool:
    """Return whether a file completes what came from its path before, and is no new photograph."""
    if earlier.is_stand_in or (not earlier.is_whole and earlier.file_size == len(file.content)):
        return True  # a copy over the network may fill the file in any order
    return _begins_as(earlier, file) and bool(file.content[earlier.written_size :].strip(b"\0"))


def _begins_as(earlier: FolderObjectRow, file: LoadedFile) -> bool:
    return sha256_of(file.content[: earlier.written_size]) == earlier.written_sha256


def _is_identifiable(file: LoadedFile) -> bool:
    """Return whether the same pixels under another name must be the same photograph."""
    has_detail = all(picture.getcolors(1) is None for picture in file.pictures)
    return bool(file.pictures) and has_detail and not file.identity.is_dicom


def key_of_path(tx: Transaction, path: Path) -> str:
    return keyed_hash(site.key_for(tx, "folders"), os.fsencode(os.path.realpath(path)))
