"""Why a connection failed, in our own words. A peer's free text may hold patient data."""

import socket
import ssl
from datetime import timedelta

from laserscar_pacs.errors import NetworkError

TLS_FAULTS = {
    "WRONG_VERSION_NUMBER": "the peer does not speak TLS",
    "PEER_DID_NOT_RETURN_A_CERTIFICATE": "the peer showed no client certificate",
    "TLSV13_ALERT_CERTIFICATE_REQUIRED": "the peer requires a client certificate",
    "TLSV1_ALERT_UNKNOWN_CA": "the peer does not trust the node's certificate",
    "SSLV3_ALERT_BAD_CERTIFICATE": "the peer does not accept the node's certificate",
    "SSLV3_ALERT_CERTIFICATE_EXPIRED": "the peer says that the node's certificate has expired",
}


class ProtocolError(ConnectionError):
    """The peer broke the protocol, or passed a limit."""


class AskedToWaitError(NetworkError):
    """The peer is busy, and has said how long the node should wait before it asks again."""

    def __init__(self, message: str, pause: timedelta) -> None:
        super().__init__(message)
        self.pause = pause


def explain_failure(error: OSError) -> str:
    match error:
        case TimeoutError():
            return "timed out"
        case socket.gaierror():
            return "the host name cannot be resolved"
        case ssl.SSLCertVerificationError():
            return f"certificate not trusted ({error.verify_message.rstrip('.')})"
        case ssl.SSLEOFError() | ssl.SSLZeroReturnError():
            return "the peer closed the TLS connection"
        case ssl.SSLError():
            reason = str(error.reason)
            return f"TLS failed: {TLS_FAULTS.get(reason, reason.lower().replace('_', ' '))}"
    return error.strerror.lower() if error.strerror else str(error)
