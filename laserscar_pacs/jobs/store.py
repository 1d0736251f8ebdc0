"""The image store: files under random names that are never reused, synced before they count."""

import fcntl
import glob
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path

from laserscar_pacs.errors import StorageError
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.support.hashing import file_sha256

RESTORING = "restore-unfinished"
LOCK = ".lock"  # ends the name of the file that a workspace's owner keeps locked


class Store:
    """The files in the data folder. Stored paths are relative, so that it can be moved."""

    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir
        self._durable_folders: set[Path] = set()
        self._is_restoring = False

    def prepare(self) -> None:
        """Create the folders. It refuses while a restore is unfinished, so that no node starts."""
        if self.unfinished_restore() and not self._is_restoring:
            raise StorageError(
                f"a restore into {self.root} is unfinished: run it again, "
                f"or remove the file {RESTORING} there to give it up"
            )
        try:
            for folder in (self.root, *(self.root / n for n in ("images", "incoming", "models"))):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                sync(folder)
        except OSError as error:
            raise StorageError(f"cannot write to the folder {folder}: {error.strerror}") from None

    def unfinished_restore(self) -> str | None:
        with suppress(OSError):  # `prepare` says why a folder cannot be used
            return (self.root / RESTORING).read_text()
        return None

    @contextmanager
    def restoring(self, attempt: str) -> Iterator[None]:
        """Mark the folder with the name of a restore, until the block ends without an error."""
        self._is_restoring = True
        try:
            self.prepare()
            with self.scratch_file(attempt.encode()) as mark:
                sync(mark)
                mark.replace(self.root / RESTORING)
            sync(self.root)
            yield
            self.remove([RESTORING])
        finally:
            self._is_restoring = False

    def path(self, stored: str) -> Path:
        return self.root / stored

    def new_name(self, day: date) -> str:
        return f"images/{day}/{uuid.uuid4().hex}.dcm"

    def move_in(self, file: Path, stored: str) -> None:
        """Move a synced file into the store. On return it survives a power cut there."""
        target = self.path(stored)
        if target.parent not in self._durable_folders or not target.parent.is_dir():
            target.parent.mkdir(mode=0o700, exist_ok=True)
            sync(target.parent.parent)
            self._durable_folders.add(target.parent)
        file.replace(target)
        sync(target.parent)

    @contextmanager
    def filing(self, file: Path) -> Iterator[None]:
        """Mark a file while it is moved in and its row is committed, so that it is no orphan.

        Then it leaves the system's cache. The next image reuses that memory, which is much faster
        on a virtual machine, and the worker checks the bytes that really are on the disk.
        """
        with file.open("rb", buffering=0) as opened:
            fcntl.flock(opened, fcntl.LOCK_SH)
            yield
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def is_being_filed(self, stored: str) -> bool:
        with self.path(stored).open("r+b") as opened:  # NFS locks only a writable file like this
            try:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def write(self, content: bytes, stored: str) -> None:
        with self.scratch_file(content) as file:
            sync(file)
            self.move_in(file, stored)

    @contextmanager
    def scratch_file(self, content: bytes) -> Iterator[Path]:
        """Yield a temporary file on the store's own file system, so that it can be moved in."""
        with self.workspace() as folder:
            file = folder / "scratch"
            file.touch(mode=0o600)
            file.write_bytes(content)
            yield file

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """Yield a new folder for unfinished files. After a kill, `sweep` removes it."""
        while True:
            folder = self.root / "incoming" / uuid.uuid4().hex
            with _claim(folder) as is_ours:
                if is_ours:  # or else a sweep has met its new lock file
                    folder.mkdir(mode=0o700)
                    try:
                        yield folder
                    finally:
                        shutil.rmtree(folder, ignore_errors=True)
                    return

    def sweep(self) -> None:
        """Remove the unfinished files of every process that has died, on any machine."""
        incoming, fault = self.root / "incoming", None
        for name in {each.name.removesuffix(LOCK) for each in incoming.glob("*")}:
            try:
                with _claim(left := incoming / name) as is_ours:
                    if is_ours and left.is_dir() and not left.is_symlink():
                        shutil.rmtree(left)
                    elif is_ours:
                        left.unlink(missing_ok=True)
            except OSError as error:
                fault = f"cannot remove the unfinished files in {left}: {error.strerror}"
        if fault:
            raise StorageError(fault)

    def remove(self, stored: Iterable[str]) -> None:
        files = [self.path(each) for each in stored]
        for file in files:
            file.unlink(missing_ok=True)
        for folder in filter(Path.is_dir, {file.parent for file in files}):
            sync(folder)

    def fault(self, stored: str, sha256: str) -> str | None:
        """Return why the file is not as it was kept, or None when it is."""
        try:
            intact = file_sha256(self.path(stored)) == sha256
        except OSError as error:
            return f"the stored file {stored} cannot be read: {error.strerror}"
        return None if intact else f"the stored file {stored} is damaged"

    def names(self) -> Iterator[str]:
        # `Path.glob` takes several times as long, and a store can hold a million files.
        return glob.iglob("images/*/*", root_dir=self.root, include_hidden=True)  # noqa: PTH207

    def leftovers(self, before: datetime) -> Iterator[str]:
        """Yield the half-received files of killed processes that no later one has cleared up."""
        for file in self.root.glob("incoming/**/*"):
            with suppress(FileNotFoundError):  # one that has just been filed
                is_old = file.stat().st_mtime < before.timestamp()
                if is_old and file.is_file() and file.suffix != LOCK:
                    yield file.relative_to(self.root).as_posix()

    def bundle_folder(self, model_hash: str) -> Path:
        return self.root / "models" / model_hash

    def keep_bundle(self, bundle: Bundle) -> None:
        """Copy a bundle in, so that upgrading the package cannot take a model away."""
        self.keep_model(bundle.hash, bundle.path, bundle.files)

    def keep_model(self, model_hash: str, source: Path, names: Iterable[str]) -> None:
        target = self.bundle_folder(model_hash)
        try:
            with self.workspace() as scratch:
                for name in names:
                    copy = scratch / name
                    shutil.copyfile(source / name, copy)
                    copy.chmod(0o600)
                    sync(copy)
                    # File by file, so that two nodes starting together both succeed.
                    target.mkdir(mode=0o700, exist_ok=True)
                    copy.replace(target / name)
            sync(target)
            sync(target.parent)
        except OSError as error:
            raise StorageError(f"cannot copy the model to {target}: {error.strerror}") from None


@contextmanager
def _claim(path: Path) -> Iterator[bool]:
    """Yield whether no other process or thread uses this path. Until the end, none can.

    The system drops a dead process's lock, so no age or process id has to be judged.
    """
    lock = Path(f"{path}{LOCK}")
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(descriptor), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        try:
            yield is_ours
        finally:
            if is_ours:
                lock.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
