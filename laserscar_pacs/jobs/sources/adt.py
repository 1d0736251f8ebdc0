"""Answer the messages of an HL7 feed. Each merge in them is applied, or becomes a problem."""

from dataclasses import replace
from datetime import UTC, datetime

import hl7

from laserscar_pacs.db import corrections, feed
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.dicom.reading import values
from laserscar_pacs.errors import DatabaseError, InputError
from laserscar_pacs.hl7v2.acknowledgement import Acknowledgement, Fault, acknowledge
from laserscar_pacs.hl7v2.encoding import (
    MAX_MESSAGE_BYTES,
    content_digest,
    parse,
    parse_header,
    value,
)
from laserscar_pacs.hl7v2.merges import FeedMerge, may_merge, read_merges
from laserscar_pacs.jobs.corrections.announced import MergeResult, announce_merge
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.id_changes import IdChange
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.support.logs import describe

ACCEPTED = Acknowledgement("AA")
TRAINING_AND_DEBUGGING = ("T", "D")  # in MSH-11


def answer_message(node: Node, content: bytes) -> bytes:
    """Act on a message, and return its acknowledgement. A fault of the node's own is raised."""
    head = None
    try:
        head = parse_header(content)
        answer = _act_on(node, head, content)
    except InputError as error:
        answer = Acknowledgement("AE", Fault.DATA_TYPE, str(error))
    except DatabaseError:
        raise
    except Exception as error:  # the sender may repeat it for ever, and hold back all that follow
        _refuse(node, head, content, f"the node failed to act on it ({describe(error)})")
        raise
    if answer.reason:
        _refuse(node, head, content, answer.reason)
    return acknowledge(head, answer, datetime.now(UTC))


def _refuse(node: Node, head: hl7.Segment | None, content: bytes, reason: str) -> None:
    with node.database.write() as tx:
        feed.record(tx, _identify(head, content), reason)


def _act_on(node: Node, head: hl7.Segment, content: bytes) -> Acknowledgement:
    settings = node.settings.adt
    assert settings
    if {"*", value(head, 3)}.isdisjoint(settings.allowed_senders):
        reason = "its sender is not in adt.allowed_senders"
        return Acknowledgement("AR", Fault.TABLE_VALUE_NOT_FOUND, reason)
    if not may_merge(parse(content, "latin-1")):  # any character set will do to tell what it is
        return ACCEPTED
    if value(head, 11) in TRAINING_AND_DEBUGGING:  # the sender is not at fault, so it gets AA
        return replace(ACCEPTED, reason="MSH-11 says that it is for training or debugging")
    if len(content) > MAX_MESSAGE_BYTES:
        raise InputError(f"it is larger than {MAX_MESSAGE_BYTES // 1024} KiB")
    merges = _read(content, _own_authority(node), settings.identifier_type.upper())
    message = _identify(head, content)
    with node.database.write() as tx:
        if not feed.is_resend(tx, message):
            patients = [each for merge in merges for each in (merge.prior, merge.survivor)]
            corrections.lock(tx, {i.value for each in patients for i in each.identifiers})
            for merge in merges:
                _apply(node, tx, merge, message.actor)
            feed.record(tx, message)
    return ACCEPTED


def _identify(head: hl7.Segment | None, content: bytes) -> feed.FeedMessage:
    def sent(number: int, component: int = 1) -> str:
        return values.clean_text(value(head, number, component)) if head else ""

    return feed.FeedMessage(sent(3), sent(10), sent(9, 2), sent(7), content_digest(content))


def _read(content: bytes, own_authority: str, own_type: str) -> list[FeedMerge]:
    """Return the merges. In an undeclared character set, only their ASCII text can be trusted."""
    try:
        message, is_decoded = parse(content), True
    except InputError:
        message, is_decoded = parse(content, "latin-1"), False
    return [
        replace(
            each,
            survivor=_for_dicom(each.survivor, is_decoded),
            prior=_for_dicom(each.prior, is_decoded),
        )
        for each in read_merges(message, own_authority, own_type)
    ]


def _for_dicom(patient: Patient, is_decoded: bool) -> Patient:
    """Return the patient as a report can name them. An ID is never shortened or altered."""
    for text in (part for each in patient.identifiers for part in (each.value, each.issuer)):
        if not (is_decoded or text.isascii()):
            raise InputError("an ID is not in UTF-8 or in the ISO 8859 set that MSH-18 declares")
        if values.clean_text(text) != text:
            raise InputError(
                "DICOM cannot hold one of its IDs or authorities: each may have "
                f"{values.LONGEST_TEXT} characters, and no backslash or control character"
            )
    name = patient.name if is_decoded or patient.name.isascii() else ""
    return replace(patient, name=values.clean_name(name), sex=values.clean_sex(patient.sex))


def _own_authority(node: Node) -> str:
    assert node.settings.adt
    return node.settings.adt.assigning_authority or node.default_issuer


def _issuers(node: Node, authority: str) -> list[str]:
    """Return the issuers that images may name for an authority's IDs. Empty stands for none."""
    own = _own_authority(node)
    is_own = authority == own or not (authority and own)
    named = {authority or own, *[node.default_issuer] * is_own}
    return sorted("" if each == node.default_issuer else each for each in named)


def _apply(node: Node, tx: Transaction, merge: FeedMerge, actor: str) -> None:
    authorities = {each.issuer for each in merge.prior.identifiers + merge.survivor.identifiers}
    if len(authorities - {""}) > 1 and not _own_authority(node):
        raise InputError("it has IDs of several authorities: set adt.assigning_authority")
    results = {change: _announce(node, tx, merge, change, actor) for change in merge.changes}
    ignored = [change for change, result in results.items() if result is MergeResult.IGNORED]
    if len(ignored) == len(results) or any(change.is_essential for change in ignored):
        raise InputError(
            "PID-3 has no single ID of the same authority and type as MRG-1: "
            "check adt.assigning_authority and adt.identifier_type"
        )


def _announce(
    node: Node, tx: Transaction, merge: FeedMerge, change: IdChange, actor: str
) -> MergeResult:
    if not change.new:
        return MergeResult.IGNORED
    result = announce_merge(
        node,
        tx,
        replace(merge.prior, identifiers=(change.old,)),
        replace(merge.survivor, identifiers=(change.new,)),
        actor,
        issuers=_issuers(node, change.old.issuer or change.new.issuer),
        corrects_id=merge.corrects_id,
        is_record_number=change.is_record_number,
    )
    if result is not MergeResult.NOBODY:
        return result
    if change.is_essential:
        raise InputError("one of its IDs is in triage.placeholder_ids, which identify no patient")
    return MergeResult.IGNORED
