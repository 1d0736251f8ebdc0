"""Size limits, a full disk, and callers that break the protocol."""

import os
import shutil
import socket
import struct
import tempfile
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from laserscar_pacs.dicom.network import services
from tests.support.network import (
    ABORT,
    MEGABYTE,
    RELEASE,
    Node,
    RawCaller,
    command,
    damaged_copies,
    data_set_of,
    fragment,
    pdu,
    request,
)
from tests.support.peers import wait_until

FULL_PDU = fragment(bytes(MEGABYTE - 6), 0)
BEGUN = fragment(command(), 3) + fragment(b"half", 0)


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as node:
        yield node


@contextmanager
def memory_under(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * MEGABYTE
    finally:
        tracemalloc.stop()


def stream(caller, megabytes):
    caller.begin_store()
    for _ in range(megabytes):
        caller.send(FULL_PDU)
    caller.send(fragment(b"", 2))
    return caller.status()


def set_free_space(monkeypatch, free, total=10**12):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=total, free=free()))


def test_fifty_uncompressed_megapixels_pass_in_flat_memory(node):
    sizes = []
    node.store = lambda file, _: sizes.append(file.stat().st_size)
    with RawCaller(node) as caller, memory_under(3):
        assert stream(caller.associate(), 144) == 0
    assert sizes[0] > 50_000_000 * 3


def test_the_size_limit_is_exact_and_the_association_goes_on(tmp_path):
    with Node(tmp_path, max_object_megabytes=1) as node, RawCaller(node) as caller:
        caller.associate()
        for excess, status in [(0, 0), (2, 0xC001), (0, 0)]:
            caller.send(fragment(command(), 3) + FULL_PDU + fragment(bytes(6 + excess), 2))
            assert (caller.status(), node.leftovers()) == (status, [])
    assert node.refusals == [("CAMERA", "2.25.7", "the object is larger than 1 MB")]
    assert [len(data_set_of(content)) for content in node.stored] == [MEGABYTE] * 2


def test_an_endless_object_is_refused_without_waiting_for_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(services, "MAX_EXCESS_MEGABYTES", 20)
    node = Node(tmp_path, max_object_megabytes=1)
    with node, RawCaller(node) as caller, memory_under(3):
        caller.associate().begin_store()
        for _ in range(22):
            caller.send(FULL_PDU)
        assert (caller.status(), caller.read()[0]) == (0xC001, ABORT)
        assert (len(node.refusals), node.leftovers()) == (1, [])


def test_an_oversized_object_is_shown_even_if_its_sender_gives_up(tmp_path):
    with Node(tmp_path, max_object_megabytes=1) as node, RawCaller(node) as caller:
        opening = fragment(command(sop_instance=b"Doe^Jane"), 3)
        caller.associate().send(opening + FULL_PDU * 2 + pdu(ABORT, bytes(4)))
        assert wait_until(lambda: node.refusals) == [
            ("CAMERA", "", "the object is larger than 1 MB")
        ]


def test_a_store_without_a_data_set_is_refused(node):
    with RawCaller(node) as caller:
        caller.associate().begin_store(has_data=False)
        assert (caller.status(), node.stored, node.leftovers()) == (0xC000, [], [])


@pytest.mark.parametrize(("total", "reserve"), [(10**12, 200 * MEGABYTE), (10**9, 2 * 10**7)])
def test_room_is_left_for_the_database(node, monkeypatch, total, reserve):
    with RawCaller(node) as caller:
        set_free_space(monkeypatch, lambda: reserve - 1, total)
        assert caller.associate().store() == 0xA700
        set_free_space(monkeypatch, lambda: reserve, total)
        assert caller.store() == 0
    assert (node.refusals, len(node.stored)) == ([("CAMERA", "2.25.7", "the disk is full")], 1)


