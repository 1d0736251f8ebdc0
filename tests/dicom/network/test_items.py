"""Oddities in a negotiation that other programs accept."""

import socket
import struct

import pytest

from laserscar_pacs.dicom.network.association import ANSWERS
from laserscar_pacs.dicom.network.wire import Pdu, Wire
from tests.support.network import EXPLICIT, PHOTOGRAPH, Node, RawCaller, pdu
from tests.support.network import _item as item

SYNTAXES = item(0x30, PHOTOGRAPH.encode()) + item(0x40, EXPLICIT.encode())


@pytest.mark.parametrize(
    ("top", "user"),
    [
        (item(0x7E, b"new"), b""),
        (b"", item(0x5F, b"new")),
        (b"", item(0x55, b"CAMERA_1\0\0")),
        (b"", item(0x55, b"SEVENTEEN_LETTERS")),
        (item(0x20, b"\3\0\0\0" + item(0x30, b"\xff" * 80) + item(0x40, b"")), b""),
    ],
    ids=["unknown item", "unknown user item", "padded name", "long name", "junk context"],
)
def test_an_odd_request_is_accepted(tmp_path, top, user):
    titles = struct.pack(">H2x16s16s32x", 1, b"LASERSCAR".ljust(16), b"CAMERA".ljust(16))
    items = item(0x10, b"1.2.840.10008.3.1.1.1") + item(0x20, b"\1\0\0\0" + SYNTAXES) + top
    information = item(0x50, item(0x51, struct.pack(">L", 16384)) + item(0x52, b"2.25.9") + user)
    with Node(tmp_path) as node, RawCaller(node) as caller:
        caller.send(pdu(1, titles + items + information))
        assert (caller.read()[0], caller.store()) == (Pdu.ACCEPT, 0)


def test_junk_in_a_rejected_context_of_an_answer_is_ignored():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        contexts = item(0x21, b"\1\0\3\0" + b"\xff" * 7) + item(
            0x21, b"\3\0\0\0" + item(0x40, b"1.2")
        )
        theirs.sendall(pdu(Pdu.ACCEPT, struct.pack(">H66x", 1) + contexts))
        answer = Wire(ours, 5).read_negotiation(ANSWERS)
    assert [each.context_id for each in answer.presentation_context] == [3]


def test_a_release_collision_is_answered():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(pdu(Pdu.RELEASE, bytes(4)) + pdu(Pdu.RELEASED, bytes(4)))
        Wire(ours, 5).end(Pdu.RELEASE)
        assert theirs.recv(100) == pdu(Pdu.RELEASE, bytes(4)) + pdu(Pdu.RELEASED, bytes(4))
