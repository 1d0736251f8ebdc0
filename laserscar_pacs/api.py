"""The Python API: the queries of `laserscar results` and `stats`, and scoring a file.

with open_results("laserscar.toml") as results:
    for eye in results.eyes(Filters(verdict="present")):
        print(eye.patient_id, eye.laterality)
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from laserscar_pacs.config import WorkerSettings, load_settings
from laserscar_pacs.db.search import events, results
from laserscar_pacs.db.search.events import Event
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.search.records import EyeResult, ImageResult, StudyResult
from laserscar_pacs.errors import InputError, LaserscarError
from laserscar_pacs.inference.bundle import read_bundle, shipped_bundle_path
from laserscar_pacs.jobs.analysis.stats import Stats, read_stats
from laserscar_pacs.jobs.node import Node, open_node
from laserscar_pacs.rules.triage import Level, Pathway, Side

if TYPE_CHECKING:
    from laserscar_pacs.jobs.pipeline.frame_scores import FileResult

__all__ = [
    "Event",
    "EyeResult",
    "Filters",
    "ImageResult",
    "LaserscarError",
    "Model",
    "Pathway",
    "Results",
    "Side",
    "Stats",
    "StudyResult",
    "open_results",
]

_ALL = Filters()


@dataclass(frozen=True)
class Results:
    """Rows are streamed, oldest first. Nothing here changes the database."""

    _node: Node

    def images(self, filters: Filters = _ALL) -> Iterator[ImageResult]:
        with self._node.database.read() as tx:
            yield from (ImageResult(**row) for row in results.rows(tx, Level.IMAGE, filters))

    def eyes(self, filters: Filters = _ALL) -> Iterator[EyeResult]:
        with self._node.database.read() as tx:
            yield from (EyeResult(**row) for row in results.rows(tx, Level.EYE, filters))

    def studies(self, filters: Filters = _ALL) -> Iterator[StudyResult]:
        with self._node.database.read() as tx:
            yield from (StudyResult(**row) for row in results.rows(tx, Level.STUDY, filters))

    def history(self, filters: Filters) -> Iterator[Event]:
        """Every score, review, correction, report and delivery of the matching studies."""
        with self._node.database.read() as tx:
            yield from events.find(tx, filters)

    def stats(self, since: date | None = None, until: date | None = None) -> Stats:
        with self._node.database.read() as tx:
            return read_stats(tx, since, until)


@contextmanager
def open_results(config: str | Path | None = None) -> Iterator[Results]:
    """`config` is the node's settings file. LASERSCAR_* variables override it."""
    with open_node(load_settings(Path(config) if config else None)) as node:
        yield Results(node)


class Model:
    """A bundle, loaded once. The default is the shipped one."""

    def __init__(self, folder: str | Path | None = None, device: str = "auto") -> None:
        from laserscar_pacs.inference.ensemble import Ensemble

        bundle = read_bundle(Path(folder or shipped_bundle_path()))
        self._ensemble = Ensemble(bundle, WorkerSettings.model_construct(device=device))

    def score(self, file: str | Path) -> "FileResult":
        """The `probability`, `verdict` and `reason` that `laserscar score` gives for a file."""
        from laserscar_pacs.jobs.pipeline.frame_scores import score_files

        if not Path(file).is_file():
            raise InputError(f"no such file: {file}")
        return next(score_files(self._ensemble, [Path(file)]))
