"""The graders' lists: doubtful studies first, then the sample, each by longest wait."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, func, select, tuple_

from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import DOUBTFUL, SAMPLE_OPEN, EyeRow, StudyRow, standing_eyes, studies
from laserscar_pacs.rules.triage import Pathway

_study = studies.c
_BY_WAIT = (_study.last_received_at, _study.id)
_WAITING = (DOUBTFUL, SAMPLE_OPEN & ~DOUBTFUL)


def count_waiting(tx: Transaction) -> dict[str | None, int]:
    """By pathway, and under None in all."""
    counts: dict[str | None, int] = dict.fromkeys(Pathway, 0)
    for group in _WAITING:
        tally = select(_study.pathway, func.count()).where(group).group_by(_study.pathway)
        for pathway, count in tx.all(tally):
            counts[pathway] = counts.get(pathway, 0) + count
    return counts | {None: sum(counts.values())}


def page(tx: Transaction, pathway: Pathway | None, offset: int, limit: int) -> list[StudyRow]:
    """With a pathway, its other studies follow those that wait, newest first."""
    its = [_study.pathway == pathway] if pathway else []
    rows: list[StudyRow] = []
    for group in _WAITING:
        query = select(studies).where(group, *its).order_by(*_BY_WAIT)
        rows += tx.rows(StudyRow, query.offset(offset).limit(limit - len(rows)))
        offset = max(0, offset - tx.scalar(select(func.count()).where(group, *its)))
    if pathway and len(rows) < limit:
        rest = select(studies).where(~DOUBTFUL, ~SAMPLE_OPEN, *its).order_by(_study.id.desc())
        rows += tx.rows(StudyRow, rest.offset(offset).limit(limit - len(rows)))
    return rows


def search(tx: Transaction, text: str, limit: int) -> list[StudyRow]:
    spellings = {text, text.upper(), text.lower()}
    named = _study.patient_id.in_(spellings) | _study.accession_number.in_(spellings)
    query = select(studies).where(named | (_study.study_instance_uid == text))
    return tx.rows(
        StudyRow, query.order_by(_study.photographed_on.desc(), _study.id.desc()).limit(limit)
    )


def next_waiting(tx: Transaction, current: StudyRow, pathway: Pathway | None) -> str | None:
    """The next in the list. After its end, one that was passed over."""
    its = [_study.id != current.id, *([_study.pathway == pathway] if pathway else [])]
    later = tuple_(*_BY_WAIT) > (current.last_received_at, current.id)
    doubtful, sampled = _WAITING
    order: list[ColumnElement[bool]] = [doubtful & later, sampled & later, doubtful, sampled]
    for which in order:
        query = select(_study.study_instance_uid).where(which, *its).order_by(*_BY_WAIT)
        if uid := tx.scalar(query.limit(1)):
            return str(uid)
    return None


def eyes_of(tx: Transaction, study_ids: Iterable[int]) -> dict[int, dict[str, EyeRow]]:
    """By study and side."""
    found: dict[int, dict[str, EyeRow]] = {each: {} for each in study_ids}
    for eye in tx.rows(EyeRow, select(standing_eyes).where(standing_eyes.c.study_id.in_(found))):
        found[eye.study_id][eye.laterality] = eye
    return found
