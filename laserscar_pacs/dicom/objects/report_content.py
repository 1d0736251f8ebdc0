"""All that a report is built from. The source files may be gone by then."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.triage import ImageFinding, Side, StudyFinding, Thresholds


@dataclass(frozen=True)
class ReportedImage:
    sop_class_uid: str
    sop_instance_uid: str
    series_instance_uid: str
    frame: int | None  # counted from 1, as in DICOM; None unless the object has several
    side: Side
    probability: float | None
    finding: ImageFinding  # never skipped


@dataclass(frozen=True)
class Algorithm:
    name: str
    model_hash: str
    thresholds: Thresholds


@dataclass(frozen=True)
class Predecessor:
    study_instance_uid: str
    series_instance_uid: str
    sop_class_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class ReportContent:
    """With no `finding` it withdraws the earlier report, and `images` are those that one cited."""

    study: StudyHeader
    images: Sequence[ReportedImage]
    finding: StudyFinding | None
    algorithm: Algorithm
    revision: int  # counted from 1
    predecessors: Sequence[Predecessor]
    created_at: datetime  # aware
    device_uid: str
