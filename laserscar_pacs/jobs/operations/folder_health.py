"""Whether a watched folder is really there. A share that is not mounted lists as empty."""

import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from shlex import quote

from laserscar_pacs.config import Folder
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.folder_tables import WatchedFolderRow
from laserscar_pacs.db.work import folder_files, heartbeats
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.problem import Problem
from laserscar_pacs.support.captions import counted, moment

RECORD_EVERY = timedelta(minutes=1)
HUNG_AFTER = timedelta(minutes=10)
NEW_FOLDER_MAY_BE_EMPTY = timedelta(days=1)
MARK_IT = "Mount the share. If the folder is meant to be empty, put a file named .keep in it."


class FolderHealth:
    """Records what the watcher sees of a folder as a whole, for `folder_problems` to judge."""

    def __init__(self, node: Node, folder: Folder, *, had_files: bool) -> None:
        self._node, self._folder = node, folder
        with node.database.read() as tx:
            self._row = folder_files.find_folder(tx, folder.name) or WatchedFolderRow(
                name=folder.name,
                listed_at=tx.now - RECORD_EVERY,
                empty_since=None,
                had_files=had_files,
                mounts=0,
                usual_mounts=0,
            )

    def note_listing(self, now: datetime, entries: int) -> None:
        path, row = self._folder.path.resolve(), self._row
        mounts = sum(map(os.path.ismount, (path, *path.parents)))
        seen = replace(
            row,
            empty_since=None if entries else row.empty_since or now,
            had_files=row.had_files or entries > 0,
            mounts=mounts,
            usual_mounts=max(mounts, row.usual_mounts),
        )
        self._record(seen, now)

    def note_new_file(self, now: datetime) -> None:
        """A folder that gets new photographs is the right one, however it is mounted now."""
        self._record(replace(self._row, usual_mounts=self._row.mounts), now)

    def _record(self, row: WatchedFolderRow, now: datetime) -> None:
        if row != self._row or abs(now - row.listed_at) >= RECORD_EVERY:
            row = replace(row, listed_at=now)
            with self._node.database.write() as tx:
                folder_files.put_folder(tx, row)
            self._row = row


def folder_problems(node: Node, tx: Transaction) -> Iterator[Problem]:
    """Yield each problem with a watched folder or its files."""
    for folder in node.settings.folders:
        row = folder_files.find_folder(tx, folder.name)
        if row and (fault := _fault(tx, folder, row)):
            yield Problem(
                "folder_unavailable", f"the watched folder {folder.name} {fault[0]}", fault[1]
            )
        remedy = (
            f"List the files with `laserscar ingest --dry-run {quote(str(folder.path))}`. Repair "
            "or rename them. If they are harmless, add them to the folder's `ignore` setting."
        )
        for reason, count in folder_files.count_problems(tx, folder.name):
            detail = f"{counted(count, 'file')} in {folder.name} not taken in: {reason}"
            yield Problem("file_not_taken", detail, remedy)


def _fault(tx: Transaction, folder: Folder, row: WatchedFolderRow) -> tuple[str, str] | None:
    is_late = tx.now - row.listed_at > HUNG_AFTER + timedelta(seconds=folder.interval_seconds)
    if is_late and "watcher" in heartbeats.running(tx):
        since = moment(row.listed_at)
        return f"has not been listed since {since}", "Check that the folder's file server answers."
    if row.mounts < row.usual_mounts:
        return (
            "was on a share or a disk that is no longer mounted",
            "Mount the share or the disk again.",
        )
    if row.empty_since and (row.had_files or tx.now - row.empty_since > NEW_FOLDER_MAY_BE_EMPTY):
        since = moment(row.empty_since)
        return f"has been empty since {since}, so its share may not be mounted", MARK_IT
    return None
