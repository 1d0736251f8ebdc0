"""Which results are wanted, as conditions on the tables behind the views."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from sqlalchemy import ColumnElement, exists, false, select

from laserscar_pacs.db import cameras, patient_index, registry
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.schema.waiting import AWAITS_REVIEW
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import receipts, standing_eyes, standing_images, studies
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import EyeVerdict, ImageVerdict, Level, Pathway, Side

Condition = ColumnElement[bool]

VERDICTS = tuple(dict.fromkeys(map(str, [*ImageVerdict, *EyeVerdict])))


@dataclass(frozen=True)
class Filters:
    """Which results are wanted. A result must meet every filter that is given.

    `verdict`, `side` and `camera` must all hold for one eye, or for one image.
    """

    patient: str | None = None
    """Exactly this patient ID. If nothing is filed under it, the filter matches another spelling,
    an Other Patient ID, or an ID that was merged away.
    """
    accession: str | None = None
    """Exactly this accession number."""
    study: str | None = None
    """Exactly this Study Instance UID."""
    since: date | None = None
    """The first study date."""
    until: date | None = None
    """The last study date, which is included."""
    pathway: Pathway | None = None
    """The study's pathway."""
    verdict: str | None = None
    """The standing verdict. `present` and `absent` mean the image's verdict when you ask for
    images, and otherwise the eye's.
    """
    side: Side | None = None
    """The side of the eye or the image."""
    camera: str | None = None
    """Any part of a camera's name, in any letter case."""
    model: str | None = None
    """The model whose result stands, by its name or the start of its hash."""
    awaits_review: bool | None = None
    """Whether the study is on the worklist."""

    def __post_init__(self) -> None:
        for name, allowed in (("verdict", VERDICTS), ("pathway", Pathway), ("side", Side)):
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"{name} must be one of: {', '.join(allowed)}")
        check_period(self.since, self.until)


def check_period(since: date | None, until: date | None) -> None:
    if since and until and since > until:
        raise InputError(f"the dates are the wrong way round: {since} to {until}")


def conditions(tx: Transaction, level: Level, filters: Filters) -> Iterator[Condition]:
    """Return the filters as SQL conditions, for rows of this level joined to their studies."""
    if filters.patient is not None:
        yield _of_patient(tx, level, filters.patient)
    for column, wanted in (
        (studies.c.accession_number, filters.accession),
        (studies.c.study_instance_uid, filters.study),
        (studies.c.pathway, filters.pathway),
        (studies.c.model_hash, filters.model and registry.find(tx, filters.model).hash),
    ):
        if wanted is not None:
            yield column == wanted
    if filters.awaits_review is not None:
        yield AWAITS_REVIEW if filters.awaits_review else ~AWAITS_REVIEW
    if filters.since:
        yield studies.c.study_date >= filters.since
    if filters.until:
        yield studies.c.study_date <= filters.until
    names = cameras.names_containing(tx, filters.camera) if filters.camera else None
    yield from [false()] if names == [] else _within_study(level, filters, names)


def _of_patient(tx: Transaction, level: Level, patient_id: str) -> Condition:
    """Select what is filed under exactly this ID; if nothing is, what the index finds for it."""
    # In a held study each image keeps the patient that it named.
    filed = receipts.c.patient_id if level is Level.IMAGE else studies.c.patient_id
    if tx.any(select(filed).where(filed == patient_id).limit(1)):
        return filed == patient_id
    return patient_index.has_id(patient_id) & (studies.c.state != StudyState.HELD)


def _within_study(
    level: Level, filters: Filters, camera_names: list[str] | None
) -> list[Condition]:
    """Return the conditions on verdict, side and camera, all for one eye or image."""
    image, eye = standing_images.c, standing_eyes.c
    of_image: list[Condition] = []
    of_eye: list[Condition] = []
    if camera_names:
        of_image.append(image.camera.in_(camera_names))
    if filters.verdict == EyeVerdict.UNDETERMINED or (
        filters.verdict in tuple(EyeVerdict) and level is not Level.IMAGE
    ):
        of_eye.append(eye.verdict == filters.verdict)
    elif filters.verdict:
        of_image.append(image.verdict == filters.verdict)
    if filters.side:
        by_eye = of_eye or level is Level.EYE
        (of_eye if by_eye else of_image).append(
            (eye if by_eye else image).laterality == filters.side
        )

    same_eye = (image.study_id == eye.study_id) & (image.laterality == eye.laterality)
    images = select(image.study_id)
    if level is Level.IMAGE:
        return of_image + ([exists().where(same_eye, *of_eye)] if of_eye else [])
    if level is Level.STUDY and not of_eye:
        in_study = images.where(image.study_id == studies.c.id, *of_image)
        return [in_study.exists()] if of_image else []
    if of_image:
        of_eye.append(images.where(same_eye, *of_image).exists())
    return of_eye if level is Level.EYE else [exists().where(eye.study_id == studies.c.id, *of_eye)]
