"""List a folder at any depth. Nothing is left out: what is not read has an entry that says why."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from laserscar_pacs.errors import StorageError

SYSTEM_FOLDERS = frozenset(
    {"$recycle.bin", "recycler", "system volume information", "lost+found", "@eadir", "@recycle"}
    | {"#recycle", "#snapshot", "~snapshot", "__macosx"}
)

# A file's size, and when its content and its status last changed. A copy may set the first two
# before it writes anything, but no program can set the third.
Stamp = tuple[int, int, int]


class FolderEntry(NamedTuple):
    """A file, or else a subfolder or link that was not followed."""

    path: str
    stamp: Stamp = (0, 0, 0)
    ignored: str | None = None  # why it is harmless
    problem: str | None = None  # why it cannot be read


@dataclass
class _Directory:
    """What one directory held when it was last listed."""

    stamp: Stamp | None = None  # None if it is to be listed again
    last_stamp: Stamp | None = None
    entries: dict[str, FolderEntry] = field(default_factory=dict)
    below: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Listing:
    """The entries under a folder, kept up to date at little cost."""

    def __init__(self, root: Path, ignore: Sequence[str] = ()) -> None:
        self._root, self._ignore = str(root), [pattern.casefold() for pattern in ignore]
        self._directories: dict[str, _Directory] = {}

    def __len__(self) -> int:
        return sum(len(directory.entries) for directory in self._directories.values())

    def refresh(self, *, thorough: bool = True) -> tuple[list[FolderEntry], list[str]]:
        """Return the entries that are new or changed, in order, and the paths that have gone.

        Unless it is `thorough`, it lists only the directories whose own stamp has changed. That
        does not show a file that was overwritten, and some shares never change the stamp.
        """
        changed: list[FolderEntry] = []
        gone: list[str] = []
        known, found = self._directories, {}
        waiting: list[tuple[str, tuple[str, ...]]] = [(self._root, (os.path.realpath(self._root),))]
        while waiting:
            path, linked = waiting.pop()
            before = known.get(path) or _Directory()
            found[path] = now = self._visit(path, linked, before, thorough)
            if now is not before:
                changed += [e for name, e in now.entries.items() if before.entries.get(name) != e]
                gone += before.entries.keys() - now.entries.keys()
            waiting += now.below
        for path in known.keys() - found.keys():
            gone += known[path].entries
        self._directories = found
        return sorted(changed, key=lambda entry: entry.path), gone

    def _visit(
        self, path: str, linked: tuple[str, ...], before: _Directory, thorough: bool
    ) -> _Directory:
        """List a directory if need be. `linked` are the real folders that were entered above it."""
        try:
            stamp = stamp_of(os.stat(path))  # noqa: PTH116 - making a Path costs time
            if stamp == before.stamp and not thorough:
                return before
            # A file may arrive within the same tick of the share's clock, so list it once more.
            now = _Directory(stamp if stamp == before.last_stamp else None, stamp)
            with os.scandir(path) as children:
                for child in children:
                    self._add(now, child, linked)
        except OSError as error:
            if path == self._root:
                raise StorageError(f"cannot read {path}: {error.strerror}") from None
            return _Directory(entries={path: FolderEntry(path, problem=unreadable(error))})
        return now

    def _add(self, directory: _Directory, child: os.DirEntry[str], linked: tuple[str, ...]) -> None:
        path = child.path
        try:
            if self._ignore and any(fnmatchcase(child.name.casefold(), p) for p in self._ignore):
                entry = FolderEntry(path, ignored="the folder's `ignore` setting names it")
            elif child.is_symlink() and _repeats(real := os.path.realpath(path), linked):
                entry = FolderEntry(
                    path, ignored="it is a link to something that is read under its own name"
                )
            elif not child.is_dir():
                status = child.stat()
                ignored = None if stat.S_ISREG(status.st_mode) else "it is a device, pipe or socket"
                entry = FolderEntry(path, stamp_of(status), ignored)
            elif _is_system_folder(child.name):
                entry = FolderEntry(
                    path, ignored="it is a hidden folder, or one of the system's own"
                )
            else:
                directory.below.append((path, (*linked, real) if child.is_symlink() else linked))
                return
        except OSError as error:
            entry = FolderEntry(path, problem=unreadable(error))
        directory.entries[path] = entry


def list_entries(path: Path, ignore: Sequence[str] = ()) -> list[FolderEntry]:
    """Return the entries under a folder, or the entry of a single file."""
    if path.is_dir():
        return Listing(path, ignore).refresh()[0]
    return [FolderEntry(str(path), stamp_of(path.stat()))]


def unreadable(error: OSError) -> str:
    return f"it cannot be read: {error.strerror}"


def _is_system_folder(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def _repeats(real: str, linked: Sequence[str]) -> bool:
    """Return whether a link leads to something that is listed anyway, or back to a folder above."""
    target = Path(real)
    return any(
        Path(folder).is_relative_to(target)
        or (
            target.is_relative_to(folder)
            and not any(map(_is_system_folder, target.relative_to(folder).parts))
        )
        for folder in linked
    )