def test_a_large_object_cannot_eat_the_reserve(node, monkeypatch):
    def free():
        return 203 * MEGABYTE - sum(file.stat().st_size for file in node.leftovers())

    set_free_space(monkeypatch, free)
    with RawCaller(node) as caller:
        assert (stream(caller.associate(), 8), node.leftovers()) == (0xA700, [])
        assert stream(caller, 2) == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("size", [10, 500_000], ids=["on closing", "on writing"])
def test_a_write_that_finds_the_disk_full_gives_a700_and_then_recovers(node, monkeypatch, size):
    def on_a_full_disk(*arguments, make=tempfile.mkstemp, **options):
        descriptor, name = make(*arguments, **options)
        with Path("/dev/full").open("wb") as full:
            os.dup2(full.fileno(), descriptor)
        return descriptor, name

    with RawCaller(node) as caller:
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "mkstemp", on_a_full_disk)
            assert caller.associate().store(bytes(size)) == 0xA700
        assert node.stored == node.leftovers() == []
        assert "No space left" in node.refusals[0][2]
        assert caller.store(bytes(size)) == 0


def test_a_missing_folder_gives_a700_and_then_recovers(node):
    with RawCaller(node) as caller:
        node.incoming.rmdir()
        assert caller.associate().store() == 0xA700
        node.incoming.mkdir()
        assert caller.store() == 0


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\4\0\xff\xff\xff\xff", "longer than was agreed"),
        (pdu(4, struct.pack(">LBB", 2**32 - 1, 1, 3)), "does not fit"),
        (pdu(4, struct.pack(">LBB", 1, 1, 3)), "does not fit"),
        (fragment(command(), 3, context=3), "not accepted"),
        (fragment(bytes(9000), 1) * 2, "command is too long"),
        (fragment(b"Doe^Jane", 3), "command is malformed"),
        (fragment(b"data", 2), "command was due"),
        (fragment(command(field=0x8001), 3), "request was due"),
        (fragment(command(field=0x30), 3) + FULL_PDU * 2, "message is too long"),
        (request(), "unexpected PDU"),
        (BEGUN + fragment(command(), 3), "cut short"),
        (BEGUN + pdu(RELEASE, bytes(4)), "unexpected PDU"),
        (BEGUN + pdu(ABORT, bytes(4)), "peer aborted"),
        (BEGUN + fragment(bytes(100), 2)[:-1], "peer closed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_association_is_aborted_and_leaves_nothing(node, caplog, sent, cause):
    with RawCaller(node) as caller, memory_under(4):
        caller.associate().send(sent)
        caller.socket.shutdown(socket.SHUT_WR)
        assert caller.read()[0] == ABORT
    assert node.stored == node.leftovers() == []
    assert cause in caplog.text
    assert "Doe" not in caplog.text


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\1\0\xff\xff\xff\xff", "too long"),
        (b"GET / HTTP/1.1\r\n\r\n", "does not speak DICOM"),
        (request().replace(b"\1\0\0\0\x30", b"\2\0\0\0\x30"), "odd and distinct"),
        (pdu(1, b"short"), "malformed"),
        (request(calling=b"two\nlines"), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_request_is_dropped(node, caplog, sent, cause):
    with RawCaller(node) as caller, memory_under(2):
        caller.send(sent)
        assert caller.read()[0] is None
    assert cause in caplog.text


def test_damaged_conversations_meet_no_unforeseen_error(node, caplog):
    whole = request() + fragment(command(), 3) + fragment(b"data", 2) + pdu(RELEASE, bytes(4))
    for damaged in damaged_copies(whole, 300):
        with RawCaller(node) as caller, suppress(OSError):
            caller.send(damaged)
            caller.socket.shutdown(socket.SHUT_WR)
            while caller.read()[0]:
                pass
    with RawCaller(node) as caller:
        assert caller.associate().store() == 0
    assert node.leftovers() == []
    assert [record.exc_info[1] for record in caplog.records if "failed" in record.message] == []
