"""Gather what the study page shows of each eye: its photographs, its review, and its past."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from laserscar_pacs.db import patient_index, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.registry import get as get_model
from laserscar_pacs.db.search import worklist
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import EyeRow, ReviewRow, StudyRow
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.evidence import is_suspected
from laserscar_pacs.jobs.pipeline.other_visits import imported_eyes, visits_of_patient
from laserscar_pacs.reporting.summary import next_step
from laserscar_pacs.rules.matching import Likeness
from laserscar_pacs.rules.reviewing import DecidedEye, Decider
from laserscar_pacs.rules.triage import EyeVerdict, ImageVerdict, Side
from laserscar_pacs.support.captions import EYE_TITLES
from laserscar_pacs.web.study_facts import ShownStudy
from laserscar_pacs.web.study_history import read_history

LOADED_AT_ONCE = 6  # of an eye's photographs; the rest load when they are looked at
EARLIER_VISITS, EARLIER_PHOTOGRAPHS = 20, 8
PERHAPS_VISITS = 10  # the newest, of patients who are perhaps the same


@dataclass(frozen=True)
class Photo:
    """One of the study's photographs, as the viewer shows it."""

    image: StandingImage
    study: StudyRow
    number: int  # among its eye's, from 1
    among: int

    @property
    def id(self) -> str:
        return f"{self.image.receipt.id}-{self.image.frame}"

    @property
    def address(self) -> str:
        return image_address(self.study.study_instance_uid, self.image.receipt.id, self.image.frame)

    @property
    def title(self) -> str:
        return f"{EYE_TITLES[self.image.side]}, image {self.number} of {self.among}"

    @property
    def loading(self) -> str:
        return "eager" if self.number <= LOADED_AT_ONCE else "lazy"

    @property
    def is_outlined(self) -> bool:
        return is_suspected(self.image)

    @property
    def score(self) -> float | None:
        """The model's probability, unless the image is ungradable, when it means nothing."""
        findings = (self.image.finding, self.image.model_finding)
        ungradable = any(each and each.verdict is ImageVerdict.UNGRADABLE for each in findings)
        return None if ungradable else self.image.probability

    @property
    def absence(self) -> str | None:
        """Why there is no picture to show, if there is none."""
        if removed := self.image.receipt.deleted_at:
            return f"This image was deleted on {removed.astimezone():%Y-%m-%d}."
        if not self.image.finding:
            return "This image is being scored, and appears when that is done."
        if self.image.probability is None:
            return "This image cannot be shown. Look at it in the PACS."
        return None


@dataclass(frozen=True)
class EarlierPhoto:
    """A photograph of the same eye from an earlier visit."""

    id: str
    address: str
    visit: StudyRow


@dataclass(frozen=True)
class EyeView:
    """All that the page shows of one eye."""

    side: Side
    photos: list[Photo]
    finding: DecidedEye | None
    next_step: str | None
    reviews: list[ReviewRow]  # of these photographs, oldest first
    earlier: list[EarlierPhoto]
    scarred_visits: list[StudyRow]
    imports: list[int]  # the corrections that list it as treated

    @property
    def title(self) -> str:
        return EYE_TITLES[self.side]

    @property
    def review(self) -> ReviewRow | None:
        """The latest review, if it speaks for the whole eye or history has overruled it."""
        if not self.reviews:
            return None
        latest, keys = self.reviews[-1], {photo.image.key for photo in self.photos}
        by_history = self.finding and self.finding.decided_by is Decider.HISTORY
        return latest if keys <= set(latest.images) or by_history else None

    @property
    def is_overruled(self) -> bool:
        """Whether the eye's verdict differs from what its grader last said."""
        return bool(self.review and self.finding and self.review.verdict != self.finding.verdict)


def image_address(study_instance_uid: str, receipt: int, frame: int) -> str:
    return f"/studies/{quote(study_instance_uid)}/images/{receipt}/{frame}"


def read_study(node: Node, tx: Transaction, shown: ShownStudy) -> dict[str, Any]:
    """Return the values for the page's template."""
    study = shown.study
    patient = studies.load_header(study.header)
    visits = visits_of_patient(node, tx, study)[::-1]
    visit_eyes = worklist.eyes_of(tx, (visit.id for visit in visits))
    earlier = [visit for visit in visits if _order(visit) < _order(study)]
    found = patient_index.find(tx, node.matcher, patient.patient)
    doubtful = [each for each in found if each.match.likeness is Likeness.PERHAPS]
    perhaps = {each.study_id for each in doubtful if each.study_id} - {study.id}
    eyes = [_eye(node, tx, shown, side, earlier, visit_eyes) for side in Side]
    return {
        "study": study,
        "patient": patient,
        "shown": shown,
        "judgement": shown.judgement,
        "held": shown.is_held,
        "eyes": [eye for eye in eyes if eye.photos or eye.side is not Side.UNKNOWN],
        "visits": visits,
        "visit_eyes": visit_eyes,
        "perhaps_visits": studies.oldest_first(tx, perhaps)[::-1][:PERHAPS_VISITS],
        "is_perhaps_imported": any(each.treated_eye_id for each in doubtful),
        "events": read_history(tx, study),
        "model": get_model(tx, study.model_hash),
    }


def _order(study: StudyRow) -> tuple[object, ...]:
    return study.photographed_on, study.study_time, study.id


def _eye(
    node: Node,
    tx: Transaction,
    shown: ShownStudy,
    side: Side,
    earlier: Sequence[StudyRow],
    visit_eyes: Mapping[int, Mapping[str, EyeRow]],
) -> EyeView:
    study, judgement, images = shown.study, shown.judgement, shown.photographs[side]
    eyes = () if shown.is_held else judgement.eyes
    finding = next((eye for eye in eyes if eye.side is side), None)
    keys = {image.key for image in images}
    by_history = finding and finding.decided_by is Decider.HISTORY
    is_settled = eyes and not judgement.unscored and (finding or not images)
    return EyeView(
        side,
        [Photo(image, study, number, len(images)) for number, image in enumerate(images, 1)],
        finding,
        next_step(judgement.finding, side) if is_settled else None,
        [review for review in shown.reviews if keys.intersection(review.images)],
        _earlier_photos(tx, earlier, side) if images and side is not Side.UNKNOWN else [],
        [visit for visit in earlier if _has_own_scars(visit_eyes[visit.id].get(side))],
        _imports(node, tx, study, side) if by_history else [],
    )


def _has_own_scars(eye: EyeRow | None) -> bool:
    return bool(eye and eye.verdict == EyeVerdict.PRESENT and eye.decided_by != Decider.HISTORY)


def _earlier_photos(tx: Transaction, earlier: Sequence[StudyRow], side: Side) -> list[EarlierPhoto]:
    # A held study's photographs may be another patient's.
    visits = [visit for visit in earlier if visit.state != StudyState.HELD][:EARLIER_VISITS]
    kept = worklist.viewable_images(tx, [visit.id for visit in visits], side)
    return [
        EarlierPhoto(
            f"{image.object_id}-{image.frame}",
            image_address(visit.study_instance_uid, image.object_id, image.frame),
            visit,
        )
        for visit in visits
        for image in kept
        if image.study_id == visit.id
    ][:EARLIER_PHOTOGRAPHS]


def _imports(node: Node, tx: Transaction, study: StudyRow, side: Side) -> list[int]:
    rows = imported_eyes(node, tx, study)
    return sorted({row.correction_id for row in rows if row.laterality == side})
