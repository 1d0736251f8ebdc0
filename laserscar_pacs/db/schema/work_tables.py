"""Tables of work in hand: the scoring queue, rescoring, backfill and exports."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from laserscar_pacs.db.schema.columns import Key, UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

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
