"""What a model says of stored studies by itself, without reviews or history. Nothing is stored."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import bindparam, select

from laserscar_pacs.db import scores, tables
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.db.tables import ITS_SCORE, ScoreRow, objects, receipts, standing_images
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.frame_scores import score_frames
from laserscar_pacs.jobs.pipeline.stored_logits import LogitFinder
from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.rules.coverage import Coverage
from laserscar_pacs.rules.eyes import judge_eyes
from laserscar_pacs.rules.protocol import VisitProtocol, are_same_picture
from laserscar_pacs.rules.triage import (
    Defect,
    EyeVerdict,
    ImageFinding,
    ImageScore,
    Side,
    Thresholds,
    judge_image,
)
from laserscar_pacs.support.progress import track

if TYPE_CHECKING:
    from laserscar_pacs.model.ensemble import Ensemble


_image, _score = standing_images.c, tables.scores.c
_PHOTOGRAPHS = (
    select(*_image["study_id", "object_id", "frame"], objects.c.path, _image.laterality)
    .add_columns(_image.camera, receipts.c.may_be_document, _image.looks_like_other_eye)
    .add_columns(objects.c.deleted_at.is_(None), *_score["probability", "ceiling", "sketch"])
    .add_columns(*_score["defect_kind", "defect_reason", "defect_cause", "field"])
    .add_columns(_score.macula.is_not(None))
    .join_from(standing_images, tables.scores, ITS_SCORE)
    .join(objects, objects.c.id == _image.object_id)
    .join(receipts, receipts.c.object_id == _image.object_id)
    .where(_image.study_id.in_(bindparam("values")))
)
_SIDES = {side.value: side for side in Side}


class _StandingScore(NamedTuple):
    """As much of a stored score as the rules read."""

    probability: float | None
    ceiling: float | None
    sketch: str | None
    defect: Defect | None
    coverage: Coverage | None


@lru_cache(1024)
def _gate_answers(stored: tuple[Any, ...]) -> tuple[Defect | None, Coverage | None]:
    """Return a score's defect and coverage. No rule asks where in the picture the macula is."""
    kind, reason, cause, field, shows_macula = stored
    coverage = tables.stored_coverage(field, None, [0.5, 0.5] if shows_macula else None)
    return tables.stored_defect(kind, reason, cause), coverage


class ScoredPhotograph(NamedTuple):
    """One photograph, with what is needed to judge it at any thresholds."""

    object_id: int
    frame: int
    path: str
    side: Side
    camera: str
    may_be_document: bool
    score: ImageScore
    looks_like_other_eye: bool = False
    has_pixels: bool = True

    def finding(self, thresholds: Thresholds, protocol: VisitProtocol) -> ImageFinding:
        document = self.may_be_document and self.side is Side.UNKNOWN
        return judge_image(
            self.score,
            thresholds,
            may_be_document=document,
            leave_out_unjudged_widefield=protocol.leave_out_unjudged_widefield,
        )


class StudyPhotographs(tuple[ScoredPhotograph, ...]):
    """The photographs of one study, which can be judged under many settings."""

    def pattern(self, thresholds: Thresholds) -> Hashable:
        """Return what is equal only for studies whose photographs the rules cannot tell apart.

        The rules never use a score except to compare it with the thresholds, and never use a
        sketch except to find copies. So a large site has only a few hundred patterns.
        """
        traits, numbers = self._traits
        cuts = thresholds.absent_below, thresholds.present_from
        return traits, *[bisect_right(cuts, number) for number in numbers]

    @cached_property
    def _traits(self) -> tuple[Hashable, list[float]]:
        """What no threshold changes, and the numbers that are compared with the thresholds."""
        traits: list[Hashable] = []
        numbers: list[float] = []
        for shot in self:
            score, coverage = shot.score, shot.score.coverage
            has_score = score.probability is not None and math.isfinite(score.probability)
            field = coverage and (coverage.field, coverage.shows_macula)
            about = shot.side, shot.may_be_document, shot.looks_like_other_eye
            traits.append((*about, has_score, score.defect, field))
            numbers += (probability := score.probability or 0), max(probability, score.ceiling or 0)
        sketches = [shot.score.sketch for shot in self]
        if any(are_same_picture(*pair) for pair in combinations(sketches, 2)):
            traits += sketches
        return tuple(traits), numbers


