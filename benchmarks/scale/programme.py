"""Invent 500 days of a screening programme.

Patients come back, cameras come and go, and graders review most doubtful eyes. The node's own rules
give the verdicts, except that they are not shown a patient's history.
"""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.imaging.sketch import SKETCH_LENGTH
from laserscar_pacs.reporting.summary import summarise
from laserscar_pacs.rules.coverage import Coverage, RetinalField
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.protocol import DEFAULT_PROTOCOL
from laserscar_pacs.rules.reviewing import Image, Review, review_eyes, review_images
from laserscar_pacs.rules.triage import (
    Defect,
    DefectCause,
    DefectKind,
    EyeVerdict,
    Side,
    StudyFinding,
    Thresholds,
    choose_pathway,
    judge_image,
)

DAYS = 500
IMAGES_A_GRADED_EYE = 5
VISITS_A_PATIENT = 2.5
SCHEMES = ["RRLL"] * 16 + ["RL", "RRRLL", "RRLLL", "RRRLLL"]
GRADERS = ["amal", "bea", "chidi", "dara", "eli"]
# Maker, model and serial number. The last two cameras send only in the first and the last days.
CAMERAS = [
    *(("Topcon", "NW400", f"98{n}") for n in range(4)),
    *(("Canon", "CR-2", f"30{n}") for n in range(3)),
    ("Zeiss", "Visucam", "771"),
    ("Kowa", "Nonmyd", "12"),
    ("Nidek", "AFC-330", "54"),
]
BLURRED = Defect(DefectKind.BLURRED, "the image is hazy or blurred", DefectCause.BLURRED)
_SYLLABLES = [consonant + vowel for consonant in "bklmnrst" for vowel in "ao"]
# What a photograph looks like to the model, with a probability for the thresholds 0.2 and 0.8.
_LOOKS = {"clear": 0.1, "blurred": 0.1, "doubtful": 0.5, "scarred": 0.9}
_OF_A_LASERED_EYE = ["scarred"] * 16 + ["doubtful"] * 2 + ["clear", "blurred"]
_OF_ANOTHER_EYE = ["clear"] * 186 + ["blurred"] * 8 + ["doubtful"] * 5 + ["scarred"]


class Person(NamedTuple):
    patient_id: str
    name: str
    born: str
    sex: str
    lasered: str  # the sides


class Photograph(NamedTuple):
    number: int  # among all of the site's
    side: str
    uid: str
    pixels_sha256: str
    probability: float
    sketch: str
    defect: Defect | None


class Revision(NamedTuple):
    """What one report says."""

    findings: list  # for each photograph: the model's, and a person's or None
    eyes: list
    pathway: str
    summary: str


@dataclass
class Visit:
    id: int
    header: StudyHeader
    at: datetime
    day: int  # since the programme began
    origin: str
    camera: tuple[str, str, str]
    photographs: list[Photograph]
    revisions: list[Revision]
    seconds: float  # until the first report
    truth: dict[str, str]  # by side, as are the next two
    reviews: dict[str, str]
    grades: dict[str, str]
    grader: str
    is_sampled: bool


