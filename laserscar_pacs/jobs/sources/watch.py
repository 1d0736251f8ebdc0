"""Watch a folder by listing it, which works on a network share. Nothing in it is ever changed."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from laserscar_pacs.config import Folder
from laserscar_pacs.db import site
from laserscar_pacs.db.schema.folder_tables import FolderFileRow
from laserscar_pacs.db.work import folder_files
from laserscar_pacs.errors import LaserscarError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.folder_health import FolderHealth
from laserscar_pacs.jobs.sources.files import FileIdentity, NotTaken, examine, load
from laserscar_pacs.jobs.sources.listing import FolderEntry, Listing, stamp_of
from laserscar_pacs.jobs.sources.stand_ins import (
    ProbableVisit,
    add_stand_ins,
    drop_stand_in,
    probable_visit,
)
from laserscar_pacs.jobs.sources.take_in import set_aside, take_in, was_erased
from laserscar_pacs.support.hashing import keyed_hash

MAX_CRASHES = 3
CRASHES = "reading it makes the software fail"
STALLED_AFTER = timedelta(minutes=10)  # until then, a broken picture may be a copy under way
FIRST_RETRY, LAST_RETRY = timedelta(minutes=1), timedelta(hours=1)
TAKEN_BY_0_2_0 = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".dcm", ".dicom")
FILES_A_SECOND = 400  # how often every file is looked at: 20,000 files, every 50 seconds


@dataclass
class _OpenFile:
    """An entry that has been neither taken in nor found harmless."""

    entry: FolderEntry
    key: str
    since: datetime  # when it was first seen as it is now, since a share's clock may be wrong
    tried_at: datetime | None = None
    retry_after: timedelta = FIRST_RETRY
    may_be_growing: bool = True

    def still_for(self, now: datetime) -> timedelta:
        return abs(now - self.since)

    def waits(self, now: datetime) -> bool:
        """Return whether it is a problem that was tried too lately to be tried again."""
        return self.tried_at is not None and abs(now - self.tried_at) < self.retry_after


class Watcher:
    """Takes in one folder's files. It knows them by a keyed hash, since paths name patients."""

    def __init__(
        self, node: Node, folder: Folder, stopping: Callable[[], bool] = lambda: False
    ) -> None:
        self._node, self._folder, self._stopping = node, folder, stopping
        self._listing = Listing(folder.path, folder.ignore)
        self._listed_whole_at: datetime | None = None
        self._open: dict[str, _OpenFile] = {}
        # The problems that may need a stand-in in a patient's next study, by patient ID and path.
        self._problems_of: dict[str, dict[str, ProbableVisit]] = {}
        with node.database.read() as tx:
            self._secret = site.key_for(tx, "folders")
            self._rows = {row.key: row for row in folder_files.of_folder(tx, folder.name)}
        self._problems = {key for key, row in self._rows.items() if row.problem}
        self._health = FolderHealth(node, folder, had_files=bool(self._rows))

    def scan(self) -> None:
        """Take in each file that is new or changed, and has stayed the same for long enough."""
        now = self._now()
        changed, gone = self._listing.refresh(thorough=self._is_time_to_list_all(now))
        for path in gone:
            self._open.pop(path, None)
        for entry in changed:
            self._notice(entry, now)
        self._health.note_listing(now, len(self._listing))
        for file in [f for f in self._open.values() if f.may_be_growing or not f.waits(now)]:
            if self._stopping():
                return
            self._look_at(file, now)
        if not self._open:
            self._problems_of.clear()
        if solved := self._problems - {file.key for file in self._open.values()}:
            with self._node.database.write() as tx:
                folder_files.forget(tx, self._folder.name, solved)
            self._problems -= solved
            for key in solved:
                del self._rows[key]

    def _now(self) -> datetime:
        with self._node.database.read() as tx:
            return tx.now

    def _is_time_to_list_all(self, now: datetime) -> bool:
        """A small folder is listed whole at each scan, and a large one less often."""
        wait = len(self._listing) / FILES_A_SECOND - self._folder.interval_seconds
        if self._listed_whole_at and abs(now - self._listed_whole_at).total_seconds() < wait:
            return False
        self._listed_whole_at = now
        return True

    def _notice(self, entry: FolderEntry, now: datetime) -> None:
        """Open an entry that is new or changed, unless it was taken in as it is."""
        relative = entry.path.removeprefix(str(self._folder.path)).lstrip(os.sep)
        key = keyed_hash(self._secret, os.fsencode(relative))
        row, known = self._rows.get(key), self._open.get(entry.path)
        if (row and row.is_done and row.stamp == _text(entry.stamp)) or (
            self._is_as_0_2_0_left_it(key, entry) and relative.lower().endswith(TAKEN_BY_0_2_0)
        ):
            self._open.pop(entry.path, None)
        elif not known or known.entry != entry:
            self._open[entry.path] = _OpenFile(entry, key, now)

    def _look_at(self, file: _OpenFile, now: datetime) -> None:
        entry = file.entry
        if not (entry.ignored or entry.problem):  # a directory does not show that a file grows
            try:
                stamp = stamp_of(Path(entry.path).stat())
            except OSError:  # the next listing says why
                self._listed_whole_at = None
                return
            if stamp != entry.stamp:
                self._notice(entry._replace(stamp=stamp), now)
                return
        if file.still_for(now).total_seconds() < self._folder.settle_seconds or file.waits(now):
            return
        was_problem = file.key in self._problems
        if not (problem := self._account_for(file, now)):
            if was_problem:
                drop_stand_in(self._node, entry)
            del self._open[entry.path]
            return
        self._note(file, problem=problem.reason)
        if visit := probable_visit(entry, self._folder, now.date()):
            add_stand_ins(self._node, self._folder, entry, visit)
            for patient_id in visit.patient_ids:
                self._problems_of.setdefault(patient_id, {})[entry.path] = visit
        if file.tried_at and not problem.is_copy_under_way:
            file.retry_after = min(2 * file.retry_after, LAST_RETRY)
        file.tried_at, file.may_be_growing = now, problem.is_copy_under_way

    def _account_for(self, file: _OpenFile, now: datetime) -> NotTaken | None:
        """Take in a file or find it harmless, or else return the problem."""
        row = self._row_for(file)
        if row.crashes >= MAX_CRASHES:
            return NotTaken(CRASHES)
        found = examine(file.entry, self._folder, now.date())
        if not isinstance(found, FileIdentity):
            return found if isinstance(found, NotTaken) else None
        if self._is_as_0_2_0_left_it(file.key, file.entry) and (
            found.is_dicom or was_erased(self._node, found.study)
        ):
            return None
        self._note(file, crashes=row.crashes + 1)  # this stands only if the process now ends
        try:
            problem = self._take(file, found, now)
        except (LaserscarError, OSError):  # a fault of the node's own, which is no crash
            self._note(file, crashes=row.crashes)
            raise
        if problem:
            self._note(file, crashes=0)
        return problem

    def _take(self, file: _OpenFile, identity: FileIdentity, now: datetime) -> NotTaken | None:
        loaded = load(file.entry, identity, self._node.settings.listener.max_object_megabytes)
        if isinstance(loaded, NotTaken):
            return loaded
        if problem := set_aside(self._node, loaded):
            return problem
        content_key = keyed_hash(self._secret, loaded.content)
        # A file that was merely touched must not bring an erased patient back.
        if content_key != self._row_for(file).content_key:
            if loaded.fault and loaded.may_be_unfinished and file.still_for(now) < STALLED_AFTER:
                reason = f"it is still being written, or is damaged ({loaded.fault.reason})"
                return NotTaken(reason, is_copy_under_way=True)
            if isinstance(refused := take_in(self._node, self._folder, loaded), NotTaken):
                return refused
        self._note(file, is_done=True, problem=None, crashes=0, content_key=content_key)
        self._health.note_new_file(self._now())
        for path, visit in self._problems_of.get(identity.study.patient_id, {}).items():
            if (other := self._open.get(path)) and other.tried_at and other is not file:
                add_stand_ins(self._node, self._folder, other.entry, visit)
        return None

    def _is_as_0_2_0_left_it(self, key: str, entry: FolderEntry) -> bool:
        """That release marked a file as done even if it dropped it, and kept a shorter stamp."""
        row = self._rows.get(key)
        return row is not None and row.is_done and row.stamp == _text(entry.stamp[:2])

    def _row_for(self, file: _OpenFile) -> FolderFileRow:
        """Return the row of a file as it is now."""
        row, stamp = self._rows.get(file.key), _text(file.entry.stamp)
        if row and row.stamp == stamp:
            return row
        return FolderFileRow(
            folder=self._folder.name,
            key=file.key,
            stamp=stamp,
            is_done=False,
            problem=None,
            crashes=0,
            content_key=row.content_key if row else None,
        )

    def _note(self, file: _OpenFile, **changes: Any) -> None:
        row = replace(self._row_for(file), **changes)
        if row != self._rows.get(file.key):
            with self._node.database.write() as tx:
                folder_files.put(tx, row)
            self._rows[file.key] = row
        (self._problems.add if row.problem else self._problems.discard)(file.key)


def _text(stamp: tuple[int, ...]) -> str:
    return " ".join(map(str, stamp))
