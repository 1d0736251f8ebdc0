"""The results that users are given. docs/reference/views.md lists each column."""

from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime
from pathlib import Path

from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.triage import ImageVerdict, Side


@dataclass(frozen=True)
class _Result:
    """The columns that every view has."""

    study_instance_uid: str
    """The study's UID."""
    patient_id: str
    """The patient ID, after any correction."""
    issuer: str
    """The Issuer of Patient ID."""
    accession_number: str
    """The study's accession number."""
    study_date: date | None
    """The date of the photographs."""
    origin: str
    """How the study came: `live`, `silent` (during a trial) or `backfill` (from an archive)."""
    _: KW_ONLY
    photographer: str | None = None
    """The first Operators' Name, such as `Doe^Jane`. An eye or a study has the name from its first
    photograph that gives one.
    """
    institution: str | None = None
    """The Institution Name. This column and `photographer` are null if retention had removed the
    file before the upgrade from release 0.2.0.
    """
    age: int | None = None
    """The patient's age in whole years on the study date. It is null without a certain birth date
    and a possible study date.
    """
    sex: str | None = None
    """`F`, `M` or `O`. Age and sex follow a correction of the patient, and are null for the images
    of a held study.
    """


@dataclass(frozen=True)
class ImageResult(_Result):
    """A row of `image_results`: one frame of a received object."""

    sop_instance_uid: str
    """The image's SOP Instance UID."""
    frame: int
    """The frame's number within its object."""
    laterality: str
    """The side: `R`, `L`, or `U` for unknown."""
    probability: float | None
    """The probability of laser scars. It is null while the image waits to be scored."""
    verdict: str | None
    """`present`, `absent`, `uncertain`, `ungradable` or `skipped`. It is null while the image
    waits.
    """
    reason: str | None
    """The reason for the verdict, in words."""
    model: str | None
    """The hash of the model whose result stands."""
    decided_by: str | None
    """`model`, `header` or `person`."""
    model_verdict: str | None
    """What the model said by itself."""
    camera: str
    """The camera's name, as `[[cameras]]` gives it."""
    camera_maker: str
    """The Manufacturer in the header."""
    camera_model: str
    """The Manufacturer's Model Name in the header."""
    camera_serial_number: str
    """The Device Serial Number in the header."""
    station: str
    """The Station Name in the header."""
    calling_ae: str
    """The sender: an AE title, a watched folder's name or a token's name."""
    received_at: datetime
    """When the image arrived."""
    scored_at: datetime | None
    """When the image was scored."""
    pixels_removed_at: datetime | None
    """When retention removed the pixels."""
    gate_hash: str | None = None
    """The hash of the gate that judged the image. It is null for a score from release 0.1.0."""
    side_from_pixels: str | None = None
    """The side that the gate saw: `R` or `L`, or null if it was unsure. It never changes
    `laterality`.
    """
    members: int | None = None
    """How many of the model's members gave the probability. After an early exit, not all of them
    did.
    """
    field: str | None = None
    """The field that the pixels show: `macular`, `disc_centred`, `other` or `widefield`. It is null
    if there is no retina, or the gate cannot tell fields apart.
    """
    shows_macula: bool | None = None
    """Whether the macula is in view. It is false for a widefield picture, and null when `field` is.
    """


@dataclass(frozen=True)
class EyeResult(_Result):
    """A row of `eye_results`: one eye that was photographed in a study."""

    laterality: str
    """The side: `R`, `L`, or `U` for unknown."""
    verdict: str
    """`present`, `absent` or `undetermined`."""
    reason: str
    """The reason for the verdict, in words."""
    decided_by: str
    """`model`, `person` or `history`."""
    model_verdict: str
    """What the model said by itself."""
    model: str
    """The hash of the model whose result stands."""
    sampled: bool
    """Whether the study was drawn at random for the masked audit."""
    missing: str | None = None
    """The fields and eyes of the site's protocol that the visit lacks, in words. It is null if the
    visit lacks nothing, or a person has reviewed the eye.
    """
    awaits_review: bool = False
    """Whether the eye is on the worklist."""


