"""Storage commitment, answered on the same association and on a new one."""

import pytest
from pydicom import Dataset
from pynetdicom import build_role

from laserscar_pacs.config import Destination
from laserscar_pacs.destinations.sender import send
from laserscar_pacs.dicom.network import commitment
from laserscar_pacs.dicom.network.commitment import (
    COMMITMENT_INSTANCE,
    CommitmentAnswer,
    ask_commitment,
)
from laserscar_pacs.dicom.network.messages import encode
from laserscar_pacs.dicom.network.negotiation import COMMITMENT
from laserscar_pacs.errors import DatabaseError, NetworkError
from tests.support.network import (
    EXPLICIT,
    IMPLICIT,
    PHOTOGRAPH,
    Node,
    acceptance,
    camera,
    command,
    fragment,
    instance,
    part10,
    scripted_peer,
)
from tests.support.peers import PATIENCE, Pacs, free_port, wait_until

TRANSACTION = "2.25.77"
CALL_BACK = [(COMMITMENT, IMPLICIT), (PHOTOGRAPH, EXPLICIT)]
ROLE = [build_role(COMMITMENT, scp_role=True)]


def ask(destination, sop_instance_uid="2.25.5"):
    return ask_commitment(destination, "LASERSCAR", TRANSACTION, PHOTOGRAPH, sop_instance_uid)


def archive(port=104, **settings):
    return Destination(name="pacs", ae_title="PACS", host="127.0.0.1", port=port, **settings)


def event(transaction=TRANSACTION, committed=("2.25.5",), failed=()):
    def reference(uid):
        item = Dataset()
        item.ReferencedSOPInstanceUID = uid
        return item

    report = Dataset()
    report.ReferencedSOPSequence = [reference(uid) for uid in committed]
    report.FailedSOPSequence = [reference(uid) for uid in failed]
    if transaction:
        report.TransactionUID = transaction
    return report


def tell(association, report):
    return association.send_n_event_report(report, 1, COMMITMENT, COMMITMENT_INSTANCE)[0].Status


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT])
def test_the_answer_on_the_same_association(monkeypatch, syntax):
    monkeypatch.setattr(commitment, "SAME_ASSOCIATION_SECONDS", PATIENCE)
    held = instance()
    with Pacs(commitment="same", syntaxes=[syntax]) as pacs:
        send(pacs.destination(), "LASERSCAR", part10(held))
        answer = ask(pacs.destination(), held.SOPInstanceUID)
        assert answer == CommitmentAnswer(TRANSACTION, frozenset({held.SOPInstanceUID}), {})
        assert ask(pacs.destination()) == CommitmentAnswer(
            TRANSACTION, frozenset(), {"2.25.5": 0x0112}
        )
    assert pacs.commitment_statuses == [0, 0]


def test_the_answer_on_a_new_association_from_an_archive_that_may_not_store(tmp_path):
    node = Node(tmp_path, [archive(commitment=True)], allowed_callers=["CAMERA"])
    with node, Pacs(commitment=(node.port, "LASERSCAR")) as pacs:
        assert ask(pacs.destination()) is None
        assert wait_until(lambda: pacs.commitment_statuses) == [0]
    assert node.answers == [CommitmentAnswer(TRANSACTION, frozenset(), {"2.25.5": 0x0112})]


def test_an_early_answer_counts_and_another_transactions_does_not():
    def report(content):
        return fragment(command(field=0x0100), 3) + fragment(encode(content, EXPLICIT), 2)

    accepted = fragment(command(field=0x8130, has_data=False, status=0), 3)
    messages = acceptance() + report(event()) + report(event("2.25.1", ["2.25.2"])) + accepted
    with scripted_peer(lambda peer, over: (peer.sendall(messages), over.wait())) as port:
        assert ask(archive(port)) == CommitmentAnswer(TRANSACTION, frozenset({"2.25.5"}), {})


def test_a_request_that_is_not_taken_raises(tmp_path):
    with Pacs() as pacs, pytest.raises(NetworkError, match="does not offer storage commitment"):
        ask(pacs.destination())
    with Pacs(commitment=0x0213) as pacs, pytest.raises(NetworkError, match="status 0213"):
        ask(pacs.destination())
    with pytest.raises(NetworkError, match="connection refused"):
        ask(archive(free_port()))
    with pytest.raises(NetworkError, match="gone"):
        ask(archive(free_port(), tls={"ca": tmp_path / "gone"}))


@pytest.mark.parametrize("role", [ROLE, []], ids=["with its role", "without"])
def test_an_archive_that_calls_back_may_do_nothing_else(tmp_path, role):
    with Node(tmp_path, [archive(commitment=True)], allowed_callers=["CAMERA"]) as node:
        with camera(node, CALL_BACK, "PACS", ext_neg=role) as association:
            (context,) = association.accepted_contexts
            assert (context.abstract_syntax, context.as_scp) == (COMMITMENT, bool(role))
            assert tell(association, event()) == 0
        with camera(node, calling="PACS") as association:
            assert association.is_rejected
    assert len(node.answers) == 1


def test_a_destination_without_commitment_may_not_call_back(tmp_path):
    node = Node(tmp_path, [archive()], allowed_callers=["CAMERA"])
    with node, camera(node, CALL_BACK, "PACS", ext_neg=ROLE) as association:
        assert association.is_rejected


def test_the_node_never_commits_to_keeping_anything(tmp_path):
    node = Node(tmp_path, [archive(commitment=True)])
    with node, camera(node, CALL_BACK, "PACS") as association:
        status, _ = association.send_n_action(event(), 1, COMMITMENT, COMMITMENT_INSTANCE)
    assert status.Status == 0x0211


def test_only_an_answer_that_was_recorded_is_acknowledged(tmp_path):
    def fail():
        raise DatabaseError("the database is unreachable")

    with Node(tmp_path) as node, camera(node, CALL_BACK, ext_neg=ROLE) as association:
        assert tell(association, event(transaction=None)) == 0x0115
        assert tell(association, event(failed=["2.25.5"])) == 0
        node.before_commitment = fail
        assert tell(association, event()) == 0x0110
    assert node.answers == [CommitmentAnswer(TRANSACTION, frozenset(), {"2.25.5": 0x0110})]
