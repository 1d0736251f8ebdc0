"""From decoded photographs to frame scores: the step that the worker and `score` share."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from laserscar_pacs.config import TriageSettings
from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.imaging.eligibility import may_be_document, skip_reason
from laserscar_pacs.imaging.photograph import Photograph, read_header, read_photographs
from laserscar_pacs.inference.bundle import fingerprint
from laserscar_pacs.triage import URGENCY, ImageVerdict, judge_image

if TYPE_CHECKING:
    from laserscar_pacs.inference.ensemble import Ensemble, Score


@dataclass(frozen=True)
class FileResult:
    """For a file of several frames: the frame that most needs attention."""

    file: Path
    probability: float | None
    verdict: ImageVerdict
    reason: str


def measure(ensemble: "Ensemble", files: Sequence[Sequence[Photograph]]) -> list[list[FrameScore]]:
    """Score every frame of every file as one batch."""
    crops = [frame.crop for file in files for frame in file if frame.crop is not None]
    scored = iter(ensemble.score(crops))
    return [[_frame_score(frame, scored) for frame in file] for file in files]


def judge_file(ensemble: "Ensemble", file: Path, settings: TriageSettings) -> FileResult:
    """What the node would say of this file. It never raises for the file's sake."""
    try:
        header = read_header(file)
        photographs = list(read_photographs(file, ensemble.bundle.input_size))
    except OSError as error:
        reason = f"the file cannot be read: {error.strerror}"
        return FileResult(file, None, ImageVerdict.UNGRADABLE, reason)
    [frames] = measure(ensemble, [photographs])
    if header is not None and (skipped := skip_reason(header)):
        return FileResult(file, frames[0].probability, ImageVerdict.SKIPPED, skipped)

    thresholds = settings.override(ensemble.bundle.thresholds)
    document = header is not None and may_be_document(header)
    results = []
    for frame in frames:
        finding = judge_image(frame.probability, thresholds, frame.defect, may_be_document=document)
        where = f"frame {frame.frame} of {len(frames)}: " if len(frames) > 1 else ""
        results.append(FileResult(file, frame.probability, finding.verdict, where + finding.reason))
    return min(results, key=lambda r: (URGENCY.index(r.verdict), -(r.probability or 0)))


def _frame_score(photograph: Photograph, scored: Iterator["Score"]) -> FrameScore:
    score = None if photograph.crop is None else next(scored)
    if not score or not photograph.field or not math.isfinite(score.probability):
        return FrameScore(photograph.frame, photograph.defect)
    scar_map = io.BytesIO()
    np.save(scar_map, score.scar_map, allow_pickle=False)
    return FrameScore(
        photograph.frame,
        photograph.defect,
        score.probability,
        score.member_probabilities,
        photograph.field.box,
        scar_map.getvalue(),
        fingerprint(np.asarray(photograph.crop).tobytes()),
    )
