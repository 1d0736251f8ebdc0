"""TLS in and out, each against pynetdicom, and the files that set it up."""

import ssl
from datetime import UTC, datetime

import pytest

from laserscar_pacs.config import DestinationTls, ListenerTls
from laserscar_pacs.destinations.protocol import SendOutcome
from laserscar_pacs.destinations.sender import send
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.net.tls import certificate_expiry, client_context, server_context
from tests.support.certificates import Authority
from tests.support.network import Node, camera, instance, part10
from tests.support.peers import Pacs, wait_until

REPORT = part10(instance())
PAST = datetime(2020, 2, 3, 4, 5, 6, tzinfo=UTC)


@pytest.fixture
def ours(tmp_path):
    return Authority(tmp_path / "ours")


@pytest.mark.parametrize("mutual", [False, True])
def test_receiving(tmp_path, ours, mutual):
    node = Node(tmp_path, tls=ours.listener_tls(mutual))
    with node, camera(node, tls=ours.destination_tls(mutual)) as association:
        assert association.send_c_store(instance(2_000_000)).Status == 0
    assert (association.is_released, len(node.stored)) == (True, 1)


@pytest.mark.parametrize("mutual", [False, True])
def test_sending(ours, mutual):
    with Pacs(tls=ours.listener_tls(mutual, name="pacs.test")) as pacs:
        tls = ours.destination_tls(mutual, server_name="pacs.test")
        assert send(pacs.destination(tls=tls), "NODE", REPORT).outcome is SendOutcome.STORED
    assert len(pacs.received) == 1


@pytest.mark.parametrize(
    ("fault", "told", "logged"),
    [
        ("no certificate", "requires a client certificate", "showed no client certificate"),
        ("foreign certificate", "does not trust the node's certificate", "certificate not trusted"),
        ("foreign authority", "certificate not trusted", "does not trust the node's certificate"),
        ("other name", "certificate not trusted (Hostname mismatch", "the node's certificate"),
        ("plain caller", "check tls", "does not speak TLS"),
    ],
)
def test_both_sides_say_why_tls_failed(tmp_path, ours, caplog, fault, told, logged):
    foreign = Authority(tmp_path / "foreign")
    tls = {
        "no certificate": ours.destination_tls(),
        "foreign certificate": DestinationTls(ca=ours.certificate, **foreign.issue()._asdict()),
        "foreign authority": foreign.destination_tls(),
        "other name": ours.destination_tls(True, server_name="other.test"),
        "plain caller": None,
    }[fault]
    with Node(tmp_path, tls=ours.listener_tls(mutual=True)) as node:
        result = send(node.destination(tls=tls), "NODE", REPORT)
        wait_until(lambda: caplog.records)
    assert (result.outcome, node.stored) == (SendOutcome.RETRY, [])
    assert told in result.detail
    assert logged in caplog.text


def test_an_expired_certificate_is_not_trusted(tmp_path, ours):
    tls = ours.listener_tls(expires=PAST)
    assert certificate_expiry(tls.certificate) == PAST
    with Node(tmp_path, tls=tls) as node:
        assert "expired" in send(node.destination(tls=ours.destination_tls()), "N", REPORT).detail


def test_tls_to_a_plain_listener_sends_nothing(tmp_path, ours, caplog):
    with Node(tmp_path) as node:
        result = send(node.destination(tls=ours.destination_tls()), "NODE", REPORT)
    assert (result.outcome, node.stored) == (SendOutcome.RETRY, [])
    assert "only one side uses TLS" in caplog.text


def test_nothing_older_than_tls_1_2(ours):
    for context in (server_context(ours.listener_tls()), client_context(DestinationTls())):
        assert context.minimum_version >= ssl.TLSVersion.TLSv1_2


@pytest.mark.parametrize("setting", ["certificate", "key", "client_ca"])
@pytest.mark.parametrize("content", [None, "", "not PEM"])
def test_a_bad_file_is_named(tmp_path, ours, setting, content):
    bad = tmp_path / "bad.pem"
    if content is not None:
        bad.write_text(content)
    files = ours.listener_tls(mutual=True).model_dump() | {setting: bad}
    named = f"^(cannot read )?{bad}"
    with pytest.raises(SettingsError, match=named):
        Node(tmp_path, tls=ListenerTls(**files)).listener.start()
    with pytest.raises(SettingsError, match=named):
        client_context(DestinationTls(ca=files.pop("client_ca"), **files))
    with pytest.raises(SettingsError, match=named):
        certificate_expiry(bad)


def test_the_key_of_another_certificate_is_named(ours):
    certificate, key = ours.issue().certificate, ours.issue().key
    with pytest.raises(SettingsError, match=f"{key} is not the unencrypted PEM key of"):
        server_context(ListenerTls(certificate=certificate, key=key))


def test_a_missing_file_makes_a_send_wait_and_not_raise(tmp_path):
    result = send(Node(tmp_path).destination(tls={"ca": tmp_path / "gone.pem"}), "NODE", REPORT)
    assert result.outcome is SendOutcome.RETRY
    assert "gone.pem" in result.detail
