"""Tables of what people said: reviews, corrections and imported treatments."""

from sqlalchemy import JSON, Boolean, Column, Date, ForeignKey, Text

from laserscar_pacs.db.schema.columns import UtcDateTime, numbered, required
from laserscar_pacs.db.schema.columns import metadata as metadata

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
