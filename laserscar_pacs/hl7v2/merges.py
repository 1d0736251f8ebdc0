"""Read the patient merges in ADT messages: A40, and A47 for a changed identifier."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import hl7

from laserscar_pacs.dicom.reading import values
from laserscar_pacs.errors import InputError
from laserscar_pacs.hl7v2.encoding import segments, value
from laserscar_pacs.rules.header import StudyHeader

EVENTS = ("A40", "A47")
MAX_IDENTIFIERS = 20  # of a patient, and merges in a message


@dataclass(frozen=True)
class Merge:
    """One ID that becomes another. The survivor's `issuer` is the authority that assigned both."""

    old_id: str
    survivor: StudyHeader


def read_merges(message: hl7.Message) -> list[Merge]:
    """Return a message's merges, and none for another event. Raises InputError if it is unclear."""
    head = message.segment("MSH")
    events = [value(head, 9, 2), *(value(each, 1) for each in segments(message, "EVN"))]
    if value(head, 9) != "ADT" or next(filter(None, events), "") not in EVENTS:
        return []
    groups = segments(message, "PID", "MRG")
    names = [str(each[0]) for each in groups]
    if not 0 < len(names) <= 2 * MAX_IDENTIFIERS or names != ["PID", "MRG"] * (len(names) // 2):
        raise InputError(f"it needs from 1 to {MAX_IDENTIFIERS} PID segments, each with its MRG")
    return [merge for pair in list(pairwise(groups))[::2] for merge in _merges(*pair)]


def _merges(patient: hl7.Segment, prior: hl7.Segment) -> Iterator[Merge]:
    new, old = _identifiers(patient, 3), _identifiers(prior, 1)
    if not (new and old):
        raise InputError("PID-3 or MRG-1 names no patient")
    for old_id, authority, kind in old:
        # Senders often name the authority, or the kind of identifier, on one side only.
        fitting = [e for e in new if e[1:] == (authority, kind)] or [
            e for e in new if _may_equal(e[1], authority) and _may_equal(e[2], kind)
        ]
        if old_id in (each[0] for each in fitting):
            continue
        if len(set(fitting)) != 1:
            if fitting or len(old) == 1:
                raise InputError("PID-3 has no single ID of the same authority as that in MRG-1")
            continue  # another authority's ID, which is given up and has no successor
        [(new_id, new_authority, _)] = set(fitting)
        name = "^".join(value(patient, 5, part).replace("^", " ") for part in (1, 2, 3, 5, 4))
        survivor = StudyHeader(
            "",
            new_id,
            authority or new_authority,
            patient_name=values.clean_name(name),
            birth_date=values.clean_date(value(patient, 7)[:8]),
            sex=values.clean_sex(value(patient, 8)),
        )
        yield Merge(old_id, survivor)


def _may_equal(one: str, other: str) -> bool:
    return one == other or not (one and other)


def _identifiers(of: hl7.Segment, number: int) -> list[tuple[str, str, str]]:
    """Return each ID in a field, with its assigning authority and its kind."""
    listed = len(of[number]) if len(of) > number else 0
    if listed > MAX_IDENTIFIERS:
        raise InputError(f"a patient has more than {MAX_IDENTIFIERS} identifiers")
    return [
        (value(of, number, 1, each), value(of, number, 4, each), value(of, number, 5, each))
        for each in range(1, listed + 1)
        if value(of, number, 1, each)
    ]
