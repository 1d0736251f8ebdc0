"""Send to a DICOMweb service by STOW-RS."""

import json
import re
import secrets

import httpx

from laserscar_pacs.destinations.cstore import DUPLICATE, result_of_status
from laserscar_pacs.destinations.protocol import Sender, SendOutcome, SendResult
from laserscar_pacs.errors import NetworkError
from laserscar_pacs.net.http import explain_http_status, fetch

ACCEPT = {"Accept": "application/dicom+json"}
FAILED, OTHER_FAILURES, STORED = "00081198", "0008119A", "00081199"
FAILURE_REASON = "00081197"
ALREADY_STORED = (DUPLICATE, 45070)  # the second is the Azure DICOM service's

# These judge the object. Any other failure lies in the set-up or will pass, so it is retried.
REFUSALS = (400, 409, 413, 415, 422)


class StowSender(Sender):
    """The sender for a DICOMweb service."""

    def send(self, content: bytes) -> SendResult:
        boundary = secrets.token_hex(16)
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        parts = opening + content + f"\r\n--{boundary}--\r\n".encode()
        headers = ACCEPT | {"Content-Type": kind}
        request = httpx.Request("POST", self._studies_url(), headers=headers, content=parts)
        status, body = fetch(self.destination, request)
        if status in (200, 202, *REFUSALS) and (result := _read_receipt(status, body)):
            return result
        detail = explain_http_status(status)
        if status < 300:  # a sign-in page, for example
            return SendResult(SendOutcome.RETRY, f"{detail} without a STOW-RS receipt")
        return SendResult(SendOutcome.REFUSED if status in REFUSALS else SendOutcome.RETRY, detail)

    def check(self) -> str:
        """Search for a study that cannot exist. A service that only stores may decline to."""
        url = self._studies_url().copy_merge_params({"StudyInstanceUID": "2.25.0", "limit": 1})
        status, body = fetch(self.destination, httpx.Request("GET", url, headers=ACCEPT))
        if status not in (200, 204, 405, 501):
            raise NetworkError(explain_http_status(status))
        if status == 200 and body.strip()[:1] not in (b"", b"["):
            raise NetworkError("the answer is not DICOMweb: check the url")
        return "answers"

    def advice(self) -> str:
        return "Check the destination's url and authorization_file."

    def _studies_url(self) -> httpx.URL:
        root, mark, query = str(self.destination.url).partition("#")[0].partition("?")
        return httpx.URL(f"{root.rstrip('/').removesuffix('/studies')}/studies{mark}{query}")


SENDER = StowSender


def _read_receipt(status: int, body: bytes) -> SendResult | None:
    """Return what the answer's lists say, or None if it is no DICOM JSON or settles nothing."""
    detail = explain_http_status(status)
    try:
        lists = json.loads(body.strip() or b"{}")
        (lists,) = lists if isinstance(lists, list) else [lists]
        if not all(re.fullmatch("[0-9A-F]{8}", tag) for tag in lists):
            return None
        failed, other, stored = (
            lists.get(tag, {}).get("Value") or [] for tag in (FAILED, OTHER_FAILURES, STORED)
        )
        reasons = [int(failure[FAILURE_REASON]["Value"][0]) for failure in [*failed, *other]]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None
    for result in (result_of_status(each) for each in reasons if each not in ALREADY_STORED):
        if result.outcome is SendOutcome.STORED:  # listed as failed, whatever the code says
            return SendResult(SendOutcome.REFUSED, f"{detail}, listed as failed")
        return SendResult(result.outcome, f"{detail}, {result.detail}")
    if reasons:
        return SendResult(SendOutcome.STORED, f"{detail}, already stored")
    kept = status == 200 or (status == 202 and stored)
    return SendResult(SendOutcome.STORED, detail) if kept else None
