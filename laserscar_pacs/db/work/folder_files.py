"""What has become of each file in the watched folders."""

from collections.abc import Collection
from dataclasses import asdict

from sqlalchemy import func, select

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import FolderFileRow, folder_files

_own = folder_files.c


def of_folder(tx: Transaction, name: str) -> list[FolderFileRow]:
    return tx.rows(FolderFileRow, select(folder_files).filter_by(folder=name))


def put(tx: Transaction, row: FolderFileRow) -> None:
    tx.insert_if_new(folder_files, **asdict(row))
    tx.execute(folder_files.update().filter_by(folder=row.folder, key=row.key).values(asdict(row)))


def forget(tx: Transaction, name: str, keys: Collection[str]) -> None:
    for key in keys:
        tx.execute(folder_files.delete().filter_by(folder=name, key=key))


def count_problems(tx: Transaction, name: str) -> list[tuple[str, int]]:
    """Return each reason for which a folder's files were not taken in, with their number."""
    stuck = select(_own.problem, func.count()).where(_own.problem.is_not(None), _own.folder == name)
    return tx.tuples(stuck.group_by(_own.problem).order_by(_own.problem))