@dataclass(frozen=True)
class StudyResult(_Result):
    """A row of `study_results`: one study."""

    pathway: str | None
    """`stability_check`, `manual_review` or `dr_grading`. It is null until the study is reported.
    While the study is `in_progress` again, it is the last pathway.
    """
    revision: int | None
    """The number of the latest report."""
    delivery: str | None
    """The state of the latest report and of any forwarded photographs: `pending`, `delivered`,
    `refused`, `held` or `not_sent`.
    """
    state: str
    """`in_progress`, `reported`, `no_photographs`, `withdrawn` or `held`."""
    model: str
    """The hash of the model whose result stands."""
    first_pathway_sent: str | None
    """The pathway in the first report that was sent."""
    first_received_at: datetime
    """When the first image arrived."""
    last_received_at: datetime
    """When the last image arrived."""
    reported_at: datetime | None
    """When the study was reported."""
    turnaround_seconds: float | None
    """The time from the last image to the first report."""
    awaits_review: bool
    """Whether one of its eyes is on the worklist."""
    report_outdated: bool
    """Whether rescoring changed the result when the study was too old for a revised report."""
    sampled: bool
    """Whether the study was drawn at random for the masked audit."""


@dataclass(frozen=True)
class GradeResult(_Result):
    """A row of `grade_results`: one eye that the programme has graded.

    The view includes the patients whom a model was trained on. `laserscar trial` leaves them out.
    """

    laterality: str
    """The side: `R`, `L`, or `U` for unknown."""
    grade: str
    """The programme's grade: `present`, `absent` or `ungradable`."""
    verdict: str | None
    """The eye's standing verdict. It is null if the node has no result for that eye."""
    model_verdict: str | None
    """What the model said of the eye by itself."""
    model: str
    """The hash of the model whose result stands."""
    in_test_set: bool
    """Whether the patient is in the locked test set."""
    import_number: int
    """The import's number in `laserscar grades list`."""
    imported_at: datetime
    """When the grade was imported."""


@dataclass(frozen=True)
class ReviewResult(_Result):
    """A row of `review_results`: one review, even if a later review replaced it."""

    review_number: int
    """The review's number."""
    laterality: str
    """The side: `R`, `L`, or `U` for unknown."""
    grader: str
    """The name of the grader's account."""
    reviewed_at: datetime
    """When the review was saved."""
    verdict: str
    """What the grader said: `present`, `absent` or `undetermined`."""
    reason: str | None
    """Why the grader could not judge the eye."""
    of_whole_eye: bool
    """False for a review of one image."""
    role: str | None
    """The review's part in a disagreement: `disputes`, `decides`, `withdraws`, `noted` or `masked`.
    It is null for an ordinary review.
    """
    masked: bool
    """Whether this is a masked reading that counted as a review. The view leaves such a row out
    until all the drawn eyes of its study have been read.
    """
    waited_seconds: float | None
    """How long the eye had waited since its study's last image arrived. It is null for a masked
    reading.
    """
    eye_verdict: str | None
    """The eye's standing verdict today."""
    model_verdict: str | None
    """What the model says of the eye by itself today."""
    model: str
    """The hash of the model whose result stands."""


@dataclass(frozen=True)
class ScoreResult(_Result):
    """A row of `score_results`: one model's score for one frame. Skipped images are left out."""

    sop_instance_uid: str
    """The image's SOP Instance UID."""
    frame: int
    """The frame's number within its object."""
    laterality: str
    """The side: `R`, `L`, or `U` for unknown."""
    camera: str
    """The camera's name, as `[[cameras]]` gives it."""
    model: str
    """The hash of the model that gave this score."""
    model_name: str
    """That model's name."""
    model_role: str | None
    """That model's role today: `active`, `shadow` or null."""
    stands: bool
    """Whether this score is the one in `image_results`."""
    probability: float | None
    """The probability of laser scars."""
    absent_below: float
    """The model's own lower threshold. The `[triage]` settings can override it."""
    present_from: float
    """The model's own upper threshold. The `[triage]` settings can override it."""
    defect: str | None
    """What the gate found wrong, such as `dark`. With a defect, a low probability does not mean
    that there are no scars.
    """
    scored_at: datetime
    """When the image was scored."""


@dataclass(frozen=True)
class FileResult:
    """A scored file. If it has several frames, this is the frame that most needs attention."""

    file: Path
    """The file's path."""
    probability: float | None
    """The probability of laser scars, or None if the file could not be scored."""
    verdict: ImageVerdict
    """The image's verdict."""
    reason: str
    """The reason for the verdict, in words."""
    side: Side | None = None
    """The side that the pixels show, or None if the gate is unsure."""
    members: int | None = None
    """How many of the model's members gave the probability."""
    field: RetinalField | None = None
    """The field that the pixels show, or None if the model cannot tell."""
    shows_macula: bool | None = None
    """Whether the macula is in view."""
