"""Apply the patient merges that an HL7 feed announces, as corrections that can be undone."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import hl7

from laserscar_pacs.db import audit, corrections, tables
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind
from laserscar_pacs.errors import InputError
from laserscar_pacs.hl7v2.acknowledgement import Answer, Fault, acknowledge
from laserscar_pacs.hl7v2.encoding import parse, value
from laserscar_pacs.hl7v2.merges import Merge, read_merges
from laserscar_pacs.jobs.corrections import correct
from laserscar_pacs.jobs.corrections.patients import PatientReference, find_patient
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.identity import merge_headers

log = logging.getLogger(__name__)


def answer_message(node: Node, content: bytes) -> bytes:
    """Act on a message, and return its acknowledgement: a positive one only after the commit."""
    message = None
    try:
        try:
            message = parse(content, "latin-1")  # enough to tell what it is, and to answer
            answer = _act_on(node, message, content)
        except InputError as error:
            answer = Answer("AE", Fault.DATA_TYPE, str(error))
        if answer.fault:
            with node.database.write() as tx:
                audit.record(tx, audit.Action.MESSAGE_REFUSED, reason=answer.reason)
    except Exception:  # the sender must keep the message, whatever failed
        log.exception("could not act on an HL7 message")
        answer = Answer("AR", Fault.INTERNAL_ERROR, "it cannot be kept now; send it again later")
    return acknowledge(message, answer, datetime.now(UTC))


def _act_on(node: Node, message: hl7.Message, content: bytes) -> Answer:
    settings, head = node.settings.adt, message.segment("MSH")
    assert settings
    sender = value(head, 3)
    if {"*", sender}.isdisjoint(settings.allowed_senders):
        return Answer("AR", Fault.TABLE_VALUE_NOT_FOUND, "its sender is not in adt.allowed_senders")
    if value(head, 11) in ("T", "D") or not read_merges(message):  # for training, or no merge
        return Answer("AA")
    merges = read_merges(parse(content))
    actor = "".join(filter(str.isprintable, f"HL7 {sender:.64} {value(head, 10):.64}"))
    own = settings.assigning_authority or node.default_issuer
    with node.database.write() as tx:
        ids = {each for merge in merges for each in (merge.old_id, merge.survivor.patient_id)}
        correct.lock_patients(tx, ids)
        for merge in merges:
            _merge(node, tx, merge, _issuers(merge, merges, own), actor)
    return Answer("AA")


def _issuers(merge: Merge, merges: Sequence[Merge], own: str) -> list[str]:
    """Return the issuers that images of this patient may name. Empty stands for none."""
    authority = merge.survivor.issuer
    if not own and len({each.survivor.issuer for each in merges}) > 1:
        raise InputError("it has IDs of several authorities: set adt.assigning_authority")
    is_own = authority == own or not (authority and own)
    return [*filter(None, [authority or own]), *[""] * is_own]


def _merge(node: Node, tx: Transaction, merge: Merge, issuers: list[str], actor: str) -> None:
    own = tables.corrections.c
    if tx.any(tables.corrections.select().where(own.source_id == merge.old_id, own.actor == actor)):
        return  # even if it was undone: a resend must not overrule a person
    if not all(
        node.patient_key(StudyHeader("", i)) for i in (merge.old_id, merge.survivor.patient_id)
    ):
        return  # a placeholder names nobody
    found = {
        issuer: _patients(node, tx, merge, issuer)
        for issuer in dict.fromkeys(each or node.default_issuer for each in issuers)
    }
    known = {issuer: pair for issuer, pair in found.items() if pair[1]}
    for pair, _ in (known or found).values():
        if pair:
            correct.make(node, tx, CorrectionKind.MERGE, actor, **correct.between(*pair))


def _patients(
    node: Node, tx: Transaction, merge: Merge, issuer: str
) -> tuple[tuple[StudyHeader, StudyHeader] | None, bool]:
    """Return who is merged into whom, unless that is done, and whether the node knows either."""

    def now(patient_id: str) -> StudyHeader:
        named = "" if issuer == node.default_issuer else issuer
        return corrections.corrected(
            tx, StudyHeader("", patient_id, named), None, node.default_issuer
        )

    def known(patient_id: str) -> StudyHeader | None:
        if now(patient_id).patient_id != patient_id:
            return None
        return find_patient(node, tx, PatientReference(patient_id, issuer))

    old, new = now(merge.old_id), now(merge.survivor.patient_id)
    if old.patient_id != merge.old_id:
        if old.patient_id != new.patient_id:
            raise InputError("its old ID was merged into another patient already")
        return None, True
    if new.patient_id == merge.old_id:  # an ID that is changed back
        new = replace(new, patient_id=merge.survivor.patient_id)
    source, target = known(old.patient_id), known(new.patient_id)
    # Of patients whom the node has never seen it keeps the IDs alone.
    if source and not target:
        named = replace(merge.survivor, patient_id=new.patient_id, issuer=source.issuer)
        new = merge_headers([named, source])
    return (source or old, target or new), bool(source or target)
