"""Compare the store with the database. Nothing is changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from sqlalchemy import select

from laserscar_pacs.db.tables import KEPT_FILE, models, objects
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.prepare import is_intact

PAGE = 500


@dataclass(frozen=True)
class Discrepancy:
    kind: str  # missing, damaged or orphan
    file: str
    sop_instance_uid: str | None = None


def verify_store(node: Node) -> Iterator[Discrepancy]:
    yield from _faulty_files(node)
    yield from _faulty_models(node)
    yield from _orphans(node)
    with node.database.read() as tx:
        yesterday = tx.now - timedelta(days=1)
    yield from (Discrepancy("orphan", name) for name in node.store.leftovers(yesterday))


def _faulty_files(node: Node) -> Iterator[Discrepancy]:
    own = objects.c
    kept = select(own.id, own.path, own.sha256, own.sop_instance_uid).where(KEPT_FILE)
    last = 0
    while True:
        with node.database.read() as tx:
            rows = tx.tuples(kept.where(own.id > last).order_by(own.id).limit(PAGE))
        if not rows:
            return
        for _, path, sha256, uid in rows:
            if node.store.fault(path, sha256):
                kind = "damaged" if node.store.path(path).exists() else "missing"
                yield Discrepancy(kind, path, uid)
        last = rows[-1][0]


def _faulty_models(node: Node) -> Iterator[Discrepancy]:
    with node.database.read() as tx:
        hashes = tx.execute(select(models.c.hash)).scalars().all()
    for model_hash in hashes:
        if not is_intact(node, model_hash):
            folder = node.store.bundle_folder(model_hash)
            kind = "damaged" if folder.exists() else "missing"
            yield Discrepancy(kind, folder.relative_to(node.store.root).as_posix())


def _orphans(node: Node) -> Iterator[Discrepancy]:
    """Yield files that a crash left between moving and committing. They were never acknowledged."""
    names = node.store.names()
    while page := list(islice(names, PAGE)):
        with node.database.read() as tx:
            query = select(objects.c.path).where(objects.c.path.in_(page))
            known = set(tx.execute(query.where(objects.c.deleted_at.is_(None))).scalars())
        yield from (Discrepancy("orphan", name) for name in page if name not in known)
