"""Two models side by side, on the studies that both have scored. Nothing is changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from sqlalchemy import exists, select

from laserscar_pacs.db import grades, patient_index, registry, reviews, studies, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.registry import RegisteredModel
from laserscar_pacs.db.scores import has_image, unscored_by
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import scores
from laserscar_pacs.errors import InputError
from laserscar_pacs.jobs.analysis.graded import graded_eyes
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.study_triage import Judgement, triage_study
from laserscar_pacs.jobs.prepare import find_site_model, stored_bundle
from laserscar_pacs.jobs.trained_on import patient_of, trained_on
from laserscar_pacs.measure.accuracy import Accuracy, Case, measure_accuracy
from laserscar_pacs.measure.rates import Rate, rate_of
from laserscar_pacs.rules.reviewing import Decider
from laserscar_pacs.rules.triage import EyeVerdict, ImageVerdict, Pathway
from laserscar_pacs.support.progress import track

_TRUTH = {"present": True, "absent": False}


@dataclass(frozen=True)
class PathwayChange:
    """A study to which the two models give different pathways."""

    study_instance_uid: str
    patient_id: str
    study_date: date | None
    before: Pathway | None
    after: Pathway | None


@dataclass(frozen=True)
class Contender:
    """One of the two models, with its accuracy."""

    model: str
    name: str
    images: Accuracy
    eyes: Accuracy
    graded: Accuracy  # on the programme's grades, where the two above are on reviews


@dataclass(frozen=True)
class Comparison:
    """All that `laserscar models compare` reports."""

    baseline: Contender
    candidate: Contender
    studies: int
    image_agreement: Rate
    pathway_agreement: Rate
    image_changes: dict[str, int]
    pathway_changes: list[PathwayChange]
    reviewed_left_out: int  # studies of patients on whom either model was trained or calibrated
    graded_left_out: int  # eyes of such patients


@dataclass
class _Cases:
    """The cases on which one model is measured."""

    images: list[Case] = field(default_factory=list)
    eyes: list[Case] = field(default_factory=list)
    graded: list[Case] = field(default_factory=list)


def compare(node: Node, tx: Transaction, candidate: str | None, baseline: str | None) -> Comparison:
    """Compare two models: by default the shadow with the active one, or that with the last."""
    pair = _choose(node, tx, candidate, baseline)
    bundles = [stored_bundle(node, model.hash) for model in pair]
    given, ids = grades.standing(tx), _scored_by_both(tx, pair)
    labelled = {*tx.scalars(select(tables.reviews.c.study_id)), *(e[0] for e in given)}
    among = studies.by_id(tx, labelled.intersection(ids))
    seen = trained_on(tx, among.values(), bundles[0].trained_on + bundles[1].trained_on)
    verdicts: Counter[tuple[str, str]] = Counter()
    changes, cases, count, left_out = [], (_Cases(), _Cases()), 0, 0
    for old, new in _judgements(node, tx, pair, ids):
        study, count = old.study, count + 1
        after = {image.key: image.model_finding for image in new.images}
        for image in old.images:
            if image.model_finding and (other := after.get(image.key)):
                verdicts[image.model_finding.verdict, other.verdict] += 1
        if old.pathway != new.pathway:
            names = study.study_instance_uid, study.patient_id, study.study_date
            changes.append(PathwayChange(*names, old.pathway, new.pathway))
        if reviews.newest_id(tx, study.id):
            if study.id not in seen:
                for judgement, its_cases in zip((old, new), cases, strict=True):
                    _add_cases(its_cases, judgement, truth=old)
            else:
                left_out += 1
    differing = {f"{old} -> {new}": n for (old, new), n in verdicts.most_common() if old != new}
    fair = {eye: grade for eye, grade in given.items() if eye[0] in among and eye[0] not in seen}
    for bundle, its_cases in zip(bundles, cases, strict=True):
        its_cases.graded = [e.case for e in graded_eyes(node, tx, model=bundle, given=fair).eyes]
    first, second = (
        Contender(
            model.hash, model.name, *map(measure_accuracy, (its.images, its.eyes, its.graded))
        )
        for model, its in zip(pair, cases, strict=True)
    )
    return Comparison(
        baseline=first,
        candidate=second,
        studies=count,
        image_agreement=rate_of(verdicts.total() - sum(differing.values()), verdicts.total()),
        pathway_agreement=rate_of(count - len(changes), count),
        image_changes=differing,
        pathway_changes=changes,
        reviewed_left_out=left_out,
        graded_left_out=sum(study_id in seen for study_id, _ in given),
    )


def _choose(
    node: Node, tx: Transaction, candidate: str | None, baseline: str | None
) -> tuple[RegisteredModel, RegisteredModel]:
    line = registry.lineage(tx)
    name = candidate or registry.shadow_hash(tx) or (line[-1] if line else None)
    second = _registered(node, tx, name) if name else None
    others = [each for each in line if second and each != second.hash]
    if not second or not (baseline or others):
        raise InputError("there is no second model to compare: see `laserscar models shadow`")
    return _registered(node, tx, baseline or others[-1]), second


def _registered(node: Node, tx: Transaction, name: str) -> RegisteredModel:
    bundle = find_site_model(node, name)
    if model := registry.look_up(tx, bundle.hash):
        return model
    raise InputError(f"{bundle.name} has scored nothing here: see `laserscar models shadow`")


def _scored_by_both(
    tx: Transaction, pair: tuple[RegisteredModel, RegisteredModel]
) -> Sequence[int]:
    own = tables.studies.c
    query = select(own.id).where(own.state.in_([StudyState.REPORTED, StudyState.IN_PROGRESS]))
    for model in pair:
        scored = exists().where(scores.c.study_id == own.id, scores.c.model_hash == model.hash)
        query = query.where(scored, ~has_image(unscored_by(model.hash)))
    return tx.scalars(query.order_by(own.photographed_on.desc(), own.id.desc()))


def _judgements(
    node: Node, tx: Transaction, pair: tuple[RegisteredModel, RegisteredModel], ids: Sequence[int]
) -> Iterator[tuple[Judgement, Judgement]]:
    by_both = set(ids)
    for study_id in track(ids, "Comparing the models"):
        study = studies.get(tx, study_id)
        visits = patient_index.related_studies(tx, [study_id]) & by_both
        old, new = (triage_study(node, tx, study, model.hash, visits) for model in pair)
        if old.eyes or new.eyes:
            yield old, new


def _add_cases(cases: _Cases, judgement: Judgement, truth: Judgement) -> None:
    patient = patient_of(judgement.study)
    images = {image.key: image.model_finding for image in judgement.images}
    for image in truth.images:
        label = _TRUTH.get(image.finding.verdict) if image.finding else None
        if image.decided_by is Decider.PERSON and label is not None:
            said = images.get(image.key)
            verdict = said.verdict if said else ImageVerdict.UNGRADABLE
            cases.images.append(Case(patient, label, verdict))
    eyes = {eye.side: eye.model_verdict for eye in judgement.eyes}
    for eye in truth.eyes:
        if eye.decided_by is Decider.PERSON and eye.verdict in _TRUTH:
            cases.eyes.append(
                Case(patient, _TRUTH[eye.verdict], eyes.get(eye.side, EyeVerdict.UNDETERMINED))
            )
