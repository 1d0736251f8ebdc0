"""The patient index: for any patient, the studies and imported eyes that may be theirs.

The index finds candidates by the keys of their identifiers, and the matcher judges them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, exists, false, func, select

from laserscar_pacs.db import merges
from laserscar_pacs.db.database import Transaction, in_batches
from laserscar_pacs.db.stored_patients import dump_patient, load_patient
from laserscar_pacs.db.tables import TreatedEyeRow, patient_entries, studies
from laserscar_pacs.errors import DatabaseError
from laserscar_pacs.rules.demographics import named_as_two_people
from laserscar_pacs.rules.identity import id_key
from laserscar_pacs.rules.matching import Likeness, Match, Matcher
from laserscar_pacs.rules.names import name_key
from laserscar_pacs.rules.patient import Patient

# An ID that more people share than this no longer tells them apart. A candidate then needs the
# same birth date or the same name too, which also keeps the cost of a study flat.
CROWD = 20
RECENT = 1000  # entries


class IndexEntry(NamedTuple):
    """A row of the index, or one that is only looked up."""

    key: str
    born: str
    name_key: str
    patient: str
    study_id: int | None = None
    treated_eye_id: int | None = None
    day: date | None = None


@dataclass(frozen=True)
class Candidate:
    """A study or an imported eye whose patient is the one looked for, or perhaps is."""

    study_id: int | None
    treated_eye_id: int | None
    patient: Patient
    match: Match


_entry = patient_entries.c
_ALL = select(*_entry[IndexEntry._fields])
_NAMING = _ALL.where(_entry.is_placeholder == false())
_OF_STUDIES = _ALL.where(_entry.study_id.in_(bindparam("values")))
_OF_EYES = _ALL.where(_entry.treated_eye_id.in_(bindparam("values")))
_UNDER_KEYS = _NAMING.where(_entry.key.in_(bindparam("values")))
_FIRST_UNDER_KEYS = _UNDER_KEYS.limit(bindparam("most"))
_DROP_STUDY = patient_entries.delete().where(_entry.study_id == bindparam("study"))
IS_INDEXED = exists().where(_entry.study_id == studies.c.id)


def index_study(
    tx: Transaction, matcher: Matcher, study_id: int, patients: Sequence[Patient], day: date | None
) -> bool:
    """Index a study under these patients, and return whether that changed anything."""
    known = merges.with_former(tx, matcher, patients)
    entries = {entry for each in known for entry in _entries(each, study_id=study_id, day=day)}
    stored = set(_among(tx, _OF_STUDIES, [study_id]))
    if stored and stored != entries:
        tx.execute(_DROP_STUDY, study=study_id)
    if stored != entries:
        _insert(tx, matcher, entries)
    return stored != entries


def index_eyes(tx: Transaction, matcher: Matcher, eyes: Sequence[TreatedEyeRow]) -> None:
    """Index imported eyes under the patients whom merges have made of theirs."""
    drop_eyes(tx, [eye.id for eye in eyes])
    patients = merges.present_patients(tx, matcher, [patient_of_eye(eye) for eye in eyes])
    known = zip(eyes, merges.with_former(tx, matcher, patients), strict=True)
    _insert(tx, matcher, (e for eye, each in known for e in _entries(each, treated_eye_id=eye.id)))


def drop_eyes(tx: Transaction, eye_ids: Collection[int]) -> None:
    for ids in in_batches(eye_ids):
        tx.execute(patient_entries.delete().where(_entry.treated_eye_id.in_(ids)))


def patient_of_eye(eye: TreatedEyeRow) -> Patient:
    """Return an imported eye's patient as the sheet had them."""
    return Patient.of(eye.patient_id, eye.issuer, born=eye.birth_date)


def set_placeholders(tx: Transaction, keys: Collection[str]) -> None:
    """Make the index follow `triage.placeholder_ids`."""
    listed = _entry.key.in_(keys)
    wrong = patient_entries.update().where(_entry.is_placeholder != listed)
    tx.execute(wrong.values(is_placeholder=listed))


def require_complete(tx: Transaction) -> None:
    """Raise DatabaseError if an upgrade was stopped before it had indexed the newest study."""
    newest = select(IS_INDEXED).select_from(studies).order_by(studies.c.id.desc()).limit(1)
    if tx.scalar(newest) is False:
        raise DatabaseError("the patient index is incomplete: run `laserscar db upgrade`")


def find(tx: Transaction, matcher: Matcher, patient: Patient) -> list[Candidate]:
    """Return the studies and imported eyes that are this patient's, or perhaps are."""
    return find_all(tx, matcher, [patient])[0]


