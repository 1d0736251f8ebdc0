"""Tables of scores, and of the standing results that triage derives from them."""

from datetime import datetime

from sqlalchemy import CheckConstraint, Column, LargeBinary, UniqueConstraint, false

from laserscar_pacs.db.schema.columns import NumberedRow, TableRow, column, table


class ScoreRow(NumberedRow):
    study_id: int = column(refers_to="studies.id", index=True)
    object_id: int = column(refers_to="objects.id")
    frame: int
    model_hash: str = column(refers_to="models.hash")
    backend: str
    probability: float | None
    member_probabilities: list[float] | None
    defect_kind: str | None
    defect_reason: str | None
    scored_at: datetime
    crop_fingerprint: str | None  # tells whether a bundle was trained on the image
    field_box: list[float] | None  # where the map lies, in fractions of the image
    side: str | None  # R or L, where the pixels leave no doubt
    gate_hash: str | None  # None for the hand-set gate of release 0.1.0
    sketch: str | None  # knows a re-encoded copy of the image
    ceiling: float | None  # after a short cut, the most that all the members might say


# The map, cell probabilities as a .npy file, is large, so it is no part of the row.
scores = table(
    "scores",
    ScoreRow,
    Column("scar_map", LargeBinary),
    UniqueConstraint("object_id", "model_hash", "frame", "gate_hash"),
    CheckConstraint("probability BETWEEN 0 AND 1", name="probability"),
)


class ImageRow(TableRow):
    object_id: int = column(refers_to="objects.id", primary_key=True)
    frame: int = column(primary_key=True)
    study_id: int = column(refers_to="studies.id", index=True)
    laterality: str
    probability: float | None
    verdict: str | None
    reason: str | None
    model_hash: str | None = column(refers_to="models.hash")
    model_verdict: str | None
    decided_by: str | None
    scored_at: datetime | None
    gate_hash: str | None
    side_from_pixels: str | None
    refusal: str | None  # the model's, of an ungradable image
    looks_like_other_eye: bool = column(server_default=false())
    members: int | None  # how many gave the probability


standing_images = table("standing_images", ImageRow)


class EyeRow(TableRow):
    study_id: int = column(refers_to="studies.id", primary_key=True)
    laterality: str = column(primary_key=True)
    verdict: str
    reason: str
    model_verdict: str
    decided_by: str
    side_in_doubt: bool = column(server_default=false())
    disputed: bool = column(server_default=false())


standing_eyes = table("standing_eyes", EyeRow)
