"""Back up a running node into a folder that is laid out like its data folder."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from sqlalchemy import URL, select

from laserscar_pacs.db import audit, dumps, registry, site
from laserscar_pacs.db.database import SQLITE_FILE, Transaction
from laserscar_pacs.db.dumps import DUMP_FILE
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.db.tables import KEPT_FILE, objects
from laserscar_pacs.errors import BundleError, InputError, StorageError
from laserscar_pacs.jobs.node import Node, connect
from laserscar_pacs.jobs.store import Store, sync
from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.support.progress import step, track

MANIFEST_FILE = "backup.json"
PARTIAL = "partial.db"
DATABASE_FILES = (SQLITE_FILE, DUMP_FILE, PARTIAL, f"{PARTIAL}-wal")
FORMAT_VERSION = 1


@dataclass
class Copied:
    """How many stored files a backup or a restore has, and why it lacks the others."""

    files: int = 0
    faults: dict[str, str] = field(default_factory=dict)  # by file or model


@dataclass(frozen=True)
class NamedFiles:
    """The files that a database names at one moment."""

    model_hashes: list[str]
    sha256: dict[str, str]  # by stored name

    @classmethod
    def read(cls, tx: Transaction) -> "NamedFiles":
        kept = select(objects.c.path, objects.c.sha256).where(KEPT_FILE)
        return cls(registry.hashes(tx), dict(tx.tuples(kept)))


def back_up(node: Node, folder: Path, actor: str) -> Copied:
    """Copy the database and the store to a folder.

    An earlier backup of this node is brought up to date, and stays whole meanwhile.
    """
    if folder.resolve().is_relative_to(node.store.root.resolve()):
        raise InputError("a backup cannot be in the data folder: choose another folder")
    with node.database.read() as tx:
        manifest: dict[str, object] = {
            "format_version": FORMAT_VERSION,
            "node": site.device_uid(tx),
        }
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if read_manifest(folder)["node"] != manifest["node"]:
            raise InputError(f"{folder} is the backup of another node: choose another folder")
    else:
        Store(folder).prepare()
        _write_manifest(Store(folder), manifest)
    with _alone_in(folder):
        return _bring_up_to_date(node, folder, manifest, actor)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _bring_up_to_date(node: Node, folder: Path, manifest: dict[str, object], actor: str) -> Copied:
    with node.database.write() as tx:  # first, so that the copy itself says when it was made
        audit.record(tx, audit.Action.BACKED_UP, None, actor)
    backup, name = Store(folder), SQLITE_FILE if node.database.file else DUMP_FILE
    backup.prepare()
    backup.sweep()  # a killed backup may have left an erased patient's image
    try:
        with backup.workspace() as workspace:
            with step("Copying the database"):
                named = _copy_database(node, workspace / name)
            copied = copy_images(named, node.store, backup)
            removed = _removed_since(node, copied)
            for model_hash in named.model_hashes:
                try:
                    backup.keep_bundle(read_bundle(node.store.bundle_folder(model_hash)))
                except BundleError as error:
                    copied.faults[model_hash] = str(error)
            sync(workspace / name)
            (workspace / name).replace(folder / name)
        _write_manifest(
            backup, manifest | {"schema": migrate.REVISION, "database": name, "removed": removed}
        )
        # Also a copy from before a move to PostgreSQL, or from a backup that was killed.
        stale = set(DATABASE_FILES) - {name}
        backup.remove(stale | set(removed) | (set(backup.names()) - named.sha256.keys()))
    except OSError as error:
        raise StorageError(f"cannot write the backup {folder}: {error.strerror}") from None
    return copied


def _copy_database(node: Node, target: Path) -> NamedFiles:
    if not node.database.file:
        with dumps.dump_postgresql(node.database, target) as tx:
            return NamedFiles.read(tx)
    dumps.copy_sqlite(node.database.file, target)
    with open_copy(node, target.parent, target.name) as copy, copy.database.read() as tx:
        dumps.check_sqlite(tx)
        return NamedFiles.read(tx)


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST_FILE).read_bytes())
        version, _ = manifest["format_version"], manifest["node"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a backup: it has no readable {MANIFEST_FILE}") from None
    if version != FORMAT_VERSION or str(manifest.get("schema", "")) > migrate.REVISION:
        raise InputError(
            f"the backup {folder} was made by a newer release: install that release first"
        )
    return manifest


def open_copy(node: Node, folder: Path, name: str) -> AbstractContextManager[Node]:
    url = URL.create("sqlite", database=str(folder.absolute() / name))
    place = {"data_dir": folder, "database_url": SecretStr(url.render_as_string())}
    return connect(node.settings.model_copy(update=place))


def copy_images(named: NamedFiles, source: Store, target: Store) -> Copied:
    """Copy the stored files that the target lacks or has damaged, each checked by its hash."""
    copied = Copied()
    for stored, sha256 in track(named.sha256.items(), "Copying the images"):
        if target.fault(stored, sha256):
            if fault := source.fault(stored, sha256):
                copied.faults[stored] = fault
                continue
            try:
                content = source.path(stored).read_bytes()
            except FileNotFoundError:
                copied.faults[stored] = f"the stored file {stored} has just been removed"
                continue
            target.write(content, stored)
        copied.files += 1
    return copied


def _removed_since(node: Node, copied: Copied) -> list[str]:
    """Return the files that retention or an erasure took meanwhile. They are no faults."""
    with node.database.read() as tx:
        removed = [
            stored
            for stored in copied.faults
            if not tx.any(select(objects.c.id).where(objects.c.path == stored, KEPT_FILE))
        ]
    for stored in removed:
        del copied.faults[stored]
    return removed


def _write_manifest(backup: Store, manifest: dict[str, object]) -> None:
    with backup.scratch_file(f"{json.dumps(manifest)}\n".encode()) as partial:
        sync(partial)
        partial.replace(backup.root / MANIFEST_FILE)
    sync(backup.root)
