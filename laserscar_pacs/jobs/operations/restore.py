"""Bring a node back from a backup. It sends nothing until a person releases it."""

import shutil
from pathlib import Path

from sqlalchemy import func, select

from laserscar_pacs.db import audit, site
from laserscar_pacs.db.database import SQLITE_FILE
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.db.tables import audit_events, heartbeats, logins, outbox, queue, studies
from laserscar_pacs.errors import InputError, StorageError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.backup import (
    PARTIAL,
    Copied,
    copy_files,
    open_copy,
    read_manifest,
)
from laserscar_pacs.jobs.store import Store, sync


def restore(node: Node, folder: Path, actor: str) -> Copied:
    """Restore a backup into an empty data folder.

    The database comes last, so that half a restore is no node, and can be run again.
    """
    file = node.database.file
    if not file:
        raise InputError("PostgreSQL is restored with pg_restore: see docs/backup.md")
    if "schema" not in read_manifest(folder):
        raise InputError(f"the backup {folder} was never finished")
    if file.exists():
        raise InputError(f"{file} exists: stop the node, and move its data folder aside")
    node.store.prepare()
    partial = node.store.root / PARTIAL
    try:
        for leftover in (f"{each}{end}" for each in (file, partial) for end in ("-wal", "-shm")):
            Path(leftover).unlink(missing_ok=True)
        partial.touch(mode=0o600)
        shutil.copyfile(folder / SQLITE_FILE, partial)
        with open_copy(node, node.store.root, PARTIAL) as snapshot:
            hold(snapshot, actor)
            copied = copy_files(snapshot, Store(folder))
        sync(partial)
        shutil.move(partial, file)
        sync(file.parent)
    except OSError as error:
        raise StorageError(f"cannot restore {folder}: {error.strerror}") from None
    return copied


def hold(node: Node, actor: str) -> None:
    """Mark a database as a restored one, and migrate it to this release."""
    if migrate.stored_revision(node.database) is None:
        migrate.require_current(node.database)
    migrate.upgrade(node.database)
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
        audit.record(tx, audit.Action.RESTORED, None, actor)


def release(node: Node, actor: str) -> None:
    with node.database.write() as tx:
        if not site.held_since(tx):
            raise InputError("the node is not held")
        site.update(tx, held_since=None)
        tx.execute(studies.update().values(change_number=None))  # they are offered only now
        audit.record(tx, audit.Action.RELEASED, None, actor)