def find_all(
    tx: Transaction, matcher: Matcher, patients: Sequence[Patient]
) -> list[list[Candidate]]:
    """Return `find` for each of these patients, with a few statements for thousands of them."""
    distinct = list(dict.fromkeys(patients))
    known = merges.with_former(tx, matcher, distinct)
    probes = [list(_entries(each)) for each in known]
    near = _near(tx, [probe for each in probes for probe in each])
    others = {entry.patient for entries in near.values() for entry in entries}
    loaded = {stored: load_patient(stored) for stored in others}
    parted = merges.parted(tx, [*known, *loaded.values()]) if loaded else {}

    found = {}
    for asked, patient, own in zip(distinct, known, probes, strict=True):
        records = dict.fromkeys(
            (entry.study_id, entry.treated_eye_id, entry.patient) for p in own for entry in near[p]
        )
        theirs = {loaded[stored] for *_, stored in records}
        ids = {self.patient_id for each in (patient, *theirs) for self in (each, *each.former)}
        apart = [pair for each in ids for pair in parted.get(each, ())]
        matches = matcher.match_among(patient, theirs, apart)
        found[asked] = [
            Candidate(study_id, eye_id, loaded[stored], match)
            for study_id, eye_id, stored in records
            if (match := matches[loaded[stored]]).likeness is not Likeness.DIFFERENT
        ]
    return [found[each] for each in patients]


def related_studies(
    tx: Transaction,
    study_ids: Collection[int] = (),
    eye_ids: Collection[int] = (),
    patients: Collection[Patient] = (),
) -> set[int]:
    """Return these studies, and every study that can share a history with any of these.

    It is wider than the matcher's answer, so it is for locking and for triaging again.
    """
    own = [*_among(tx, _OF_STUDIES, study_ids), *_among(tx, _OF_EYES, eye_ids)]
    own += [entry for each in patients for entry in _entries(each)]
    near = _near(tx, own).values()
    return {*study_ids, *(e.study_id for entries in near for e in entries if e.study_id)}


def later_studies(tx: Transaction, study_ids: Collection[int]) -> set[int]:
    """Return the other related studies in whose past one of these may lie."""
    return {
        other.study_id
        for own, entries in _near(tx, _among(tx, _OF_STUDIES, study_ids)).items()
        for other in entries
        if other.study_id and other.study_id != own.study_id
        if not (own.day and other.day) or other.day >= own.day
    }


def linked_by(tx: Transaction, study_id: int) -> set[int]:
    """Return a study's related studies, if its IDs link records that share no ID themselves."""
    near = _sharing_keys(tx, _among(tx, _OF_STUDIES, [study_id])).values()
    owners = [{(each.study_id, each.treated_eye_id) for each in entries} for entries in near]
    everybody = {owner for each in owners for owner in each}
    return set() if everybody in owners else {other for other, _ in everybody if other}


def crowded_studies(tx: Transaction) -> list[int]:
    """Return the newest study under each ID that is still in use, and that a crowd shares."""
    newest = _NAMING.where(_entry.study_id.is_not(None)).order_by(_entry.id.desc()).limit(RECENT)
    recent = newest.subquery().c
    past_a_crowd = select(_entry.key).where(_entry.key == recent.key).offset(CROWD).limit(1)
    many = select(recent.key, func.max(recent.study_id)).group_by(recent.key)
    found = tx.tuples(many.where(past_a_crowd.scalar_subquery().is_not(None)))
    return sorted({study_id for key, study_id in found if _unless_crowded(tx, key=key) is None})


def group_studies(tx: Transaction, matcher: Matcher, study_ids: Collection[int]) -> dict[int, int]:
    """Return, for these studies and all that may be of the same people, a group's lowest id.

    Patients who are perhaps the same are one group, so that none is on both sides of a split.
    """
    parent = {study_id: study_id for study_id in study_ids}

    def root(study_id: int) -> int:
        while (above := parent[study_id]) != study_id:
            parent[study_id], study_id = parent[above], above
        return study_id

    waiting = set(study_ids)
    while waiting:
        own = list(dict.fromkeys((e.study_id, e.patient) for e in _among(tx, _OF_STUDIES, waiting)))
        found, waiting = find_all(tx, matcher, [load_patient(stored) for _, stored in own]), set()
        for (study_id, _), candidates in zip(own, found, strict=True):
            for other in filter(None, (each.study_id for each in candidates)):
                if other not in parent:
                    parent[other] = other
                    waiting.add(other)
                lower, higher = sorted([root(study_id or other), root(other)])
                parent[higher] = lower
    return {study_id: root(study_id) for study_id in parent}


def under_ids(tx: Transaction, patient_ids: Iterable[str]) -> list[IndexEntry]:
    """Return every entry under these IDs however they are spelt, whoever's it is."""
    return _among(tx, _UNDER_KEYS, set(map(id_key, patient_ids)))


