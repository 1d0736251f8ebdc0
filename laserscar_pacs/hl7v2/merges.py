"""Read the patient merges that the MRG segments of a message announce."""

from dataclasses import dataclass

import hl7

from laserscar_pacs.errors import InputError
from laserscar_pacs.hl7v2.encoding import segments, value
from laserscar_pacs.rules.id_changes import IdChange, id_changes
from laserscar_pacs.rules.patient import Identifier, Patient
from laserscar_pacs.support.dates import certain_date

CORRECTION_EVENT = "A47"  # the old ID was a mistake, so it may be somebody else's
MERGE_EVENTS = ("A18", "A30", "A34", "A36", "A39", "A40", CORRECTION_EVENT)
ACCOUNT_AND_VISIT_FIELDS = (3, 5, 6)  # of MRG
MAX_MERGES = 20  # in one message
MAX_IDENTIFIERS = 20  # of one patient


@dataclass(frozen=True)
class FeedMerge:
    """An MRG segment and its PID segment. Names and sexes are not yet cleaned."""

    prior: Patient
    survivor: Patient
    changes: list[IdChange]
    corrects_id: bool


def may_merge(message: hl7.Message) -> bool:
    """Return whether a message has the event of a merge, or names a patient's prior ID."""
    priors = segments(message, "MRG")
    return _event(message) in MERGE_EVENTS or any(_identifiers(each, 1, "") for each in priors)


def read_merges(message: hl7.Message, own_authority: str, own_type: str) -> list[FeedMerge]:
    """Return the merges in a message.

    Raises InputError if the message is unclear, or changes an ID by an event that is no merge.
    """
    if len(segments(message, "MSH")) > 1:
        raise InputError("it holds several messages: send each in an MLLP frame of its own")
    event, merges = _event(message), []
    for pid, mrg in _groups(message):
        old, new = _identifiers(mrg, 1, own_authority), _identifiers(pid, 3, own_authority)
        if not old:  # before version 2.4, A39 uses the external IDs
            old = _identifiers(mrg, 4, own_authority)
            new = _identifiers(pid, 2, own_authority) or new
        if not (old and new):
            raise InputError("PID-3 or MRG-1 names no patient")
        changes = list(id_changes(old, new, own_authority, own_type))
        if changes and event not in MERGE_EVENTS:
            raise InputError(
                "its event is not a patient merge, but MRG-1 names another patient ID, so studies "
                "may have moved with an account or a visit"
            )
        if changes:
            born = certain_date(value(pid, 7))
            birth_dates = (f"{born:%Y%m%d}",) if born else ()
            survivor = Patient(new, _name(pid, 5), birth_dates, value(pid, 8))
            prior = Patient(old, _name(mrg, 7))
            merges.append(FeedMerge(prior, survivor, changes, event == CORRECTION_EVENT))
        elif event in MERGE_EVENTS and not any(value(mrg, n) for n in ACCOUNT_AND_VISIT_FIELDS):
            raise InputError("MRG-1 names the same patient ID as PID-3")
    return merges


def _event(message: hl7.Message) -> str:
    head = message.segment("MSH")
    events = [value(head, 9, 2), *(value(each, 1) for each in segments(message, "EVN"))]
    return next(filter(None, events), "").upper() if value(head, 9).upper() == "ADT" else ""


def _groups(message: hl7.Message) -> list[tuple[hl7.Segment, hl7.Segment]]:
    """Return each MRG segment with the PID segment before it."""
    patients: list[tuple[hl7.Segment, list[hl7.Segment]]] = []
    for each in segments(message, "PID", "MRG"):
        if str(each[0]) == "PID":
            patients.append((each, []))
        elif patients:
            patients[-1][1].append(each)
        else:
            raise InputError("an MRG segment has no PID segment before it")
    groups = [(pid, mrg) for pid, priors in patients for mrg in priors]
    if not (0 < len(groups) <= MAX_MERGES and all(priors for _, priors in patients)):
        raise InputError(f"it needs from 1 to {MAX_MERGES} MRG segments, and one after each PID")
    return groups


def _identifiers(of: hl7.Segment, number: int, own_authority: str) -> tuple[Identifier, ...]:
    """Return the identifiers in a field. An authority with a name and an OID gets the site's."""
    listed = len(of[number]) if len(of) > number else 0
    if listed > MAX_IDENTIFIERS:
        raise InputError(f"a patient has more than {MAX_IDENTIFIERS} identifiers")
    found = []
    for each in range(1, listed + 1):
        if value(of, number, 1, each, 2):
            raise InputError("a patient ID holds a delimiter that is not escaped")
        name, oid = (value(of, number, 4, each, part) for part in (1, 2))
        authority = oid if oid and oid == own_authority else name or oid
        if text := value(of, number, 1, each):
            found.append(Identifier(text, authority, value(of, number, 5, each).upper()))
    return tuple(found)


def _name(of: hl7.Segment, number: int) -> str:
    parts = (value(of, number, part).replace("^", " ") for part in (1, 2, 3, 5, 4))
    return "^".join(parts).rstrip("^")