class Programme:
    """The visits of one site. The same size always gives the same patients and results."""

    def __init__(self, images, model):
        self.images, self.model, self.chance = images, model, random.Random(images)
        self.today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        self.patients = []
        self._known = [int(mark, 16) for mark in model.trained_on if len(mark) == SKETCH_LENGTH]
        self._known.sort()
        self._taken = self._graded = self._visits = 0

    def visits(self):
        while self._taken < self.images:
            yield self._visit()

    def _visit(self):
        chance = self.chance
        self._visits += 1
        day, part = divmod(DAYS * self._taken, self.images)
        at = self.today - timedelta(DAYS - day, -8 * 3600 - 9 * 3600 * part // self.images)
        person = self._patient()
        header = StudyHeader(
            f"2.25.{chance.getrandbits(120)}",
            person.patient_id,
            patient_name=person.name,
            birth_date=person.born,
            sex=person.sex,
            accession_number=f"A{self._visits:08}",
            study_date=f"{at:%Y%m%d}",
            study_time=f"{at:%H%M%S}",
        )
        sides = chance.choice(SCHEMES)[: self.images - self._taken]
        truth = {side: "present" if side in person.lasered else "absent" for side in sides}
        looks = tuple(
            chance.choice(_OF_A_LASERED_EYE if side in person.lasered else _OF_ANOTHER_EYE)
            for side in sides
        )
        revisions, reviews = [_judge(sides, looks)], {}
        doubted = [eye.side for eye in revisions[0].eyes if eye.awaits_review]
        if doubted and day < DAYS - 5 and chance.random() < 0.6:
            reviews = {side: truth[side] for side in doubted}
            revisions.append(_judge(sides, looks, tuple(reviews.items())))
        rare = CAMERAS[-2:-1] if day < 10 else CAMERAS[-1:] if day >= DAYS - 4 else []
        return Visit(
            id=self._visits,
            header=header,
            at=at,
            day=day,
            origin="silent" if day < 25 else "backfill" if chance.random() < 0.02 else "live",
            camera=chance.choice(CAMERAS[:-2] + rare),
            photographs=[
                self._photograph(header, *each) for each in zip(sides, looks, strict=True)
            ],
            revisions=revisions,
            seconds=round(chance.lognormvariate(4.3, 0.4), 3),
            truth=truth,
            reviews=reviews,
            grades=self._grades(truth),
            grader=chance.choice(GRADERS),
            is_sampled=chance.random() < 0.02,
        )

    def _patient(self):
        chance = self.chance
        if not self.patients or chance.random() < 1 / VISITS_A_PATIENT:
            name = "^".join("".join(chance.choices(_SYLLABLES, k=k)).title() for k in (3, 2))
            born = f"{chance.randint(1935, 2000)}{chance.randint(1, 12):02}{chance.randint(10, 28)}"
            lasered = chance.choice(["R", "L", "RL"]) if chance.random() < 0.05 else ""
            number = f"{4_000_000 + len(self.patients)}"
            self.patients.append(Person(number, name, born, chance.choice("FM"), lasered))
            return self.patients[-1]
        # Among the newer half, or the first patients would have come a hundred times.
        return self.patients[chance.randrange(len(self.patients) // 2, len(self.patients))]

    def _photograph(self, header, side, look):
        number, self._taken = self._taken, self._taken + 1
        low, high = self.model.thresholds.absent_below, self.model.thresholds.present_from
        least, most = {"doubtful": (low, high), "scarred": (high, 1)}.get(look, (low / 100, low))
        return Photograph(
            number,
            side,
            f"{header.study_instance_uid}.1.{number}",
            self.chance.randbytes(32).hex(),
            least * (most / least) ** self.chance.uniform(0.01, 0.99),
            self._sketch(),
            BLURRED if look == "blurred" else None,
        )

    def _sketch(self):
        """Return a real sketch with a third of its bits changed, or rarely a copy of one."""
        chance, bits = self.chance, self.chance.getrandbits
        noise = bits(256) & (bits(256) | (bits(256) & bits(256))) if bits(12) else 1
        return f"{(chance.choice(self._known) if self._known else bits(256)) ^ noise:064x}"

    def _grades(self, truth):
        if self._graded + len(truth) > self._taken // IMAGES_A_GRADED_EYE:
            return {}
        self._graded += len(truth)
        return {s: "ungradable" if self.chance.random() < 0.02 else truth[s] for s in truth}


@cache
def _judge(sides, looks, answers=()):
    images = []
    for number, (side, look) in enumerate(zip(sides, looks, strict=True)):
        field = RetinalField.DISC_CENTRED if number % 2 else RetinalField.MACULAR
        coverage = Coverage(field if len(sides) > 2 else RetinalField.MACULAR, (0, 0), (0, 0))
        score = FrameScore(
            1, BLURRED if look == "blurred" else None, _LOOKS[look], coverage=coverage
        )
        images.append(Image(str(number), Side(side), judge_image(score, Thresholds(0.2, 0.8))))
    reviews = [
        Review(EyeVerdict(said), frozenset(i.key for i in images if i.side == side), True)
        for side, said in answers
    ]
    reviewed, eyes = review_images(images, reviews), review_eyes(images, reviews, DEFAULT_PROTOCOL)
    pathway = choose_pathway(eye.verdict for eye in eyes)
    findings = [(image.finding, reviewed.get(image.key)) for image in images]
    return Revision(findings, eyes, pathway.value, summarise(StudyFinding(pathway, tuple(eyes))))
