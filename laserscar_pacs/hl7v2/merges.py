"""Read the patient merges in ADT messages: A40, and A47 for a changed identifier."""

from dataclasses import dataclass, replace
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
    is_sole_authority: bool  # the message names no other


def is_merge(message: hl7.Message) -> bool:
    head = message.segment("MSH")
    events = [value(head, 9, 2), *(value(each, 1) for each in segments(message, "EVN"))]
    return value(head, 9) == "ADT" and next(filter(None, events), "") in EVENTS


def read_merges(message: hl7.Message) -> list[Merge]:
    """Return the merges in an A40 or A47. Raises InputError if it is unclear."""
    groups = segments(message, "PID", "MRG")
    names = [str(each[0]) for each in groups]
    if not 0 < len(names) <= 2 * MAX_IDENTIFIERS or names != ["PID", "MRG"] * (len(names) // 2):
        raise InputError(f"it needs from 1 to {MAX_IDENTIFIERS} PID segments, each with its MRG")
    return [merge for pair in list(pairwise(groups))[::2] for merge in _merges(*pair)]


def _merges(patient: hl7.Segment, prior: hl7.Segment) -> list[Merge]:
    new, old = _identifiers(patient, 3), _identifiers(prior, 1)
    if not (new and old):
        raise InputError("PID-3 or MRG-1 names no patient")
    name = "^".join(value(patient, 5, part).replace("^", " ") for part in (1, 2, 3, 5, 4))
    details = StudyHeader(
        "",
        patient_name=values.clean_name(name),
        birth_date=values.clean_date(value(patient, 7)[:8]),
        sex=values.clean_sex(value(patient, 8)),
    )
    is_sole = len({authority for _, authority, _ in new + old} - {""}) <= 1
    merges, unmatched = [], False
    for old_id, authority, kind in old:
        # Senders often name the authority on one side only, and give a temporary ID another kind.
        same = [each for each in new if each[1] == authority]
        same = same or [each for each in new if not (each[1] and authority)]
        fitting = {each[:2] for each in [e for e in same if e[2] == kind] or same}
        if old_id in (each[0] for each in same):
            continue
        if len(fitting) != 1:
            unmatched = True
            continue
        new_id, new_authority = fitting.pop()
        survivor = replace(details, patient_id=new_id, issuer=authority or new_authority)
        merges.append(Merge(old_id, survivor, is_sole))
    if unmatched and not merges:
        raise InputError("PID-3 has no single ID of the same authority as that in MRG-1")
    return merges


def _identifiers(of: hl7.Segment, number: int) -> list[tuple[str, str, str]]:
    """Return each ID in a field, with its assigning authority and its kind."""
    listed = len(of[number]) if len(of) > number else 0
    if listed > MAX_IDENTIFIERS:
        raise InputError(f"a patient has more than {MAX_IDENTIFIERS} identifiers")
    return [
        (
            value(of, number, 1, each),
            value(of, number, 4, each) or value(of, number, 4, each, 2),
            value(of, number, 5, each),
        )
        for each in range(1, listed + 1)
        if value(of, number, 1, each)
    ]
