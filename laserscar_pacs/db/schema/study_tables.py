"""Tables of studies, and of the objects received and made for them."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    false,
    null,
    true,
)

from laserscar_pacs.db.schema.columns import UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

studies = numbered(
    "studies",
    required("study_instance_uid", Text, unique=True),
    required("header", Text),  # a StudyHeader as JSON; the next six columns index it
    required("patient_id", Text, index=True),
    required("issuer", Text),
    required("accession_number", Text, index=True),
    Column("study_date", Date, index=True),
    required("study_time", Text),
    required("photographed_on", Date),  # the study date, or else the day of arrival
    required("origin", Text),
    required("sends", Boolean),
    required("model_hash", ForeignKey("models.hash")),
    required("version", Integer),
    required("state", Text),
    required("state_since", UtcDateTime),
    Column("problem", Text),  # why it is held, or why its report could not be made
    Column("retry_at", UtcDateTime),
    required("first_received_at", UtcDateTime),
    required("last_received_at", UtcDateTime),
    Column("pathway", Text),
    Column("revision", Integer),
    Column("reported_at", UtcDateTime),
    Column("delivery", Text),
    Column("first_pathway_sent", Text),
    Column("turnaround_seconds", Double),  # from its last image to its first report
    required("awaits_review", Boolean),
    required("only_rescored", Boolean),  # nothing but a model has changed since its last triage
    Column("unrevised_findings", JSON(none_as_null=True)),  # too old to be worth a revision
    required("sampled", Boolean, server_default=false()),
    required("sample_open", Boolean, server_default=false()),  # sampled, and not yet reviewed
    Column("change_number", BigInteger, onupdate=null()),  # see changes.py
    Index(None, "photographed_on", "id"),
    Index(None, "state", "last_received_at"),
    Index(None, "change_number", "id"),
    Index(None, "awaits_review", "last_received_at", "id", "pathway"),
    Index(None, "sample_open", "last_received_at", "id"),
)
DOUBTFUL = studies.c.awaits_review == true()
SAMPLE_OPEN = studies.c.sample_open == true()

reports = numbered(
    "reports",
    required("study_id", ForeignKey("studies.id")),
    required("revision", Integer),
    required("pathway", Text),
    required("summary", Text),
    required("findings", JSON),  # what it says; a change here makes the next revision
    required("model_hash", ForeignKey("models.hash")),
    required("created_at", UtcDateTime),
    UniqueConstraint("study_id", "revision"),
)

# Pixels lie in the store. A structured report lies in `content`, so that it commits with its row.
objects = numbered(
    "objects",
    required("study_id", ForeignKey("studies.id"), index=True),
    Column("report_id", ForeignKey("reports.id"), index=True),
    required("sop_class_uid", Text),
    required("sop_instance_uid", Text, index=True),
    required("series_instance_uid", Text),
    required("transfer_syntax_uid", Text),
    required("size", BigInteger),
    required("sha256", Text),
    Column("path", Text, unique=True),
    required("created_at", UtcDateTime),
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
    required("state", Text),
    required("corrects", Boolean),  # it replaced an earlier receipt of the same image
    required("dataset_sha256", Text),
    required("pixels_sha256", Text),
    required("header", Text),  # a StudyHeader as JSON
    required("sent_patient_id", Text, index=True),
    required("patient_id", Text, index=True),  # after any correction
    required("issuer", Text),
    required("laterality", Text),
    Column("skip_reason", Text),
    required("may_be_document", Boolean),
    required("calling_ae", Text),
    required("camera", Text),
    required("camera_maker", Text),
    required("camera_model", Text),
    required("camera_serial_number", Text),
    required("station", Text),
)
