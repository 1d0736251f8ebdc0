"""A step of `db upgrade`: sketch the photographs that release 0.1.0 scored without a sketch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from sqlalchemy import exists, func, select

from laserscar_pacs.db import marks, studies
from laserscar_pacs.db.database import in_batches
from laserscar_pacs.db.tables import image_marks, objects, scores
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.imaging.sketch import SKETCH_LENGTH, sketch
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.progress import track


def add_missing_sketches(node: Node, say: Callable[[str], None]) -> None:
    """Decode each such photograph once. It may be stopped and run again, even while serving."""
    scored, mark = exists().where(scores.c.object_id == objects.c.id), image_marks.c
    done = exists().where(mark.study_id == objects.c.study_id)
    query = select(objects.c.study_id, objects.c.path).where(
        objects.c.deleted_at.is_(None),
        scored.where(scores.c.crop_fingerprint.is_not(None)),
        ~scored.where(scores.c.sketch.is_not(None)),
        ~done.where(func.length(mark.mark) == SKETCH_LENGTH),
    )
    with node.database.read() as tx:
        files = tx.tuples(query.order_by(objects.c.study_id))
    paths = {key: [path for _, path in its] for key, its in groupby(files, lambda row: row[0])}
    if files:
        say(
            f"Reading {len(files):,} older photographs, so that the node can recognise copies of "
            "them in a model's training data. You can start the node meanwhile."
        )
    with ThreadPoolExecutor(node.settings.worker.thread_count) as pool:
        for ids in track(list(in_batches(paths)), "Sketching older photographs"):
            made = dict(zip(ids, pool.map(lambda n: _sketch(node, paths[n]), ids), strict=True))
            with node.database.write() as tx:
                for study_id in studies.by_id(tx, ids):  # one may have been erased meanwhile
                    for each in made[study_id]:
                        marks.add(tx, study_id, each)


def _sketch(node: Node, paths: list[str]) -> list[str]:
    files = [file for file in map(node.store.path, paths) if file.exists()]  # `verify` lists others
    frames = (frame for file in files for frame in read_photographs(file, GATE_SIZE))
    return [sketch(frame.gate_crop) for frame in frames if frame.gate_crop is not None]
