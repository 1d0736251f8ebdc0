"""The [[destinations]] section: who is sent what, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, HttpUrl, model_validator

from laserscar_pacs.config.fields import AeTitle, Location, Port, Seconds, Section
from laserscar_pacs.rules.triage import EyeVerdict, Pathway

_ANY_CASE = BeforeValidator(lambda word: str(word).lower())
Content = Literal["report", "overlays", "pdf", "photographs"]
SrClass = Literal["comprehensive", "enhanced", "comprehensive_3d"]
Kind = Literal["cstore", "stow", "hl7", "fhir", "webhook"]

_CONTENT = ["content", "folder_pictures"]
# Each kind's name, the settings that it needs, and those that it may have besides the common ones.
_KINDS: dict[Kind, tuple[str, list[str], list[str]]] = {
    "cstore": ("a DICOM peer", ["ae_title", "host"], ["commitment", "sr_class", *_CONTENT]),
    "stow": ("a DICOMweb url", ["url"], ["authorization_file", "sr_class", *_CONTENT]),
    "hl7": (
        "an HL7 destination",
        ["host"],
        ["sending_facility", "receiving_application", "receiving_facility"],
    ),
    "fhir": (
        "a FHIR destination",
        ["url"],
        ["authorization_file", "oauth", "patient_system", "issuer_systems", "create_patients"],
    ),
    "webhook": ("a webhook", ["url", "secret_file"], ["authorization_file"]),
}


class DestinationTls(Section):
    """Whom the node trusts when it connects to a system, and the certificate that it shows.

    An empty table, `tls = {}`, turns TLS on with the defaults. The files are in PEM format, and the
    node reads them for each connection.
    """

    ca: Location | None = None
    """The authority that signed the other system's certificate. The default is the system's
    authorities.
    """
    certificate: Location | None = None
    """The node's client certificate, if the other system asks for one."""
    key: Location | None = None
    """The private key of that certificate, which must not be encrypted."""
    server_name: str | None = None
    """The name that the other system's certificate must have. The default is the host."""

    @model_validator(mode="after")
    def _key_needs_certificate(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("key needs certificate")
        return self


class OAuthClient(Section):
    """The node's account at the token service of a FHIR server.

    The node proves itself either with a client secret, or with the signed assertion of SMART
    Backend Services.
    """

    token_url: HttpUrl
    """The address of the token service."""
    client_id: str
    """The node's client ID."""
    client_secret_file: Location | None = None
    """A file that holds the client secret."""
    private_key_file: Location | None = None
    """A PEM file with the key that signs the assertion. An RSA key signs with RS384, and a P-384
    key with ES384.
    """
    key_id: str = ""
    """The name under which the token service knows the public key."""
    scope: str = ""
    """The scopes that the node asks for."""
    tls: DestinationTls | None = None
    """TLS for the token service. The default is the destination's authority and client certificate.
    """

    @model_validator(mode="after")
    def _one_proof(self) -> Self:
        if bool(self.client_secret_file) == bool(self.private_key_file):
            raise ValueError("give either client_secret_file or private_key_file")
        if bool(self.private_key_file) != bool(self.key_id):
            raise ValueError("private_key_file and key_id go together")
        if self.tls and self.token_url.scheme != "https":
            raise ValueError("tls needs an https token_url")
        return self


class Destination(Section):
    """A system to which the node sends results.

    Write one table for each destination. See docs/administrator/route.md.
    """

    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")
    """The destination's name. Its queue is kept under this name, so do not rename it while reports
    wait.
    """
    kind: Annotated[Kind, _ANY_CASE] = "cstore"
    """`"cstore"`, `"stow"`, `"hl7"`, `"fhir"` or `"webhook"`. With a `url`, the default is
    `"stow"`.
    """
    ae_title: AeTitle | None = None
    """The AE title of a DICOM peer."""
    host: str | None = None
    """The host of a DICOM peer or an HL7 receiver."""
    port: Port = 104
    """The port on that host. An HL7 destination must give it."""
    url: HttpUrl | None = None
    """The root of a DICOMweb or FHIR service, or the address of a webhook."""
    authorization_file: Location | None = None
    """A file that holds the value of the Authorization header, such as `Bearer TOKEN`. The node
    reads it for each request. With an `http` address, the value travels unencrypted.
    """
    sr_class: SrClass = "comprehensive"
    """The class of the structured report: `"comprehensive"`, `"enhanced"` or `"comprehensive_3d"`.
    The content is the same in each.
    """
    commitment: bool = False
    """Whether the node asks a DICOM peer for storage commitment."""
    timeout_seconds: Seconds = 30
    """How long the node waits for each answer."""
    check_minutes: float = Field(1, ge=0, le=10080)
    """The node checks the destination after this long without contact, as `laserscar doctor` does.
    It checks a destination that is down every 20 seconds, and sends what waits as soon as it
    answers. With `0`, and in silent mode, the node checks a destination only while it is down. Use
    `0` for a peer that has no C-ECHO. Site reports know a destination's outages only from these
    checks.
    """
    tls: DestinationTls | None = None
    """Turns TLS on."""
    content: tuple[Content, ...] = Field(("report",), min_length=1)
    """What a DICOM destination gets: any of `"report"`, `"overlays"`, `"pdf"` and `"photographs"`.
    Overlays need `"report"` or `"pdf"` too.
    """
    folder_pictures: bool = True
    """Whether a DICOM destination also gets the pictures that a report cites, if they came from a
    watched folder or from `laserscar ingest`. The destination must accept Secondary Capture, both
    in JPEG Baseline and uncompressed. The setting has no effect if `content` has `"photographs"`. A
    damaged file is never sent.
    """
    pathways: tuple[Annotated[Pathway, _ANY_CASE], ...] = Field(tuple(Pathway), min_length=1)
    """The destination gets only the studies that have one of these pathways. After it has a study's
    result, it gets every revision, whatever the new pathway is.
    """
    eye_verdicts: tuple[Annotated[EyeVerdict, _ANY_CASE], ...] = Field(
        tuple(EyeVerdict), min_length=1
    )
    """The destination gets only the photographs of eyes that have one of these verdicts. While an
    eye of unknown side is undetermined, the node routes the study's `absent` eyes as undetermined
    too.
    """
    whole_visits_only: bool = False
    """Whether the node holds a visit's photographs back until every photographed eye fits
    `eye_verdicts`, and then sends them together. If one eye does not fit, neither eye goes. A visit
    of one eye counts as whole, unless `triage.expect_both_eyes` is set. A photograph that arrives
    after its visit has gone follows by itself.
    """
    gradable_only: bool = False
    """Whether the node leaves out each photograph in which the gate found a defect, or which a
    person could not judge, even if its eye is cleared. A file with several frames goes if one frame
    is gradable. With `whole_visits_only`, every photographed eye then needs a gradable photograph.
    Neither setting recalls a photograph that has already gone.
    """
    sending_facility: str = ""
    """HL7: the value of MSH-4."""
    receiving_application: str = ""
    """HL7: the value of MSH-5."""
    receiving_facility: str = ""
    """HL7: the value of MSH-6."""
    patient_system: str = ""
    """FHIR: the system of the patients' identifiers."""
    issuer_systems: dict[str, str] = Field({})
    """FHIR: the system for each Issuer of Patient ID, if you have several issuers. The node refuses
    to send a result whose issuer is not listed.
    """
    create_patients: bool = False
    """FHIR: whether the node creates a patient when the server has nobody with that identifier."""
    oauth: OAuthClient | None = None
    """FHIR: gets tokens from a token service, instead of `authorization_file`."""
    secret_file: Location | None = None
    """Webhook: a file that holds the signing secret."""

    @model_validator(mode="before")
    @classmethod
    def _dicom_unless_told(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("url"):
            return {"kind": "stow"} | given
        return given

    @model_validator(mode="after")
    def _choices_fit_the_content(self) -> Self:
        choices = {
            "eye_verdicts": set(self.eye_verdicts) != set(EyeVerdict),
            "whole_visits_only": self.whole_visits_only,
            "gradable_only": self.gradable_only,
        }
        for name, chooses in choices.items():
            if chooses and "photographs" not in self.content:
                raise ValueError(f'{name} chooses photographs, so content needs "photographs"')
        if "overlays" in self.content and not {"report", "pdf"} & set(self.content):
            raise ValueError('overlays need "report" or "pdf", or nothing could retract them')
        return self

    @model_validator(mode="after")
    def _settings_fit_the_kind(self) -> Self:
        name, needed, optional = _KINDS[self.kind]
        if self.kind == "cstore" and not (self.ae_title and self.host):
            raise ValueError("give ae_title, host and port, or a DICOMweb url")
        if missing := [each for each in needed if each not in self._given]:
            raise ValueError(f"{name} needs {' and '.join(missing)}")
        others = {each for _, *lists in _KINDS.values() for names in lists for each in names}
        if misplaced := sorted(self._given & others - {*needed, *optional}):
            raise ValueError(f"{name} takes no {' or '.join(misplaced)}")
        if self.kind == "hl7" and "port" not in self.model_fields_set:
            raise ValueError(f"{name} needs port")
        if self.kind == "fhir" and not (self.patient_system or self.issuer_systems):
            raise ValueError(f"{name} needs patient_system or issuer_systems")
        if self.authorization_file and self.oauth:
            raise ValueError("give authorization_file or oauth, not both")
        if self.url and (self.url.username or self.url.password):
            raise ValueError("put the password in authorization_file, not in the url")
        if self.url and self.tls and self.url.scheme != "https":
            raise ValueError("tls needs an https url")
        return self

    @property
    def takes_folder_pictures(self) -> bool:
        """Whether it gets a folder's pictures with its report. "photographs" has its own rules."""
        is_dicom = "content" in _KINDS[self.kind][2]
        return is_dicom and self.folder_pictures and "photographs" not in self.content

    @property
    def _given(self) -> set[str]:
        fields = Destination.model_fields
        return {name for name, value in self if value not in (fields[name].default, "")}
