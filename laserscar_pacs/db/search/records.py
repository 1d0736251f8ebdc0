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
    patient_id: str
    issuer: str
    accession_number: str
    study_date: date | None
    origin: str
    _: KW_ONLY
    photographer: str | None = None
    institution: str | None = None
    age: int | None = None
    sex: str | None = None


@dataclass(frozen=True)
class ImageResult(_Result):
    """A row of `image_results`."""

    sop_instance_uid: str
    frame: int
    laterality: str
    probability: float | None
    verdict: str | None
    reason: str | None
    model: str | None
    decided_by: str | None
    model_verdict: str | None
    camera: str
    camera_maker: str
    camera_model: str
    camera_serial_number: str
    station: str
    calling_ae: str
    received_at: datetime
    scored_at: datetime | None
    pixels_removed_at: datetime | None
    gate_hash: str | None = None
    side_from_pixels: str | None = None
    members: int | None = None
    field: str | None = None
    shows_macula: bool | None = None


@dataclass(frozen=True)
class EyeResult(_Result):
    """A row of `eye_results`."""

    laterality: str
    verdict: str
    reason: str
    decided_by: str
    model_verdict: str
    model: str
    sampled: bool
    missing: str | None = None
    awaits_review: bool = False


@dataclass(frozen=True)
class StudyResult(_Result):
    """A row of `study_results`."""

    pathway: str | None
    revision: int | None
    delivery: str | None
    state: str
    model: str
    first_pathway_sent: str | None
    first_received_at: datetime
    last_received_at: datetime
    reported_at: datetime | None
    turnaround_seconds: float | None
    awaits_review: bool
    report_outdated: bool
    sampled: bool


@dataclass(frozen=True)
class GradeResult(_Result):
    """A row of `grade_results`."""

    laterality: str
    grade: str
    verdict: str | None
    model_verdict: str | None
    model: str
    in_test_set: bool
    import_number: int
    imported_at: datetime


@dataclass(frozen=True)
class ReviewResult(_Result):
    """A row of `review_results`."""

    review_number: int
    laterality: str
    grader: str
    reviewed_at: datetime
    verdict: str
    reason: str | None
    of_whole_eye: bool
    role: str | None
    masked: bool
    waited_seconds: float | None
    eye_verdict: str | None
    model_verdict: str | None
    model: str


@dataclass(frozen=True)
class ScoreResult(_Result):
    """A row of `score_results`."""

    sop_instance_uid: str
    frame: int
    laterality: str
    camera: str
    model: str
    model_name: str
    model_role: str | None
    stands: bool
    probability: float | None
    absent_below: float
    present_from: float
    defect: str | None
    scored_at: datetime


@dataclass(frozen=True)
class FileResult:
    """A scored file. Of several frames, it gives the one that most needs attention."""

    file: Path
    probability: float | None
    verdict: ImageVerdict
    reason: str
    side: Side | None = None  # by the pixels alone; None when unsure
    members: int | None = None  # how many gave the probability
    field: RetinalField | None = None  # None if the model cannot tell fields apart
    shows_macula: bool | None = None
