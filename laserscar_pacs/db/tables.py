"""The declared schema. Only the migrations create it; a test holds the two equal."""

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

from laserscar_pacs.db.columns import Key, UtcDateTime, numbered, required
from laserscar_pacs.db.columns import metadata as metadata  # with the tables in it

site = Table(
    "site",
    metadata,
    Column("device_uid", Text, primary_key=True),  # names this installation in its reports
    Column("secret", Text),
    required("last_change", BigInteger, server_default="0"),
    Column("held_since", UtcDateTime),
)

models = Table(
    "models",
    metadata,
    Column("hash", Text, primary_key=True),
    required("name", Text),
    required("absent_below", Double),
    required("present_from", Double),
    required("added_at", UtcDateTime),
)

# The latest row of a role stands.
model_changes = numbered(
    "model_changes",
    required("role", Text),
    Column("model_hash", ForeignKey("models.hash")),
    required("is_rollback", Boolean),
    required("changed_at", UtcDateTime),
)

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

queue = numbered(
    "queue",
    required("study_id", ForeignKey("studies.id"), index=True),
    required("object_id", ForeignKey("objects.id")),
    required("model_hash", ForeignKey("models.hash")),
    required("priority", Integer),
    required("queued_at", UtcDateTime),
    required("due_at", UtcDateTime),  # under a lease, when the lease expires
    Column("lease_token", Text, index=True),
    required("attempts", Integer),
    required("suspect", Boolean),  # in hand when a worker died, so it now goes alone
    required("crashes", Integer),
    Column("last_error", Text),
    UniqueConstraint("object_id", "model_hash"),
    Index(None, "priority", "id"),
)

scores = numbered(
    "scores",
    required("study_id", ForeignKey("studies.id"), index=True),
    required("object_id", ForeignKey("objects.id")),
    required("frame", Integer),
    required("model_hash", ForeignKey("models.hash")),
    required("backend", Text),
    Column("probability", Double),
    Column("member_probabilities", JSON(none_as_null=True)),
    Column("defect_kind", Text),
    Column("defect_reason", Text),
    required("scored_at", UtcDateTime),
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
    required("study_id", ForeignKey("studies.id"), index=True),
    required("laterality", Text),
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
    required("verdict", Text),
    required("reason", Text),
    required("model_verdict", Text),
    required("decided_by", Text),
)

reviews = numbered(
    "reviews",
    required("study_id", ForeignKey("studies.id"), index=True),
    required("reviewer", Text),
    required("reviewed_at", UtcDateTime),
    required("laterality", Text),
    required("verdict", Text),
    required("of_whole_eye", Boolean),
    required("images", JSON),  # the keys of those that were shown
)

# Laid over what was received, in order, so that undoing one is only a matter of leaving it out.
corrections = numbered(
    "corrections",
    required("kind", Text),
    required("actor", Text),
    required("made_at", UtcDateTime),
    Column("undone_at", UtcDateTime),
    Column("study_id", ForeignKey("studies.id"), index=True),
    Column("source_id", Text, index=True),
    Column("source", Text),  # a StudyHeader as JSON, of which only the patient counts
    Column("target_id", Text, index=True),
    Column("target", Text),
    Column("sop_instance_uid", Text),
    Column("laterality", Text),
)

treated_eyes = numbered(
    "treated_eyes",
    required("correction_id", ForeignKey("corrections.id"), index=True),
    required("patient_id", Text, index=True),
    required("issuer", Text),
    required("birth_date", Text),
    required("laterality", Text),
    Column("treated_on", Date),
)

rescoring_runs = numbered(
    "rescoring_runs",
    required("job", Text),
    Column("night", Date, unique=True),
    required("state", Text, index=True),
    required("model_hash", ForeignKey("models.hash")),
    required("filters", JSON),  # emptied at the end, since they may name a patient
    required("started_at", UtcDateTime),
    Column("window_ends_at", UtcDateTime),
    Column("finished_at", UtcDateTime),
    Column("reached_day", Date),  # with the next: the oldest study that was taken up
    Column("reached_id", Key),
    required("reached_the_end", Boolean),
    required("summary", JSON),
)

# A study that a run has in hand: being scored, or with a change that is not yet applied.
rescoring_items = Table(
    "rescoring_items",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    required("run_id", ForeignKey("rescoring_runs.id")),
    required("changed", Boolean),
    required("scores_before", Integer),
    Column("pathway_before", Text),
    Column("pathway_after", Text),
    Index(None, "run_id", "changed"),
)

# Written before a fetch, so that the listener knows the study for a backfilled one.
backfill_studies = Table(
    "backfill_studies",
    metadata,
    Column("study_instance_uid", Text, primary_key=True),
    required("sends", Boolean),
    required("asked_at", UtcDateTime),
    Column("fetched_at", UtcDateTime),
)

exported_images = Table(
    "exported_images",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("fingerprint", Text, primary_key=True),
)

outbox = numbered(
    "outbox",
    required("study_id", ForeignKey("studies.id"), index=True),
    Column("report_id", ForeignKey("reports.id"), index=True),
    required("object_id", ForeignKey("objects.id"), index=True),
    required("destination", Text),
    required("state", Text),
    required("queued_at", UtcDateTime),
    required("due_at", UtcDateTime),  # under a lease, when the lease expires
    Column("lease_token", Text, index=True),
    required("attempts", Integer),
    Column("last_error", Text),
    Column("delivered_at", UtcDateTime),
    Column("committed_at", UtcDateTime),
    Index(None, "state", "destination", "due_at"),
)

commitments = Table(
    "commitments",
    metadata,
    Column("transaction_uid", Text, primary_key=True),
    required("outbox_id", ForeignKey("outbox.id"), index=True),
    required("asked_at", UtcDateTime),
)

audit_events = numbered(
    "audit_events",
    required("at", UtcDateTime),
    required("actor", Text),
    required("action", Text),
    Column("study_id", Key, index=True),  # no foreign key: the event outlives an erasure
    required("details", JSON),
    Index(None, "action", "at"),
)

heartbeats = Table(
    "heartbeats",
    metadata,
    Column("process", Text, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("pid", Integer, primary_key=True),
    required("seen_at", UtcDateTime),
    Column("notice", Text),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    required("role", Text),
    required("password_hash", Text),
    required("created_at", UtcDateTime),
)

logins = Table(
    "logins",
    metadata,
    Column("hash", Text, primary_key=True),
    required("name", ForeignKey("users.name")),
    required("created_at", UtcDateTime),
    required("seen_at", UtcDateTime),
)

login_attempts = numbered(
    "login_attempts",
    required("name_hash", Text),
    required("address", Text),
    required("at", UtcDateTime),
)

api_tokens = Table(
    "api_tokens",
    metadata,
    Column("name", Text, primary_key=True),
    required("hash", Text, unique=True),
    required("created_at", UtcDateTime),
)
