"""Bring a node back from a backup. It sends nothing until a person releases it."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sqlalchemy import func, select

from laserscar_pacs.db import audit, dumps, site
from laserscar_pacs.db.database import SQLITE_FILE, in_batches
from laserscar_pacs.db.dumps import DUMP_FILE
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.db.tables import (
    KEPT_FILE,
    audit_events,
    heartbeats,
    logins,
    objects,
    outbox,
    queue,
    studies,
)
from laserscar_pacs.errors import BundleError, InputError, StorageError
from laserscar_pacs.jobs.delivery.resend import refuse_stale_results
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.backup import (
    PARTIAL,
    Copied,
    NamedFiles,
    copy_images,
    open_copy,
    read_manifest,
)
from laserscar_pacs.jobs.operations.upgrade import upgrade_site
from laserscar_pacs.jobs.prepare import is_intact, stored_bundle
from laserscar_pacs.jobs.store import Store, sync
from laserscar_pacs.support.hashing import file_sha256


def restore(node: Node, folder: Path, actor: str) -> Copied:
    """Restore a backup into an empty database. Half a restore is no node, and can be run again."""
    manifest = read_manifest(folder)
    if "schema" not in manifest:
        raise InputError(f"the backup {folder} was never finished")
    is_dump = manifest.get("database") == DUMP_FILE
    if is_dump and node.database.file:
        raise InputError(
            f"{folder} is a backup of PostgreSQL: set database_url to an empty PostgreSQL database"
        )
    if not (is_dump or node.database.file):
        raise InputError(
            f"{folder} is a backup of SQLite: restore it without database_url, "
            "and then run `laserscar db move`"
        )
    finish = partial(_finish, Store(folder), manifest.get("removed", []), actor)
    try:
        if node.database.file:
            return _restore_sqlite(node, folder / SQLITE_FILE, node.database.file, finish)
        return _restore_postgresql(node, folder / DUMP_FILE, finish)
    except OSError as error:
        raise StorageError(f"cannot restore {folder}: {error.strerror}") from None


def _restore_sqlite(node: Node, copy: Path, file: Path, finish: Callable[[Node], Copied]) -> Copied:
    if file.exists():
        raise InputError(f"{file} exists: stop the node, and move its data folder aside")
    node.store.prepare()
    unfinished = node.store.root / PARTIAL
    for leftover in (f"{each}{end}" for each in (file, unfinished) for end in ("-wal", "-shm")):
        Path(leftover).unlink(missing_ok=True)
    unfinished.touch(mode=0o600)
    shutil.copyfile(copy, unfinished)
    with open_copy(node, node.store.root, PARTIAL) as restored:
        with restored.database.read() as tx:
            dumps.check_sqlite(tx)
        copied = finish(restored)
    sync(unfinished)
    shutil.move(unfinished, file)
    sync(file.parent)
    return copied


def _restore_postgresql(node: Node, dump: Path, finish: Callable[[Node], Copied]) -> Copied:
    attempt = f"{file_sha256(dump)} {node.database.name}"
    is_empty = dumps.is_empty(node.database)
    if not is_empty and node.store.unfinished_restore() != attempt:
        raise InputError(f"database {node.database.name} is not empty: give a new, empty one")
    with node.store.restoring(attempt):
        if is_empty:
            dumps.load_postgresql(node.database, dump)
        return finish(node)


def _finish(backup: Store, removed: Sequence[str], actor: str, node: Node) -> Copied:
    """Hold a restored database, and give it the files that it names."""
    for folder in backup.root.glob("models/*/"):  # as they are: `hold` converts an older format
        if not is_intact(node, folder.name):
            node.store.keep_model(
                folder.name, folder, sorted(each.name for each in folder.iterdir())
            )
    hold(node, actor)
    with node.database.write() as tx:
        for paths in in_batches(removed):
            gone = objects.update().where(KEPT_FILE, objects.c.path.in_(paths))
            tx.execute(gone.values(deleted_at=tx.now))
        named = NamedFiles.read(tx)
    copied = copy_images(named, backup, node.store)
    for model_hash in named.model_hashes:
        try:
            stored_bundle(node, model_hash)
        except BundleError as error:
            copied.faults[model_hash] = str(error)
    return copied


def hold(node: Node, actor: str) -> None:
    """Mark a database as a restored one, and bring it and its models up to this release."""
    if migrate.stored_revision(node.database) is None:
        migrate.require_current(node.database)
    upgrade_site(node)
    with node.database.write() as tx:
        last_known = site.held_since(tx) or tx.scalar(select(func.max(audit_events.c.at)))
        # Past any cursor that was handed out since the backup, so that every study comes again.
        site.update(tx, held_since=last_known or tx.now, last_change=int(tx.now.timestamp() * 1000))
        tx.execute(studies.update().values(change_number=None))
        for table in (heartbeats, logins):
            tx.execute(table.delete())
        for table in (queue, outbox):
            leased = table.update().where(table.c.lease_token.is_not(None))
            tx.execute(leased.values(lease_token=None, due_at=tx.now))
        refuse_stale_results(tx)
        audit.record(tx, audit.Action.RESTORED, None, actor)


def release(node: Node, actor: str) -> None:
    with node.database.write() as tx:
        if not site.held_since(tx):
            raise InputError("the node is not held after a restore, so there is nothing to release")
        site.update(tx, held_since=None)
        tx.execute(studies.update().values(change_number=None))  # they are offered only now
        audit.record(tx, audit.Action.RELEASED, None, actor)
