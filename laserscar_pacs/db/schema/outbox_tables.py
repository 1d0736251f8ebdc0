"""Tables of deliveries and their storage commitments."""

from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text

from laserscar_pacs.db.schema.columns import UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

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
