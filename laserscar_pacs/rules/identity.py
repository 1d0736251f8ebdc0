"""When two headers mean the same patient, and which header speaks for a study. Pure functions."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import combinations

from laserscar_pacs.rules.header import StudyHeader


def id_key(patient_id: str) -> str:
    """Return an ID without its case, spaces, leading zeros and a spreadsheet's marks."""
    text = "".join(unicodedata.normalize("NFKC", patient_id).upper().split())
    text = re.sub(r"^=?['\u2018\u2019\"]+|\"$", "", text)
    text = re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)
    return text.lstrip("0") or text[:1]


def same_patient(one: StudyHeader, other: StudyHeader, default_issuer: str) -> bool:
    """The same ID, never an empty one, and issuer, with no conflict of birth dates."""
    return bool(one.patient_id) and not identities_conflict(one, other, default_issuer)


def identities_conflict(one: StudyHeader, other: StudyHeader, default_issuer: str) -> bool:
    """Whether two objects of one study name different people."""
    return (
        one.patient_id != other.patient_id
        or (one.issuer or default_issuer) != (other.issuer or default_issuer)
        or _both_given_and_differ(one.birth_date, other.birth_date)
        # With no ID, the name is all that tells two people apart.
        or (not one.patient_id and _both_given_and_differ(one.patient_name, other.patient_name))
    )


def several_patients(headers: Sequence[StudyHeader], default_issuer: str) -> bool:
    return any(identities_conflict(a, b, default_issuer) for a, b in combinations(headers, 2))


def merge_headers(headers: Sequence[StudyHeader]) -> StudyHeader:
    """Each attribute from the first header that gives it."""
    return StudyHeader(
        **{
            field.name: next(filter(None, (getattr(h, field.name) for h in headers)), "")
            for field in fields(StudyHeader)
        }
    )


def with_patient_of(header: StudyHeader, patient: StudyHeader) -> StudyHeader:
    return replace(
        header,
        patient_id=patient.patient_id,
        issuer=patient.issuer,
        patient_name=patient.patient_name,
        birth_date=patient.birth_date,
        sex=patient.sex,
    )


def patient_only(header: StudyHeader) -> StudyHeader:
    return with_patient_of(StudyHeader(""), header)


def _both_given_and_differ(one: str, other: str) -> bool:
    return bool(one and other and one != other)
