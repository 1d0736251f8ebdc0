"""The [listener] and [web] sections: what the node listens on."""

import ipaddress
from typing import Self

from pydantic import Field, IPvAnyNetwork, model_validator

from laserscar_pacs.config.fields import AeTitle, Location, Port, Seconds, Section


class ListenerTls(Section):
    certificate: Location
    key: Location
    client_ca: Location | None = None  # when set, callers must show a certificate that it signed


class ListenerSettings(Section):
    ae_title: AeTitle = "LASERSCAR"
    host: str = "127.0.0.1"
    port: Port = 11112
    allowed_callers: tuple[AeTitle, ...] = ()
    allowed_addresses: tuple[IPvAnyNetwork, ...] = ()
    max_associations: int = Field(64, ge=1, le=256)
    max_object_megabytes: int = Field(1024, ge=1)
    timeout_seconds: Seconds = 60
    tls: ListenerTls | None = None

    @model_validator(mode="after")
    def _name_callers_beyond_loopback(self) -> Self:
        try:
            loopback = ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            loopback = self.host == "localhost"
        if not loopback and not self.allowed_callers:
            raise ValueError(
                f'host "{self.host}" needs allowed_callers: the AE titles that may send, '
                'or ["*"] to admit all'
            )
        return self


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 8080
    tls: ListenerTls | None = None
    proxies: tuple[IPvAnyNetwork, ...] = ()  # they end TLS, and are believed about the caller
    idle_minutes: float = Field(30, gt=0, le=720)

    @property
    def is_https(self) -> bool:
        return bool(self.tls or self.proxies)
