"""The [listener] and [web] sections: what the node listens on."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, IPvAnyNetwork, model_validator

from laserscar_pacs.config.fields import AeTitle, Location, Port, Seconds, Section


class ListenerTls(Section):
    """The certificate with which a server of the node speaks TLS.

    The files are in PEM format. The server reads them when it starts, so restart the node after you
    renew them. A server with TLS accepts no plain connections.
    """

    certificate: Location
    """The server's certificate."""
    key: Location
    """The certificate's private key, which must not be encrypted."""
    client_ca: Location | None = None
    """A certificate authority. If you set it, each caller must show a certificate that it signed.
    """


class Server(Section):
    """Where a server of the node listens, and which addresses may call it."""

    host: str = "127.0.0.1"
    """The address to listen on. Use `"0.0.0.0"` to accept calls from other machines."""
    allowed_addresses: tuple[IPvAnyNetwork, ...] = ()
    """The addresses or networks that may connect, such as `["10.20.0.0/24"]`. An empty list allows
    every address.
    """

    def admits(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return not self.allowed_addresses or any(address in each for each in self.allowed_addresses)


class ListenerSettings(Server):
    """The DICOM listener, which receives photographs. See docs/administrator/connect.md."""

    ae_title: AeTitle = "LASERSCAR"
    """The node's AE title, for receiving and for sending."""
    port: Port = 11112
    """The DICOM port."""
    allowed_callers: tuple[AeTitle, ...] = ()
    """The AE titles that may call, also for C-ECHO. Letter case matters, and `["*"]` allows every
    caller. The list may be empty only if `host` is a loopback address, and then allows every
    caller.
    """
    max_associations: int = Field(64, ge=1, le=256)
    """How many associations may be open at the same time."""
    max_object_megabytes: int = Field(1024, ge=1)
    """The node refuses an object that is larger than this."""
    timeout_seconds: Seconds = 60
    """How long the node waits for a TLS handshake, a message, or each 128 kB of an object."""
    tls: ListenerTls | None = None
    """Turns TLS on."""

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


class SsoSettings(Section):
    """Single sign-on through an OpenID Connect provider.

    It needs the `sso` extra. See docs/administrator/security.md#use-single-sign-on.
    """

    issuer: HttpUrl
    """The provider's issuer URL."""
    client_id: str
    """The node's client ID at the provider."""
    client_secret_file: Location
    """A file that holds the client secret."""
    own_url: HttpUrl
    """The address at which browsers reach this node."""
    roles: dict[str, Literal["photographer", "viewer", "grader", "administrator"]]
    """The role of each group: `photographer`, `viewer`, `grader` or `administrator`. At each
    sign-in, a person gets the highest role of their groups. A person who is in none of the groups
    is refused.
    """
    groups_claim: str = "groups"
    """The claim that lists a person's groups."""
    name_claim: str = "preferred_username"
    """The claim that holds a person's name. The node calls that person `sso:NAME`."""
    scopes: str = "profile email"
    """The scopes that the node asks for, besides `openid`."""
    fresh_login: bool = True
    """Whether each sign-in asks for the password again (`prompt=login` and `max_age=0`), so that
    the next person at a shared computer does not get a colleague's login. The node then refuses an
    ID token whose `auth_time` is missing, or is earlier than the click on Sign in. Turn this off
    only if the provider cannot do it and no computer is shared.
    """
    ca: Location | None = None
    """The authority that signed the provider's certificate. The default is the system's
    authorities.
    """


class WebSettings(Section):
    """The web server, for the pages and the web API. See docs/administrator/security.md."""

    host: str = "127.0.0.1"
    """The address to listen on. Set `tls` or `proxies` before you open it to a network."""
    port: Port = 8080
    """The port of the pages, the web API and DICOMweb."""
    tls: ListenerTls | None = None
    """Turns HTTPS on."""
    proxies: tuple[IPvAnyNetwork, ...] = ()
    """The addresses or networks of reverse proxies that handle TLS for the node. The node believes
    their `X-Forwarded-For` header, and sends its cookies over HTTPS only.
    """
    idle_minutes: float = Field(30, gt=0, le=720)
    """A login ends when nobody has used it for this long."""
    stow_tokens: tuple[Annotated[str, AfterValidator(str.lower)], ...] = ()
    """The names of the tokens that may send photographs by STOW-RS. These tokens can do nothing
    else. With an empty list, STOW-RS is off.
    """
    sso: SsoSettings | None = None
    """Turns single sign-on on."""

    @property
    def is_https(self) -> bool:
        return bool(self.tls or self.proxies)
