"""One HTTP request to a destination, bounded in time and size. Any kind may use it."""

import ssl
import time
from datetime import timedelta
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version
from typing import Any

import httpx

from laserscar_pacs.config import Destination, DestinationTls
from laserscar_pacs.net.dial import bounded_exchange
from laserscar_pacs.net.failures import AskedToWaitError, ProtocolError
from laserscar_pacs.net.tls import client_context
from laserscar_pacs.support.secret_files import read_secret

MAX_RESPONSE_BYTES = 1 << 20
LONGEST_PAUSE_SECONDS = 3600  # so that one wrong Retry-After cannot stop the results for days
USER_AGENT = f"laserscar-pacs/{version('laserscar-pacs')}"
ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed, so correct the url"),
    **dict.fromkeys((401, 403), "check authorization_file, or the other credentials"),
    **dict.fromkeys((404, 405), "check the url"),
}
NO_ANSWER = (
    "the peer closed the connection, or its answer is not HTTP: check whether the url needs http "
    "or https"
)


def fetch(destination: Destination, request: httpx.Request) -> tuple[int, bytes]:
    """Send with the destination's TLS and authorization, and return the status and the body.

    Raises AskedToWaitError for a failure that comes with Retry-After.
    """
    request.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "identity"})
    tls, timeout = destination.tls or DestinationTls(), destination.timeout_seconds
    url, secure = request.url, request.url.scheme == "https"
    if file := destination.authorization_file:
        request.headers["Authorization"] = read_secret(file, "Bearer TOKEN")
    context = client_context(tls) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def trace(event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            watch(details["return_value"].get_extra_info("socket"))

    timeouts = httpx.Timeout(timeout).as_dict()
    request.extensions.update(timeout=timeouts, trace=trace, sni_hostname=tls.server_name)
    response, body = None, bytearray()
    with (
        bounded_exchange(url.host, url.port or (443 if secure else 80), timeout) as watch,
        # A bare transport follows no redirect and uses no proxy, so credentials go nowhere else.
        httpx.HTTPTransport(verify=context) as transport,
    ):
        try:
            response = transport.handle_request(request)
            for chunk in response.iter_raw():
                body += chunk
                if len(body) >= MAX_RESPONSE_BYTES:
                    raise ProtocolError("the answer is far too long")
        except httpx.TransportError as error:  # its own words may quote the answer
            unreadable = ProtocolError("the answer was cut short" if response else NO_ANSWER)
            raise _socket_error(error) or unreadable from None
    if response.is_error and (seconds := _seconds_to_wait(response.headers)) > 0:
        pause = timedelta(seconds=min(seconds, LONGEST_PAUSE_SECONDS))
        asked = f"it asks the node to wait {pause.total_seconds():.0f} s"
        raise AskedToWaitError(f"{explain_http_status(response.status_code)}; {asked}", pause)
    return response.status_code, bytes(body)


def explain_http_status(status: int) -> str:
    """Return the status with its standard phrase, never the server's, and what to check."""
    named = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    return f"{named}: {ADVICE[status]}" if status in ADVICE else named


def _seconds_to_wait(headers: httpx.Headers) -> float:
    """Read Retry-After, which is seconds or a date. A date is compared with the peer's clock."""
    asked = headers.get("Retry-After", "")
    if asked.isascii() and asked.isdigit():
        return float(asked)
    until, now = parsedate_tz(asked), parsedate_tz(headers.get("Date", ""))
    try:
        return mktime_tz(until) - (mktime_tz(now) if now else time.time()) if until else 0
    except (ValueError, OverflowError):
        return 0


def _socket_error(error: BaseException | None) -> OSError | None:
    """Return the error of the socket or of TLS that lies behind one of httpx, if any."""
    if error is None or isinstance(error, OSError):
        return error
    return _socket_error(error.__cause__ or error.__context__)
