"""Post the web API's JSON for a study, signed as the Standard Webhooks specification says."""

import base64
import binascii
import hashlib
import hmac
import time

import httpx

from laserscar_pacs.config import DestinationTls
from laserscar_pacs.destinations.http import result_of_http_status
from laserscar_pacs.destinations.protocol import OutgoingResult, Sender, SendResult
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.net.dial import dial
from laserscar_pacs.net.http import fetch
from laserscar_pacs.support.secret_files import read_secret

SHORTEST_KEY = 24  # bytes


class WebhookSender(Sender):
    """The sender for a webhook."""

    def compose(self, result: OutgoingResult) -> bytes:
        return result.study_json()

    def send(self, content: bytes) -> SendResult:
        message_id = f"msg_{hashlib.sha256(content).hexdigest()[:32]}"  # the same on every retry
        sent_at = str(int(time.time()))
        signed = hmac.digest(self._key(), f"{message_id}.{sent_at}.".encode() + content, "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{base64.b64encode(signed).decode()}",
        }
        request = httpx.Request("POST", str(self.destination.url), headers=headers, content=content)
        return result_of_http_status(fetch(self.destination, request)[0])

    def check(self) -> str:
        """Only connect, since any request might be taken for an event."""
        self._key()
        to, url = self.destination, self.destination.url
        assert url and url.host and url.port
        tls = to.tls or DestinationTls() if url.scheme == "https" else None
        with dial(url.host.strip("[]"), url.port, tls, to.timeout_seconds):
            return "accepts a connection"

    def advice(self) -> str:
        return "Check the destination's url and secret_file."

    def _key(self) -> bytes:
        file = self.destination.secret_file
        assert file
        try:
            key = base64.b64decode(read_secret(file).removeprefix("whsec_"), validate=True)
        except binascii.Error:
            key = b""
        if len(key) < SHORTEST_KEY:
            raise SettingsError(
                f"{file} should hold whsec_, followed by a key of at least {SHORTEST_KEY} bytes "
                "in base64"
            )
        return key


SENDER = WebhookSender
