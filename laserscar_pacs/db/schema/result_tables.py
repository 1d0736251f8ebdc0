"""Tables of scores, and of the standing results that triage derives from them."""

from datetime import datetime

from sqlalchemy import CheckConstraint, Column, Index, LargeBinary, UniqueConstraint, false, text

from laserscar_pacs.db.schema.columns import NumberedRow, TableRow, column, table
from laserscar_pacs.rules.coverage import Coverage, Position, RetinalField
from laserscar_pacs.rules.triage import Defect, DefectCause, DefectKind


class ScoreRow(NumberedRow):
    """What one model made of one frame. It is never rewritten."""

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
    ceiling: float | None  # after an early exit, the most that all the members might say
    defect_cause: str | None
    field: str | None  # None if its gate cannot tell fields apart
    disc: list[float] | None  # where it lies, in fractions of the image; None if it is not shown
    macula: list[float] | None

    @property
    def coverage(self) -> Coverage | None:
        return stored_coverage(self.field, self.disc, self.macula)

    @property
    def defect(self) -> Defect | None:
        return stored_defect(self.defect_kind, self.defect_reason, self.defect_cause)


def stored_defect(kind: str | None, reason: str | None, cause: str | None) -> Defect | None:
    """Return the defect that a score's three columns describe."""
    typed_cause = DefectCause(cause) if cause else None
    return Defect(DefectKind(kind), reason or "", typed_cause) if kind else None


def stored_coverage(
    field: str | None, disc: list[float] | None, macula: list[float] | None
) -> Coverage | None:
    """Return the coverage that a score's three columns describe."""

    def position(stored: list[float] | None) -> Position | None:
        return (stored[0], stored[1]) if stored else None

    return Coverage(RetinalField(field), position(disc), position(macula)) if field else None


# The map, cell probabilities as a .npy file, is large, so it is no part of the row.
scores = table(
    "scores",
    ScoreRow,
    Column("scar_map", LargeBinary),
    UniqueConstraint("object_id", "model_hash", "frame", "gate_hash"),
    CheckConstraint("probability BETWEEN 0 AND 1", name="probability"),
)


class ImageRow(TableRow):
    """The result that stands for one frame."""

    object_id: int = column(refers_to="objects.id", primary_key=True)
    frame: int = column(primary_key=True)
    study_id: int = column(refers_to="studies.id")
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
    field: str | None
    shows_macula: bool | None
    camera: str = column(server_default=text("''"))  # a copy, so that statistics read one index


standing_images = table(
    "standing_images", ImageRow, Index(None, "study_id", "camera", "model_verdict", "probability")
)
# Joins a standing image to the score that it was judged by.
ITS_SCORE = (
    (scores.c.object_id == standing_images.c.object_id)
    & (scores.c.frame == standing_images.c.frame)
    & (scores.c.model_hash == standing_images.c.model_hash)
    & scores.c.gate_hash.is_not_distinct_from(standing_images.c.gate_hash)
)


class EyeRow(TableRow):
    """The result that stands for one eye of a study."""

    study_id: int = column(refers_to="studies.id", primary_key=True)
    laterality: str = column(primary_key=True)
    verdict: str
    reason: str
    model_verdict: str
    decided_by: str
    side_in_doubt: bool = column(server_default=false())
    disputed: bool = column(server_default=false())
    missing: str | None  # what the visit lacks of the site's protocol, until a person settles it
    awaits_review: bool = column(server_default=false())  # by triage alone, whatever its grade


standing_eyes = table("standing_eyes", EyeRow)


class ImageMarkRow(TableRow):
    """A fingerprint or a sketch of a study's image that no score holds, as of an exported file."""

    study_id: int = column(refers_to="studies.id", primary_key=True)
    mark: str = column(primary_key=True)


image_marks = table("image_marks", ImageMarkRow)
