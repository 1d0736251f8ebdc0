"""Tables of what people said: reviews, corrections and imported treatments."""

from datetime import date, datetime

from laserscar_pacs.db.schema.columns import NumberedRow, column, table


class ReviewRow(NumberedRow):
    study_id: int = column(refers_to="studies.id", index=True)
    reviewer: str
    reviewed_at: datetime
    laterality: str
    verdict: str
    of_whole_eye: bool
    images: list[str]  # the keys of those that were shown
    reason: str | None  # why they cannot be judged


reviews = table("reviews", ReviewRow)


class CorrectionRow(NumberedRow):
    """Laid over what was received, in order, so that undoing one is leaving it out."""

    kind: str
    actor: str
    made_at: datetime
    undone_at: datetime | None
    study_id: int | None = column(refers_to="studies.id", index=True)
    source_id: str | None = column(index=True)
    source: str | None  # a StudyHeader as JSON, of which only the patient counts
    target_id: str | None = column(index=True)
    target: str | None
    sop_instance_uid: str | None
    laterality: str | None


corrections = table("corrections", CorrectionRow)


class TreatedEyeRow(NumberedRow):
    correction_id: int = column(refers_to="corrections.id", index=True)
    patient_id: str = column(index=True)
    issuer: str
    birth_date: str
    laterality: str
    treated_on: date | None


treated_eyes = table("treated_eyes", TreatedEyeRow)
