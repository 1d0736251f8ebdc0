"""Take in a list of files once, and say what became of each: the work of `ingest`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from laserscar_pacs.config import Folder
from laserscar_pacs.db import studies
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.sources.files import Ignored, NotTaken, examine, load
from laserscar_pacs.jobs.sources.listing import FolderEntry
from laserscar_pacs.jobs.sources.stand_ins import add_stand_ins, probable_visit
from laserscar_pacs.jobs.sources.take_in import set_aside, take_in
from laserscar_pacs.rules.header import written_date
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.progress import track


class FileOutcome(StrEnum):
    """How a file ends. There is no other way."""

    TAKEN_IN = "taken_in"
    IGNORED = "ignored"
    PROBLEM = "problem"


@dataclass(frozen=True)
class FileAccount:
    """What became of one file, or would. One that is taken in may have a `problem` too."""

    file: str
    outcome: FileOutcome
    patient_id: str | None = None
    laterality: Side | None = None
    study_date: str | None = None
    accession_number: str | None = None
    ignored_because: str | None = None
    problem: str | None = None


def account_for_all(
    node: Node, entries: Sequence[tuple[FolderEntry, Folder]], *, dry_run: bool
) -> list[FileAccount]:
    """Return an account of each entry. A dry run uses no database."""
    tracked = track(entries, "Taking in files", len(entries))
    done = [_account_for(node, entry, folder, dry_run) for entry, folder in tracked]
    # Only now, since a later file may start or hold the study of an earlier one.
    for (entry, folder), (account, _) in zip(entries, done, strict=True):
        if account.outcome is FileOutcome.PROBLEM and not dry_run:
            visit = probable_visit(entry, folder, datetime.now().astimezone().date())
            if visit:
                add_stand_ins(node, folder, entry, visit)
    return [_with_hold(node, account, uid) if uid else account for account, uid in done]


def _account_for(
    node: Node, entry: FolderEntry, folder: Folder, dry_run: bool
) -> tuple[FileAccount, str | None]:
    """Return an entry's account, and the UID of the study that it joined."""
    found = examine(entry, folder, datetime.now().astimezone().date())
    if isinstance(found, Ignored):
        return FileAccount(entry.path, FileOutcome.IGNORED, ignored_because=found.reason), None
    if isinstance(found, NotTaken):
        return FileAccount(entry.path, FileOutcome.PROBLEM, problem=found.reason), None
    account = FileAccount(
        entry.path,
        FileOutcome.TAKEN_IN,
        found.study.patient_id,
        found.side,
        written_date(found.study.study_date),
        found.study.accession_number,
    )
    file = load(entry, found, node.settings.listener.max_object_megabytes)
    if isinstance(file, NotTaken):
        return replace(account, outcome=FileOutcome.PROBLEM, problem=file.reason), None
    joined = None if dry_run else set_aside(node, file) or take_in(node, folder, file)
    if isinstance(joined, NotTaken):
        return replace(account, outcome=FileOutcome.PROBLEM, problem=joined.reason), None
    if file.fault:
        account = replace(account, problem=f"{file.fault.reason}, so its eye goes to a person")
    return account, joined


def _with_hold(node: Node, account: FileAccount, study_instance_uid: str) -> FileAccount:
    with node.database.read() as tx:
        study = studies.by_uid(tx, study_instance_uid)
    if study and study.state == StudyState.HELD:
        return replace(account, problem=f"its study is held: {study.problem}")
    return account
