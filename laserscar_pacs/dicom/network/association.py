"""An association that we open to a destination."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pydicom.uid import UID, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.pdu import A_ASSOCIATE_AC, A_ASSOCIATE_RJ, A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE

from laserscar_pacs.config import Destination
from laserscar_pacs.dicom.network.causes import REJECTIONS, explain_status
from laserscar_pacs.dicom.network.messages import RESPONSE, Command, Context, Operation
from laserscar_pacs.dicom.network.negotiation import ACCEPTED, PLAIN_SYNTAXES, VERIFICATION
from laserscar_pacs.dicom.network.wire import APPLICATION_CONTEXT, Pdu, Wire, own_user_information
from laserscar_pacs.imaging.quiet import silence_libraries
from laserscar_pacs.net.dial import dial
from laserscar_pacs.net.failures import ProtocolError

ANSWERS: dict[int, Callable[[], A_ASSOCIATE_AC | A_ASSOCIATE_RJ]] = {
    Pdu.ACCEPT: A_ASSOCIATE_AC,
    Pdu.REJECT: A_ASSOCIATE_RJ,
}


@contextmanager
def associate(
    destination: Destination, own_ae_title: str, sop_class: UID, syntaxes: Sequence[UID]
) -> Iterator[tuple[Wire, Context | None]]:
    """Open an association, with the context of the first of `syntaxes` that the peer takes."""
    silence_libraries()
    # One context for each syntax, so that the choice is ours. Verification goes along because
    # some peers reject an association with nothing acceptable, which would hide the cause.
    pairs = [(sop_class, syntax) for syntax in syntaxes] + [(VERIFICATION, ImplicitVRLittleEndian)]
    proposed = [Context(2 * n + 1, *pair) for n, pair in enumerate(dict.fromkeys(pairs))]
    host, timeout = destination.host or "", destination.timeout_seconds
    with dial(host, destination.port, destination.tls, timeout) as connection:
        wire = Wire(connection, timeout)
        wire.send(_request(own_ae_title, destination.ae_title or "", proposed))
        _read_acceptance(wire, proposed)
        last_word = Pdu.ABORT
        try:
            yield wire, next((c for c in wire.contexts.values() if c.sop_class == sop_class), None)
            last_word = Pdu.RELEASE
        finally:
            wire.end(last_word)


def status_of(response: Command, operation: Operation) -> int:
    if response.field != operation | RESPONSE or response.status is None:
        raise ProtocolError("the answer does not match the request")
    return response.status


def _request(calling_ae: str, called_ae: str, proposed: list[Context]) -> bytes:
    request = A_ASSOCIATE()
    request.application_context_name = APPLICATION_CONTEXT
    request.calling_ae_title, request.called_ae_title = calling_ae, called_ae
    request.user_information = own_user_information()
    for number, sop_class, syntax in proposed:
        context = build_context(sop_class, syntax)
        context.context_id = number
        request.presentation_context_definition_list.append(context)
    return A_ASSOCIATE_RQ(request).encode()


def _read_acceptance(wire: Wire, proposed: list[Context]) -> None:
    try:
        answer = wire.read_negotiation(ANSWERS)
    except ConnectionResetError:
        raise ProtocolError(
            "the peer closed the connection without an answer: check tls, and that the peer "
            "allows the node's address"
        ) from None
    if isinstance(answer, A_ASSOCIATE_RJ):
        cause = (answer.source or 0, answer.reason_diagnostic or 0)
        reason = REJECTIONS.get(cause, "no reason given; check both AE titles at the peer")
        raise ConnectionRefusedError(f"association rejected: {reason}")
    if not answer.application_context_name:
        raise ProtocolError("the association PDU is malformed")
    accepted = {
        (item.context_id, item.transfer_syntax)
        for item in answer.presentation_context
        if item.result == ACCEPTED
    }
    wire.contexts = {c.id: c for c in proposed if (c.id, c.syntax) in accepted}
    information = answer.user_information
    wire.peer_max_pdu = (information and information.maximum_length) or 0


def send_echo(destination: Destination, own_ae_title: str) -> None:
    """Raise NetworkError unless the peer answers C-ECHO."""
    with associate(destination, own_ae_title, VERIFICATION, PLAIN_SYNTAXES) as (wire, context):
        if not context:
            raise ConnectionRefusedError("the peer accepts associations, but not C-ECHO")
        wire.send_message(
            context, CommandField=Operation.ECHO, MessageID=1, AffectedSOPClassUID=VERIFICATION
        )
        if status := status_of(wire.read_command(), Operation.ECHO):
            raise ConnectionRefusedError(f"C-ECHO was answered with {explain_status(status)}")