class EyeJudge:
    """Judges many studies under one protocol, and asks the rules once for each pattern."""

    def __init__(self, protocol: VisitProtocol) -> None:
        self._protocol, self._known = protocol, dict[Hashable, Mapping[Side, EyeVerdict]]()

    def verdicts(
        self, shots: StudyPhotographs, thresholds: Thresholds
    ) -> Mapping[Side, EyeVerdict]:
        """Return the verdict on each eye that these photographs show."""
        if (found := self._known.get(pattern := shots.pattern(thresholds))) is None:
            findings = [(shot.side, shot.finding(thresholds, self._protocol)) for shot in shots]
            eyes = judge_eyes(findings, self._protocol)
            found = self._known[pattern] = {side: eye.verdict for side, eye in eyes.items()}
        return found


def standing_shots(tx: Transaction, study_ids: Collection[int]) -> dict[int, StudyPhotographs]:
    """Return the photographs of each study that has any, as its standing model scored them."""
    found = defaultdict(list)
    for ids in track(list(in_batches(study_ids)), "Reading the scores"):
        for row in tx.tuples(_PHOTOGRAPHS, values=ids):
            study_id, object_id, frame, path, side, camera, document, other_eye, kept = row[:9]
            score = _StandingScore._make(row[9:12] + _gate_answers(row[12:]))
            found[study_id].append(
                ScoredPhotograph(
                    object_id, frame, path, _SIDES[side], camera, document, score, other_eye, kept
                )
            )
    # An object and a frame come first in each, and no two are the same.
    return {study_id: StudyPhotographs(sorted(its)) for study_id, its in found.items()}


def with_stored_scores(
    tx: Transaction, model_hash: str, shots: Mapping[int, StudyPhotographs]
) -> dict[int, StudyPhotographs]:
    """Return the studies whose photographs this model has all scored, with its scores."""
    found = {}
    for ids in track(list(in_batches(shots)), "Reading the model's scores"):
        stored = scores.by_object(tx, model_hash, tables.scores.c.study_id.in_(ids))
        for study_id in ids:
            if all(shot.object_id in stored for shot in shots[study_id]):
                found[study_id] = _with_scores(shots[study_id], stored)
    return found


def _with_scores(
    shots: Sequence[ScoredPhotograph], by_object: Mapping[int, Sequence[ScoreRow | FrameScore]]
) -> StudyPhotographs:
    def score_of(shot: ScoredPhotograph) -> ImageScore:
        same = (each for each in by_object[shot.object_id] if each.frame == shot.frame)
        return next(same, FrameScore(shot.frame, None))

    return StudyPhotographs(shot._replace(score=score_of(shot)) for shot in shots)


class OtherModel:
    """A model that need not be a study's own. It scores what it has no stored score for."""

    def __init__(self, node: Node, bundle: Bundle) -> None:
        self._node, self.bundle, self._logits = node, bundle, LogitFinder(node)

    def rescore(
        self, tx: Transaction, study_id: int, shots: Sequence[ScoredPhotograph]
    ) -> StudyPhotographs | None:
        """Return the same photographs with this model's scores; None if pixels are gone."""
        stored = scores.by_object(tx, self.bundle.hash, tables.scores.c.study_id == study_id)
        paths = {s.object_id: self._node.store.path(s.path) for s in shots}
        known = self._logits.reusable(tx, self.bundle.manifest, paths.keys() - stored.keys())
        unscored = [each for each in paths if each not in stored and each not in known.objects]
        size = self.bundle.input_size
        try:
            files = [list(read_photographs(paths[each], size)) for each in unscored]
        except FileNotFoundError:
            return None
        frames = score_frames(self._ensemble, files, known.crops) if files else []
        fresh = dict(zip(unscored, frames, strict=True))
        return _with_scores(shots, {**stored, **known.objects, **fresh})

    @cached_property
    def _ensemble(self) -> "Ensemble":
        from laserscar_pacs.model.ensemble import Ensemble

        return Ensemble(self.bundle, self._node.settings.worker, self._node.settings.triage)
