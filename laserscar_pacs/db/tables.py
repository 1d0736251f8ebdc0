"""The declared schema. Only the migrations create it; a test holds the two equal."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)


class UtcDateTime(TypeDecorator[datetime]):
    """Aware on both databases. SQLite keeps no offset, so everything is stored as UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Key = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only INTEGER keys by itself

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def _numbered(name: str, *parts: Any) -> Table:
    """A table whose ids rise and are never used again, even after an erasure."""
    key: Column[int] = Column("id", Key, primary_key=True)
    return Table(name, metadata, key, *parts, sqlite_autoincrement=True)


def _required(name: str, *parts: Any, **options: Any) -> Column[Any]:
    return Column(name, *parts, nullable=False, **options)


site = Table(
    "site",
    metadata,
    Column("device_uid", Text, primary_key=True),  # names this installation in its reports
)

models = Table(
    "models",
    metadata,
    Column("hash", Text, primary_key=True),
    _required("name", Text),
    _required("absent_below", Double),
    _required("present_from", Double),
    _required("added_at", UtcDateTime),
)

# The latest row of a role stands.
model_changes = _numbered(
    "model_changes",
    _required("role", Text),
    Column("model_hash", ForeignKey("models.hash")),
    _required("is_rollback", Boolean),
    _required("changed_at", UtcDateTime),
)

studies = _numbered(
    "studies",
    _required("study_instance_uid", Text, unique=True),
    _required("header", Text),  # a StudyHeader as JSON; the next six columns index it
    _required("patient_id", Text, index=True),
    _required("issuer", Text),
    _required("accession_number", Text, index=True),
    Column("study_date", Date, index=True),
    _required("study_time", Text),
    _required("photographed_on", Date),  # the study date, or else the day of arrival
    _required("origin", Text),
    _required("sends", Boolean),
    _required("model_hash", ForeignKey("models.hash")),
    _required("version", Integer),
    _required("state", Text),
    _required("state_since", UtcDateTime),
    Column("problem", Text),  # why it is held, or why its report could not be made
    Column("retry_at", UtcDateTime),
    _required("first_received_at", UtcDateTime),
    _required("last_received_at", UtcDateTime),
    Column("pathway", Text),
    Column("revision", Integer),
    Column("reported_at", UtcDateTime),
    Column("delivery", Text),
    Column("first_pathway_sent", Text),
    Column("turnaround_seconds", Double),  # from its last image to its first report
    _required("awaits_review", Boolean),
    _required("only_rescored", Boolean),  # nothing but a model has changed since its last triage
    Column("unrevised_findings", JSON(none_as_null=True)),  # too old to be worth a revision
    Index(None, "photographed_on", "id"),
    Index(None, "state", "last_received_at"),
)

reports = _numbered(
    "reports",
    _required("study_id", ForeignKey("studies.id")),
    _required("revision", Integer),
    _required("pathway", Text),
    _required("summary", Text),
    _required("findings", JSON),  # what it says; a change here makes the next revision
    _required("model_hash", ForeignKey("models.hash")),
    _required("created_at", UtcDateTime),
    UniqueConstraint("study_id", "revision"),
)

# Received objects lie in the store. Ours lie in `content`, so they commit with their report.
objects = _numbered(
    "objects",
    _required("study_id", ForeignKey("studies.id"), index=True),
    Column("report_id", ForeignKey("reports.id"), index=True),
    _required("sop_class_uid", Text),
    _required("sop_instance_uid", Text, index=True),
    _required("series_instance_uid", Text),
    _required("transfer_syntax_uid", Text),
    _required("size", BigInteger),
    _required("sha256", Text),
    Column("path", Text, unique=True),
    _required("created_at", UtcDateTime),
    Column("deleted_at", UtcDateTime),  # the tombstone, committed before the file is unlinked
    Column("content", LargeBinary),
    CheckConstraint("(path IS NULL) <> (content IS NULL)", name="file_or_content"),
)

KEPT_FILE = objects.c.path.is_not(None) & objects.c.deleted_at.is_(None)
Index(
    None, objects.c.created_at, objects.c.size, sqlite_where=KEPT_FILE, postgresql_where=KEPT_FILE
)

# Committed with a tombstone, so that a crash before the unlinking leaves no file behind.
doomed_files = Table("doomed_files", metadata, Column("path", Text, primary_key=True))

receipts = Table(
    "receipts",
    metadata,
    Column("object_id", ForeignKey("objects.id"), primary_key=True),
    _required("state", Text),
    _required("corrects", Boolean),  # it replaced an earlier receipt of the same image
    _required("dataset_sha256", Text),
    _required("pixels_sha256", Text),
    _required("header", Text),  # a StudyHeader as JSON
    _required("sent_patient_id", Text, index=True),
    _required("patient_id", Text, index=True),  # after any correction
    _required("issuer", Text),
    _required("laterality", Text),
    Column("skip_reason", Text),
    _required("may_be_document", Boolean),
    _required("calling_ae", Text),
    _required("camera", Text),
    _required("camera_maker", Text),
    _required("camera_model", Text),
    _required("camera_serial_number", Text),
    _required("station", Text),
)

queue = _numbered(
    "queue",
    _required("study_id", ForeignKey("studies.id"), index=True),
    _required("object_id", ForeignKey("objects.id")),
    _required("model_hash", ForeignKey("models.hash")),
    _required("priority", Integer),
    _required("queued_at", UtcDateTime),
    _required("due_at", UtcDateTime),  # under a lease, when the lease expires
    Column("lease_token", Text, index=True),
    _required("attempts", Integer),
    _required("suspect", Boolean),  # in hand when a worker died, so it now goes alone
    _required("crashes", Integer),
    Column("last_error", Text),
    UniqueConstraint("object_id", "model_hash"),
    Index(None, "priority", "id"),
)

