"""Certificates for TLS tests, made afresh so that no key is ever committed."""

from datetime import UTC, datetime
from typing import NamedTuple

import trustme

from laserscar_pacs.config import DestinationTls, ListenerTls


class Identity(NamedTuple):
    certificate: object
    key: object


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._issuer, self._issued = folder, trustme.CA(), 0
        self.certificate = folder / "authority.pem"
        self._issuer.cert_pem.write_to_path(self.certificate)

    def issue(self, name="127.0.0.1", expires=datetime(2099, 1, 1, tzinfo=UTC)):
        self._issued += 1
        files = Identity(*(self._folder / f"{self._issued}.{kind}" for kind in ("crt", "key")))
        issued = self._issuer.issue_cert(name, not_after=expires)
        issued.cert_chain_pems[0].write_to_path(files.certificate)
        issued.private_key_pem.write_to_path(files.key)
        return files

    def listener_tls(self, mutual=False, **issue):
        client_ca = self.certificate if mutual else None
        return ListenerTls(**self.issue(**issue)._asdict(), client_ca=client_ca)

    def destination_tls(self, mutual=False, **settings):
        identity = self.issue("client.test")._asdict() if mutual else {}
        return DestinationTls(ca=self.certificate, **identity, **settings)
