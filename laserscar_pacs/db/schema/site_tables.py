"""Tables about the installation: its identity, models, processes and audit trail."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
)

from laserscar_pacs.db.schema.columns import Key, UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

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
