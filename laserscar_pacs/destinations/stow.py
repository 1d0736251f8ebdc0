"""STOW-RS. `http.client` follows no redirect and uses no proxy, so credentials go nowhere else."""

import http.client
import json
import re
import secrets
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from laserscar_pacs.config import Destination, DestinationTls
from laserscar_pacs.destinations.outcome import Outcome, SendResult, judge_status
from laserscar_pacs.dicom.network.causes import ProtocolError
from laserscar_pacs.dicom.network.dial import dial
from laserscar_pacs.errors import NetworkError, SettingsError

MAX_RESPONSE_BYTES = 1 << 20
FAILED, OTHER_FAILURES, STORED = "00081198", "0008119A", "00081199"
FAILURE_REASON = "00081197"

# These judge the object. Any other failure lies in the set-up or will pass, so it is retried.
REFUSALS = (400, 409, 413, 415, 422)
ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed, so correct the url"),
    **dict.fromkeys((401, 403), "check authorization_file"),
    **dict.fromkeys((404, 405), "check the url"),
}


def store(destination: Destination, content: bytes) -> SendResult:
    boundary = secrets.token_hex(16)
    opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
    body = opening + content + f"\r\n--{boundary}--\r\n".encode()
    status, response = _request(destination, "POST", "", {"Content-Type": kind}, body)
    if status in (200, 202, *REFUSALS) and (result := _read_lists(status, response)):
        return result
    if status < 300:  # a sign-in page, for example
        return SendResult(Outcome.RETRY, f"{_explain(status)} without a STOW-RS receipt")
    return SendResult(Outcome.REFUSED if status in REFUSALS else Outcome.RETRY, _explain(status))


def probe(destination: Destination) -> None:
    """Search for a study that cannot exist. A service that only stores may decline to search."""
    status, response = _request(destination, "GET", "StudyInstanceUID=2.25.0&limit=1", {}, None)
    if status not in (200, 204, 405, 501):
        raise NetworkError(_explain(status))
    if status == 200 and response.strip()[:1] not in (b"", b"["):
        raise NetworkError("the answer is not DICOMweb: check the url")


def _read_lists(status: int, response: bytes) -> SendResult | None:
    """None if the response is no DICOM JSON, or settles nothing."""
    try:
        lists = json.loads(response.strip() or b"{}")
        (lists,) = lists if isinstance(lists, list) else [lists]
        if not all(re.fullmatch("[0-9A-F]{8}", tag) for tag in lists):
            return None
        failed, other, stored = (
            lists.get(tag, {}).get("Value") or [] for tag in (FAILED, OTHER_FAILURES, STORED)
        )
        for failure in [*failed, *other]:
            result = judge_status(int(failure[FAILURE_REASON]["Value"][0]))
            if result.outcome is Outcome.STORED:  # listed as failed, whatever the code says
                return SendResult(Outcome.REFUSED, f"{_explain(status)}, listed as failed")
            return SendResult(result.outcome, f"{_explain(status)}, {result.detail}")
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None
    kept = status == 200 or (status == 202 and stored)
    return SendResult(Outcome.STORED, _explain(status)) if kept else None


def _request(
    destination: Destination, method: str, query: str, headers: dict[str, str], body: bytes | None
) -> tuple[int, bytes]:
    url = urlsplit(str(destination.url))
    secure = url.scheme == "https"
    host, port = url.hostname or "", url.port or (443 if secure else 80)
    tls = (destination.tls or DestinationTls()) if secure else None
    path = url.path.rstrip("/").removesuffix("/studies") + "/studies"
    query = "&".join(filter(None, [url.query, query]))
    headers |= {"Host": url.netloc, "Accept": "application/dicom+json"} | _credentials(destination)
    with dial(host, port, tls, destination.timeout_seconds) as connection:
        client = http.client.HTTPConnection(host, port)
        client.sock = connection
        try:
            with suppress(ConnectionError):  # a server may refuse, and close, before it has read
                client.request(method, f"{path}?{query}" if query else path, body, headers)
            with client.getresponse() as response:
                content = response.read(MAX_RESPONSE_BYTES)
                if response.length or len(content) == MAX_RESPONSE_BYTES:
                    raise ProtocolError("the answer was cut short, or is far too long")
                return response.status, content
        except http.client.RemoteDisconnected:
            raise ConnectionResetError("the peer closed the connection") from None
        except (http.client.HTTPException, ValueError):
            raise ProtocolError("the answer is not HTTP, or only one side uses TLS") from None


def _credentials(destination: Destination) -> dict[str, str]:
    """Read for each request, so that another program can renew a token."""
    if not (file := destination.authorization_file):
        return {}
    try:
        value = file.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    if not (value and value.isascii() and value.isprintable()):
        raise SettingsError(f"{file} should hold one line, such as: Bearer TOKEN")
    return {"Authorization": value}


def _explain(status: int) -> str:
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return f"HTTP {status}{phrase}" + (f": {ADVICE[status]}" if status in ADVICE else "")
