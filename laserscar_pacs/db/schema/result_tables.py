"""Tables of scores, and of the standing results that triage derives from them."""

from sqlalchemy import (
    JSON,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from laserscar_pacs.db.schema.columns import UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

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
