"""Tables of what people said: reviews, corrections and imported treatments."""

from datetime import date, datetime

from sqlalchemy.engine.default import DefaultExecutionContext

from laserscar_pacs.db.schema.columns import NumberedRow, TableRow, column, table
from laserscar_pacs.rules.identity import id_key


class ReviewRow(NumberedRow):
    study_id: int = column(refers_to="studies.id", index=True)
    reviewer: str
    reviewed_at: datetime
    laterality: str
    verdict: str
    of_whole_eye: bool
    images: list[str]  # the keys of those that were shown
    reason: str | None  # why they cannot be judged
    why: str | None  # in the reviewer's words, so it may name a patient
    role: str | None  # in a disagreement
    contradicts: str | None  # the answer that it disputes


reviews = table("reviews", ReviewRow)


def _source_key(insert: DefaultExecutionContext) -> str | None:
    return id_key((insert.current_parameters or {}).get("source_id") or "") or None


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
    source_key: str | None = column(index=True, default=_source_key)


corrections = table("corrections", CorrectionRow)


def _patient_key(insert: DefaultExecutionContext) -> str:
    return id_key((insert.current_parameters or {})["patient_id"])


class TreatedEyeRow(NumberedRow):
    correction_id: int = column(refers_to="corrections.id", index=True)
    patient_id: str = column(index=True)
    issuer: str
    birth_date: str
    laterality: str
    treated_on: date | None
    patient_key: str | None = column(index=True, default=_patient_key)


treated_eyes = table("treated_eyes", TreatedEyeRow)


class RejectedImageRow(TableRow):
    """An image that a rejection note names. It need not have arrived yet."""

    correction_id: int = column(refers_to="corrections.id", primary_key=True)
    study_instance_uid: str = column(primary_key=True, index=True)
    sop_instance_uid: str = column(primary_key=True)


rejected_images = table("rejected_images", RejectedImageRow)


class PatientPairRow(NumberedRow):
    """Two patients who may be one, until a person joins or parts them."""

    patient_key: str = column(index=True)
    study_id: int = column(refers_to="studies.id", index=True)  # the first patient's newest
    patient: str  # a StudyHeader as JSON, as is the next
    other: str
    other_is_imported: bool


patient_pairs = table("patient_pairs", PatientPairRow)
