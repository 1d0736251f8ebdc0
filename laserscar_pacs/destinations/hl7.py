"""Send the result as an HL7 v2 message over MLLP."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from laserscar_pacs.destinations.protocol import OutgoingResult, Sender, SendOutcome, SendResult
from laserscar_pacs.errors import InputError
from laserscar_pacs.hl7v2 import mllp
from laserscar_pacs.hl7v2.acknowledgement import NEGATIVE_CODES, Acknowledgement, read_answer
from laserscar_pacs.hl7v2.encoding import parse, value
from laserscar_pacs.hl7v2.result import build_result
from laserscar_pacs.net.dial import dial
from laserscar_pacs.net.failures import ProtocolError

SHARE_OF_TIMEOUT_AFTER_CA = 1 / 3  # some receivers say no more, and leave the connection open


class Hl7Sender(Sender):
    """The sender of ORU^R01 messages to one HL7 receiver."""

    def compose(self, result: OutgoingResult) -> bytes:
        to = self.destination
        sender = [self.own_ae_title, to.sending_facility]
        receiver = [to.receiving_application, to.receiving_facility]
        earlier = result.earlier_messages
        return build_result(result.report, result.settings, sender, receiver, earlier)

    def send(self, content: bytes) -> SendResult:
        message = parse(content)
        if not value(message.segment("PID"), 3):
            return SendResult(SendOutcome.REFUSED, "the study has no patient ID")
        with self._connect() as connection:
            mllp.write(connection, content)
            try:
                answer = self._last_answer(connection, value(message.segment("MSH"), 10))
            except InputError as error:
                return SendResult(
                    SendOutcome.RETRY, f"the receiver's answer cannot be used, since {error}"
                )
        # Receivers disagree on which code is final, so every negative answer is tried again.
        outcome = SendOutcome.DECLINED if answer.code in NEGATIVE_CODES else SendOutcome.STORED
        cause = f": {answer.fault.value} {answer.fault.words}" if answer.fault else ""
        return SendResult(outcome, f"HL7 acknowledgement {answer.code}{cause}")

    def _last_answer(self, connection: socket.socket, control_id: str) -> Acknowledgement:
        """CA says only that the message is stored, so wait for what the application says of it.

        CA stands only if the receiver closes the connection. Silence may hide a late refusal.
        """
        answers = (read_answer(each, control_id) for each in mllp.read(connection))
        if not (answer := next(answers, None)):
            raise ProtocolError("the peer closed the connection without an acknowledgement")
        seconds = self.destination.timeout_seconds * SHARE_OF_TIMEOUT_AFTER_CA
        try:
            with _half_closing(connection, seconds), suppress(ConnectionResetError, ssl.SSLError):
                while answer.code == "CA" and (later := next(answers, None)):
                    answer = later
        except TimeoutError:
            raise ProtocolError(
                "the peer answered CA, and then neither gave a final answer nor closed the "
                "connection: set it to answer AA, or raise timeout_seconds"
            ) from None
        return answer

    def check(self) -> str:
        with self._connect():
            return "accepts a connection"

    def advice(self) -> str:
        return "Check the destination's host, port and tls."

    def _connect(self) -> AbstractContextManager[socket.socket]:
        to = self.destination
        return dial(str(to.host), to.port, to.tls, to.timeout_seconds)


@contextmanager
def _half_closing(connection: socket.socket, seconds: float) -> Iterator[None]:
    """After `seconds`, tell the peer that no more will be sent. It can still answer."""

    def half_close() -> None:
        with suppress(OSError):  # a TLS socket's own `shutdown` would stop decrypting the answers
            socket.socket.shutdown(connection, socket.SHUT_WR)

    timer = threading.Timer(seconds, half_close)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


SENDER = Hl7Sender
