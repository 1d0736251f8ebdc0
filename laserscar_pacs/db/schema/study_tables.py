"""Tables of studies, and of the objects received and made for them."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, CheckConstraint, Index, UniqueConstraint, false, null

from laserscar_pacs.db.schema.columns import Key, NumberedRow, TableRow, column, table


class StudyRow(NumberedRow):
    """A study, with its patient and the state of its triage."""

    study_instance_uid: str = column(unique=True)
    header: str  # a StudyHeader as JSON; the next six columns index it
    patient_id: str = column(index=True)
    issuer: str
    accession_number: str = column(index=True)
    study_date: date | None = column(index=True)
    study_time: str
    photographed_on: date  # the study date, or else the day of arrival
    origin: str
    sends: bool
    model_hash: str = column(refers_to="models.hash")
    version: int
    state: str
    state_since: datetime
    problem: str | None  # why it is held, or why its report could not be made
    retry_at: datetime | None
    first_received_at: datetime
    last_received_at: datetime
    pathway: str | None
    revision: int | None
    reported_at: datetime | None
    delivery: str | None
    first_pathway_sent: str | None
    turnaround_seconds: float | None  # from its last image to its first report
    awaits_review: bool  # by triage alone. See `waiting.py` for what the worklist shows
    only_rescored: bool  # nothing but a model has changed since its last triage
    unrevised_findings: dict[str, Any] | None  # too old to be worth a revision
    sampled: bool = column(server_default=false())
    change_number: int | None = column(type_=BigInteger, onupdate=null())  # see changes.py
    accession_key: str | None = column(index=True)  # case-folded, for searching
    forwards_to: list[str] | None  # who may get its photographs; None until a report is routed
    patient_key: str | None = column(index=True)  # shared by IDs that nearly match
    age: int | None  # the patient's, in whole years on the day of the photographs
    sex: str | None
    # Unused. PostgreSQL cannot drop it, since the views of release 0.2.0 depend on it.
    rescored_through: int | None = column(type_=Key)


studies = table(
    "studies",
    StudyRow,
    Index(None, "photographed_on", "id", "model_hash"),
    Index(None, "state", "last_received_at"),
    Index(None, "change_number", "id"),
    Index(None, "awaits_review", "last_received_at", "id", "pathway", "origin"),
)


class ReportRow(NumberedRow):
    """One revision of a study's report. It is never rewritten."""

    study_id: int = column(refers_to="studies.id")
    revision: int
    pathway: str
    summary: str
    findings: dict[str, Any]  # what it says; a change here makes the next revision
    model_hash: str = column(refers_to="models.hash")
    created_at: datetime


reports = table("reports", ReportRow, UniqueConstraint("study_id", "revision"))


class ObjectRow(NumberedRow):
    """A DICOM object. Pixels lie in the store, and a report in `content`, to commit with it."""

    study_id: int = column(refers_to="studies.id", index=True)
    report_id: int | None = column(refers_to="reports.id", index=True)
    sop_class_uid: str
    sop_instance_uid: str = column(index=True)
    series_instance_uid: str
    transfer_syntax_uid: str
    size: int = column(type_=BigInteger)
    sha256: str
    path: str | None = column(unique=True)
    created_at: datetime
    deleted_at: datetime | None  # the tombstone, committed before the file is unlinked
    content: bytes | None


objects = table(
    "objects",
    ObjectRow,
    CheckConstraint("(path IS NULL) <> (content IS NULL)", name="file_or_content"),
)

KEPT_FILE = objects.c.path.is_not(None) & objects.c.deleted_at.is_(None)
Index(
    None, objects.c.created_at, objects.c.size, sqlite_where=KEPT_FILE, postgresql_where=KEPT_FILE
)


class DoomedFileRow(TableRow):
    """A file to unlink. It commits with its tombstone, so that a crash leaves no file behind."""

    path: str = column(primary_key=True)


doomed_files = table("doomed_files", DoomedFileRow)


class _ReceiptRow(TableRow):
    """The record of one distinct data set that arrived."""

    object_id: int = column(refers_to="objects.id", primary_key=True)
    state: str
    corrects: bool  # it replaced an earlier receipt of the same image
    dataset_sha256: str
    pixels_sha256: str
    header: str  # a StudyHeader as JSON
    sent_patient_id: str = column(index=True)
    patient_id: str = column(index=True)  # after any correction
    issuer: str
    laterality: str
    skip_reason: str | None
    may_be_document: bool
    calling_ae: str
    camera: str
    camera_maker: str
    camera_model: str
    camera_serial_number: str
    station: str
    side_disputed: bool = column(server_default=false(), index=True)  # resent as L, R and L
    photographer: str | None
    institution: str | None


class ReceiptRow(ObjectRow, _ReceiptRow):
    """A received object with its receipt. The two are always read together."""

    path: str


receipts = table("receipts", _ReceiptRow)
