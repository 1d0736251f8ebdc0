"""Stored files that no row names. A crash between moving a file in and committing leaves one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from sqlalchemy import select

from laserscar_pacs.db import corrections, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import KEPT_FILE, doomed_files, objects
from laserscar_pacs.dicom.reading.header_reader import read_file_header
from laserscar_pacs.errors import RefusedObjectError, StorageError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.matching import Matcher
from laserscar_pacs.support.progress import track

PAGE = 500

Orphans = Mapping[str, StudyHeader | None]  # by stored name; None if it has no readable header


def orphaned_files(node: Node) -> Iterator[str]:
    names = track(node.store.names(), "Looking for files that the database does not name")
    while page := list(islice(names, PAGE)):
        with node.database.read() as tx:
            unknown = _unknown(tx, page)
        yield from unknown


def read_orphans(node: Node) -> Orphans:
    """Return whose each orphan is. It lists the whole store, so call it outside a transaction."""
    found: dict[str, StudyHeader | None] = {}
    for name in orphaned_files(node):
        try:
            found[name] = read_file_header(node.store.path(name)).study
        except RefusedObjectError:
            found[name] = None
        except FileNotFoundError:  # a resend, which has just been removed
            continue
        except OSError as error:
            raise StorageError(f"cannot read the orphaned file {name}: {error.strerror}") from None
    return found


def patient_of_orphans(orphans: Orphans, named: StudyHeader) -> StudyHeader | None:
    """Return the patient of an orphan who has this ID, and any issuer and birth date it gives."""
    for header in filter(None, orphans.values()):
        if Matcher(named.issuer or header.issuer).same_record(header.patient, named.patient):
            return header
    return None


def doom_orphans(node: Node, tx: Transaction, orphans: Orphans, patient: StudyHeader) -> int:
    """Mark a patient's orphans for `unlink_doomed`, with any that name nobody. Returns how many.

    Call it while the patient's studies and merges still exist.
    """

    def is_theirs(header: StudyHeader) -> bool:
        study_id = studies.find_id(tx, header.study_instance_uid)
        owners = [corrections.corrected(tx, header, study_id, node.default_issuer)]
        if study_id:
            owners.append(studies.load_header(studies.get(tx, study_id).header))
        return any(node.matcher.same_record(each.patient, patient.patient) for each in owners)

    count = 0
    for name, header in orphans.items():
        if header is None or is_theirs(header):
            with suppress(FileNotFoundError):
                # In this order: a file that is no longer being filed has its row by now, or none.
                if not node.store.is_being_filed(name) and _unknown(tx, [name]):
                    tx.insert_if_new(doomed_files, path=name)
                    count += 1
    return count


def _unknown(tx: Transaction, names: Sequence[str]) -> list[str]:
    kept = select(objects.c.path).where(KEPT_FILE, objects.c.path.in_(names))
    known = set(tx.scalars(kept))
    return [name for name in names if name not in known]