scores = _numbered(
    "scores",
    _required("study_id", ForeignKey("studies.id"), index=True),
    _required("object_id", ForeignKey("objects.id")),
    _required("frame", Integer),
    _required("model_hash", ForeignKey("models.hash")),
    _required("backend", Text),
    Column("probability", Double),
    Column("member_probabilities", JSON(none_as_null=True)),
    Column("defect_kind", Text),
    Column("defect_reason", Text),
    _required("scored_at", UtcDateTime),
    Column("crop_fingerprint", Text),  # tells whether a bundle was trained on the image
    Column("field_box", JSON(none_as_null=True)),  # where the map lies, in fractions of the image
    Column("scar_map", LargeBinary),  # cell probabilities as a .npy file
    UniqueConstraint("object_id", "model_hash", "frame"),
    CheckConstraint("probability BETWEEN 0 AND 1", name="probability"),
)

standing_images = Table(
    "standing_images",
    metadata,
    Column("object_id", ForeignKey("objects.id"), primary_key=True),
    Column("frame", Integer, primary_key=True),
    _required("study_id", ForeignKey("studies.id"), index=True),
    _required("laterality", Text),
    Column("probability", Double),
    Column("verdict", Text),
    Column("reason", Text),
    Column("model_hash", ForeignKey("models.hash")),
    Column("model_verdict", Text),
    Column("decided_by", Text),
    Column("scored_at", UtcDateTime),
)

standing_eyes = Table(
    "standing_eyes",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("laterality", Text, primary_key=True),
    _required("verdict", Text),
    _required("reason", Text),
    _required("model_verdict", Text),
    _required("decided_by", Text),
)

reviews = _numbered(
    "reviews",
    _required("study_id", ForeignKey("studies.id"), index=True),
    _required("reviewer", Text),
    _required("reviewed_at", UtcDateTime),
    _required("laterality", Text),
    _required("verdict", Text),
    _required("of_whole_eye", Boolean),
    _required("images", JSON),  # the keys of those that were shown
)

# Laid over what was received, in order, so that undoing one is only a matter of leaving it out.
corrections = _numbered(
    "corrections",
    _required("kind", Text),
    _required("actor", Text),
    _required("made_at", UtcDateTime),
    Column("undone_at", UtcDateTime),
    Column("study_id", ForeignKey("studies.id"), index=True),
    Column("source_id", Text, index=True),
    Column("source", Text),  # a StudyHeader as JSON, of which only the patient counts
    Column("target_id", Text, index=True),
    Column("target", Text),
    Column("sop_instance_uid", Text),
    Column("laterality", Text),
)

treated_eyes = _numbered(
    "treated_eyes",
    _required("correction_id", ForeignKey("corrections.id"), index=True),
    _required("patient_id", Text, index=True),
    _required("issuer", Text),
    _required("birth_date", Text),
    _required("laterality", Text),
    Column("treated_on", Date),
)

rescoring_runs = _numbered(
    "rescoring_runs",
    _required("job", Text),
    Column("night", Date, unique=True),
    _required("state", Text, index=True),
    _required("model_hash", ForeignKey("models.hash")),
    _required("filters", JSON),  # emptied at the end, since they may name a patient
    _required("started_at", UtcDateTime),
    Column("window_ends_at", UtcDateTime),
    Column("finished_at", UtcDateTime),
    Column("reached_day", Date),  # with the next: the oldest study that was taken up
    Column("reached_id", Key),
    _required("reached_the_end", Boolean),
    _required("summary", JSON),
)

# A study that a run has in hand: being scored, or with a change that is not yet applied.
rescoring_items = Table(
    "rescoring_items",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    _required("run_id", ForeignKey("rescoring_runs.id")),
    _required("changed", Boolean),
    _required("scores_before", Integer),
    Column("pathway_before", Text),
    Column("pathway_after", Text),
    Index(None, "run_id", "changed"),
)

# Written before a fetch, so that the listener knows the study for a backfilled one.
backfill_studies = Table(
    "backfill_studies",
    metadata,
    Column("study_instance_uid", Text, primary_key=True),
    _required("sends", Boolean),
    _required("asked_at", UtcDateTime),
    Column("fetched_at", UtcDateTime),
)

exported_images = Table(
    "exported_images",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("fingerprint", Text, primary_key=True),
)

outbox = _numbered(
    "outbox",
    _required("study_id", ForeignKey("studies.id"), index=True),
    Column("report_id", ForeignKey("reports.id"), index=True),
    _required("object_id", ForeignKey("objects.id"), index=True),
    _required("destination", Text),
    _required("state", Text),
    _required("queued_at", UtcDateTime),
    _required("due_at", UtcDateTime),  # under a lease, when the lease expires
    Column("lease_token", Text, index=True),
    _required("attempts", Integer),
    Column("last_error", Text),
    Column("delivered_at", UtcDateTime),
    Column("committed_at", UtcDateTime),
    Index(None, "state", "destination", "due_at"),
)

commitments = Table(
    "commitments",
    metadata,
    Column("transaction_uid", Text, primary_key=True),
    _required("outbox_id", ForeignKey("outbox.id"), index=True),
    _required("asked_at", UtcDateTime),
)

audit_events = _numbered(
    "audit_events",
    _required("at", UtcDateTime),
    _required("actor", Text),
    _required("action", Text),
    Column("study_id", Key, index=True),  # no foreign key: the event outlives an erasure
    _required("details", JSON),
    Index(None, "action", "at"),
)

heartbeats = Table(
    "heartbeats",
    metadata,
    Column("process", Text, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("pid", Integer, primary_key=True),
    _required("seen_at", UtcDateTime),
    Column("notice", Text),
)
