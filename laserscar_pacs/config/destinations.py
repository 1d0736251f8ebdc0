"""The [[destinations]] section: who is sent what, and how."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, HttpUrl, model_validator

from laserscar_pacs.config.fields import AeTitle, Location, Port, Seconds, Section
from laserscar_pacs.rules.triage import EyeVerdict, Pathway

_ANY_CASE = BeforeValidator(lambda word: str(word).lower())
Content = Literal["report", "overlays", "pdf", "photographs"]
SrClass = Literal["comprehensive", "enhanced", "comprehensive_3d"]


class DestinationTls(Section):
    ca: Location | None = None  # default: the system's authorities
    certificate: Location | None = None
    key: Location | None = None
    server_name: str | None = None  # default: the host

    @model_validator(mode="after")
    def _key_needs_certificate(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("key needs certificate")
        return self


class Destination(Section):
    """A DICOM peer (`ae_title`, `host`, `port`) or a DICOMweb service (`url`)."""

    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")
    ae_title: AeTitle | None = None
    host: str | None = None
    port: Port = 104
    url: HttpUrl | None = None
    authorization_file: Location | None = None  # holds the value of the Authorization header
    sr_class: SrClass = "comprehensive"
    commitment: bool = False
    timeout_seconds: Seconds = 30
    check_minutes: float = Field(1, ge=0, le=10080)  # between checks while idle; 0 is never
    tls: DestinationTls | None = None
    content: tuple[Content, ...] = Field(("report",), min_length=1)
    pathways: tuple[Annotated[Pathway, _ANY_CASE], ...] = Field(tuple(Pathway), min_length=1)
    eye_verdicts: tuple[Annotated[EyeVerdict, _ANY_CASE], ...] = Field(
        tuple(EyeVerdict), min_length=1
    )

    @property
    def kind(self) -> str:
        """The name of the module in `destinations/` that sends to it."""
        return "stow" if self.url else "cstore"

    @model_validator(mode="after")
    def _verdicts_choose_photographs(self) -> Self:
        if set(self.eye_verdicts) != set(EyeVerdict) and "photographs" not in self.content:
            raise ValueError('eye_verdicts chooses photographs, so content needs "photographs"')
        if "overlays" in self.content and not {"report", "pdf"} & set(self.content):
            raise ValueError('overlays need "report" or "pdf", or nothing could retract them')
        return self

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if not self.url:
            if not (self.ae_title and self.host):
                raise ValueError("give ae_title, host and port, or a DICOMweb url")
            if self.authorization_file:
                raise ValueError("authorization_file goes with a DICOMweb url")
        elif self.ae_title or self.host or self.commitment:
            raise ValueError("a DICOMweb url takes no ae_title, host or commitment")
        elif self.url.username or self.url.password:
            raise ValueError("put the password in authorization_file, not in the url")
        elif self.tls and self.url.scheme != "https":
            raise ValueError("tls needs an https url")
        return self
