"""Copy a stopped SQLite site's database to PostgreSQL, and verify it. The source is only read."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from pydantic import SecretStr
from sqlalchemy import Table, func, select, text

from laserscar_pacs.db import tables
from laserscar_pacs.db.database import Database, Transaction
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.db.work import heartbeats
from laserscar_pacs.errors import DatabaseError, InputError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.progress import step

ROWS_A_STEP = 1000


def move_database(node: Node, url: str) -> dict[str, int]:
    """Copy every table in one transaction, and return the number of rows in each."""
    if not node.database.file:
        raise InputError("this site is on PostgreSQL already")
    settings = node.settings.model_copy(update={"database_url": SecretStr(url)})
    # The write lock keeps a node that starts meanwhile from changing anything.
    with closing(Database(settings)) as target, node.database.write() as source:
        if target.file:
            raise InputError("give a PostgreSQL URL, such as postgresql://user@host/name")
        if heartbeats.alive(source):
            raise InputError("the node is running: stop it first")
        migrate.upgrade(target)
        with target.write() as copy:
            copy.lock_name("schema")
            others = (each for each in tables.metadata.sorted_tables if each is not tables.site)
            if any(copy.any(select(each).limit(1)) for each in others):
                raise InputError(
                    f"database {target.name} holds a site already: give an empty database"
                )
            copy.execute(tables.site.delete())
            return {each.name: _copy(source, copy, each) for each in tables.metadata.sorted_tables}


def _copy(source: Transaction, copy: Transaction, table: Table) -> int:
    with step(
        f"Copying the table {table.name}", source.scalar(select(func.count()).select_from(table))
    ) as copying:
        for rows in _pages(source, table):
            copy.insert_many(table, rows)
            copying.advance(len(rows))
    count, digest = _summary(source, table)
    if _summary(copy, table) != (count, digest):
        raise DatabaseError(f"table {table.name} differs after copying, so nothing was moved")
    # An id is never used again, even if its row was erased.
    last = source.scalar(
        text("SELECT seq FROM sqlite_sequence WHERE name = :name"), name=table.name
    )
    if last:
        copy.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), last)))
    copy.execute(text(f"ANALYZE {table.name}"))
    return count


def _pages(tx: Transaction, table: Table) -> Iterator[Sequence[dict[str, Any]]]:
    found = tx.execute(select(table).execution_options(yield_per=ROWS_A_STEP))
    return ([dict(row) for row in page] for page in found.mappings().partitions())


def _summary(tx: Transaction, table: Table) -> tuple[int, int]:
    """Return the number of rows, and a digest of their values that no order changes."""
    count = digest = 0
    for rows in _pages(tx, table):
        count += len(rows)
        digest += sum(int.from_bytes(hashlib.sha256(repr(row).encode()).digest()) for row in rows)
    return count, digest
