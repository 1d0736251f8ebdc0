"""Watch a folder by listing it, which works on a network share. Nothing in it is ever changed."""

import hmac
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from laserscar_pacs.config import Folder
from laserscar_pacs.db import site
from laserscar_pacs.db.tables import FolderFileRow
from laserscar_pacs.db.work import folder_files
from laserscar_pacs.errors import InputError, LaserscarError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.sources.files import identify, list_files, read_whole, take_in

MAX_CRASHES = 3
DAMAGED_AFTER = timedelta(minutes=10)  # until then, a broken picture may be a copy that has stalled
RETRY_AFTER = timedelta(minutes=1)


class Watcher:
    """Files are known by a keyed hash, since their paths name patients."""

    def __init__(
        self, node: Node, folder: Folder, stopping: Callable[[], bool] = lambda: False
    ) -> None:
        self._node, self._folder, self._stopping = node, folder, stopping
        self._since: dict[str, tuple[str, datetime]] = {}  # how each file looks, and since when
        self._retry_at: dict[str, datetime] = {}
        with node.database.read() as tx:
            self._secret = site.key_for(tx, "folders")
            self._rows = {row.key: row for row in folder_files.of_folder(tx, folder.name)}

    def scan(self) -> None:
        """Take in each file that is new or changed, and has stayed the same for long enough."""
        with self._node.database.read() as tx:
            now = tx.now
        present = set()
        for file in list_files(self._folder.path):
            if self._stopping():
                return
            relative = os.fsencode(file.relative_to(self._folder.path))
            present.add(key := hmac.digest(self._secret, relative, "sha256").hex()[:32])
            with suppress(FileNotFoundError):  # it was moved away meanwhile
                self._look_at(file, key, now)
        self._since = {key: seen for key, seen in self._since.items() if key in present}
        if gone := [key for key, row in self._rows.items() if row.problem and key not in present]:
            with self._node.database.write() as tx:
                folder_files.forget(tx, self._folder.name, gone)
            self._rows = {key: self._rows[key] for key in self._rows.keys() - gone}

    def _look_at(self, file: Path, key: str, now: datetime) -> None:
        stamp, row = _stamp(file), self._rows.get(key)
        row = row if row and row.stamp == stamp else None
        if row and (row.is_done or row.crashes >= MAX_CRASHES):
            return
        if self._since.get(key, ("",))[0] != stamp:
            self._since[key] = stamp, now
            self._retry_at.pop(key, None)
        still_for = abs(now - self._since[key][1])  # the share's own clock may be wrong
        waits = now < self._retry_at.get(key, now) <= now + RETRY_AFTER
        if waits or still_for.total_seconds() < self._folder.settle_seconds:
            return
        crashes = row.crashes if row else 0
        # This stands only if reading the file ends the process.
        crashed = "reading it makes the software fail" if crashes + 1 >= MAX_CRASHES else None
        self._note(key, stamp, crashed or (row.problem if row else None), crashes + 1)
        try:
            problem = self._take(file, stamp, now, is_patient=still_for < DAMAGED_AFTER)
        except (LaserscarError, OSError):  # a fault of the node's own, which is no crash
            self._note(key, stamp, row.problem if row else None, crashes)
            raise
        self._note(key, stamp, problem, is_done=not problem)
        if problem:
            self._retry_at[key] = now + RETRY_AFTER
        else:
            del self._since[key]

    def _take(self, file: Path, stamp: str, now: datetime, *, is_patient: bool) -> str | None:
        """Take in a file, or return why that cannot be done yet."""
        try:
            if not (reading := identify(file, self._folder, now.date())):
                return None
            content, fault = read_whole(self._node, file, reading)
            if _stamp(file) != stamp or (fault and is_patient):
                return f"it is still being written, or is damaged{f' ({fault})' if fault else ''}"
        except InputError as error:
            return str(error)
        except OSError as error:
            return f"it cannot be read: {error.strerror}"
        try:
            take_in(self._node, content, reading, self._folder.name)
        except InputError as error:
            return str(error)
        return None

    def _note(
        self, key: str, stamp: str, problem: str | None, crashes: int = 0, is_done: bool = False
    ) -> None:
        row = FolderFileRow(
            folder=self._folder.name,
            key=key,
            stamp=stamp,
            is_done=is_done,
            problem=problem,
            crashes=crashes,
        )
        with self._node.database.write() as tx:
            folder_files.put(tx, row)
        self._rows[key] = row


def _stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