def has_id(patient_id: str) -> ColumnElement[bool]:
    """Select the studies with this ID in any spelling, as their own, other or former ID."""
    named = select(_entry.study_id).where(_entry.key == id_key(patient_id), _entry.key != "")
    return studies.c.id.in_(named.where(_entry.study_id.is_not(None)))


def _entries(patient: Patient, **owner: Any) -> Iterator[IndexEntry]:
    stored = dump_patient(patient)
    keys = dict.fromkeys(
        (id_key(identifier.value), born, name_key(each.name))
        for each in (patient, *patient.former)
        for identifier in each.identifiers
        for born in each.birth_dates or [""]
    )
    return (IndexEntry(*key, stored, **owner) for key in keys)


def _keys(patient: Patient) -> set[str]:
    return {id_key(each.value) for own in (patient, *patient.former) for each in own.identifiers}


def _insert(tx: Transaction, matcher: Matcher, entries: Iterable[IndexEntry]) -> None:
    nobody = matcher.placeholder_keys
    rows = [entry._asdict() | {"is_placeholder": entry.key in nobody} for entry in entries]
    tx.insert_many(patient_entries, rows)


def _among(tx: Transaction, query: Select[Any], values: Collection[Any]) -> list[IndexEntry]:
    return [
        IndexEntry._make(row)
        for part in in_batches(values)
        for row in tx.execute(query, values=part).all()
    ]


def _near(tx: Transaction, probes: Collection[IndexEntry]) -> dict[IndexEntry, list[IndexEntry]]:
    """Return the entries that share a key with each probe, or with the patient of such an entry."""
    direct = _sharing_keys(tx, probes)
    probed = {(probe.patient, probe.key) for probe in probes}
    keys_of = cache(lambda stored: _keys(load_patient(stored)))
    entries_of = cache(lambda stored: list(_entries(load_patient(stored))))

    @cache
    def by_other_keys(own: str, stored: str) -> list[IndexEntry]:
        new = {key for key in keys_of(stored) if (own, key) not in probed}
        return [entry for entry in entries_of(stored) if entry.key in new] if new else []

    onward = {
        probe: [
            entry
            for stored in sorted({each.patient for each in found} - {probe.patient})
            for entry in by_other_keys(probe.patient, stored)
        ]
        for probe, found in direct.items()
    }
    further = _sharing_keys(tx, {entry for entries in onward.values() for entry in entries})
    return {p: direct[p] + [entry for via in onward[p] for entry in further[via]] for p in direct}


def _sharing_keys(
    tx: Transaction, probes: Collection[IndexEntry]
) -> dict[IndexEntry, list[IndexEntry]]:
    by_key: dict[str, list[IndexEntry] | None] = {}
    for keys in in_batches({probe.key for probe in probes}):
        most = CROWD * len(keys) + 1
        rows = tx.tuples(_FIRST_UNDER_KEYS, values=keys, most=most)
        found = defaultdict(list)
        for row in rows:
            found[row[0]].append(IndexEntry(*row))
        for key in keys:
            is_few = len(rows) < most and len(found[key]) <= CROWD
            by_key[key] = found[key] if is_few else _unless_crowded(tx, key=key)
    return {
        probe: _in_crowd(tx, probe) if (entries := by_key[probe.key]) is None else entries
        for probe in probes
    }


def _in_crowd(tx: Transaction, probe: IndexEntry) -> list[IndexEntry]:
    """Return the entries under a crowded ID that have the probe's birth date or its name."""
    by_birth = _unless_crowded(tx, key=probe.key, born=probe.born)
    by_name = _unless_crowded(tx, key=probe.key, name_key=probe.name_key)
    if by_birth is None and by_name is None:
        by_name = _unless_crowded(tx, key=probe.key, born=probe.born, name_key=probe.name_key)
    patient = load_patient(probe.patient)
    return [
        entry
        for entry in dict.fromkeys((by_birth or []) + (by_name or []))
        if entry.name_key == probe.name_key
        or not named_as_two_people(patient, load_patient(entry.patient))
    ]


def _unless_crowded(tx: Transaction, **values: str) -> list[IndexEntry] | None:
    people, entries = _with_equal(*values)
    if len(tx.tuples(people, **values)) > CROWD:
        return None
    return [IndexEntry(*row) for row in tx.execute(entries, **values)]


@cache
def _with_equal(*columns: str) -> tuple[Select[Any], Select[Any]]:
    equal = [_entry[name] == bindparam(name) for name in columns]
    people = select(_entry.born, _entry.name_key).where(*equal).distinct().limit(CROWD + 1)
    return people, _NAMING.where(*equal)
