"""Compare the store with the database. Nothing is changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select

from laserscar_pacs.db import registry
from laserscar_pacs.db.tables import KEPT_FILE, objects
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.orphans import orphaned_files
from laserscar_pacs.jobs.prepare import is_intact
from laserscar_pacs.support.progress import track

PAGE = 500


@dataclass(frozen=True)
class Discrepancy:
    """A file on which the store and the database disagree."""

    kind: str  # missing, damaged or orphan
    file: str
    sop_instance_uid: str | None = None


def verify_store(node: Node) -> Iterator[Discrepancy]:
    yield from _faulty_files(node)
    yield from _faulty_models(node)
    yield from (Discrepancy("orphan", name) for name in orphaned_files(node))
    with node.database.read() as tx:
        yesterday = tx.now - timedelta(days=1)
    yield from (Discrepancy("orphan", name) for name in node.store.leftovers(yesterday))


def _faulty_files(node: Node) -> Iterator[Discrepancy]:
    with node.database.read() as tx:
        total = tx.scalar(select(func.count()).where(KEPT_FILE))
    for _, path, sha256, uid in track(_kept_files(node), "Checking the stored files", total):
        if node.store.fault(path, sha256):
            kind = "damaged" if node.store.path(path).exists() else "missing"
            yield Discrepancy(kind, path, uid)


def _kept_files(node: Node) -> Iterator[tuple[int, str, str, str]]:
    own = objects.c
    kept = select(own.id, own.path, own.sha256, own.sop_instance_uid).where(KEPT_FILE)
    last = 0
    while True:
        with node.database.read() as tx:
            rows = tx.tuples(kept.where(own.id > last).order_by(own.id).limit(PAGE))
        if not rows:
            return
        yield from rows
        last = rows[-1][0]


def _faulty_models(node: Node) -> Iterator[Discrepancy]:
    with node.database.read() as tx:
        hashes = registry.hashes(tx)
    for model_hash in hashes:
        if not is_intact(node, model_hash):
            folder = node.store.bundle_folder(model_hash)
            kind = "damaged" if folder.exists() else "missing"
            yield Discrepancy(kind, folder.relative_to(node.store.root).as_posix())
