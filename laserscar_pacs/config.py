"""The settings: one frozen, validated object, read from a TOML file and LASERSCAR_* variables."""

import ipaddress
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pydantic_settings
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from laserscar_pacs.errors import SettingsError
from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Thresholds
from laserscar_pacs.schedule import check_cron

ENV_PREFIX = "LASERSCAR_"
CONFIG_VARIABLE = f"{ENV_PREFIX}CONFIG"


def _check_ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters with no backslash")
    return title.strip()


def _anchor(path: Path, info: ValidationInfo) -> Path:
    """A relative path means beside the configuration file, wherever the command is run."""
    return Path((info.context or {}).get("folder", ""), path.expanduser()).absolute()


AeTitle = Annotated[str, AfterValidator(_check_ae_title)]
Cron = Annotated[str, AfterValidator(check_cron)]
Location = Annotated[Path, AfterValidator(_anchor)]
Port = Annotated[int, Field(ge=1, le=65535)]
Probability = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=86400)]
_ANY_CASE = BeforeValidator(lambda word: str(word).lower())
Content = Literal["report", "overlays", "pdf", "photographs"]
SrClass = Literal["comprehensive", "enhanced", "comprehensive_3d"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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


class WorkerSettings(Section):
    interval_seconds: Seconds = 1
    cron: Cron | None = None  # images are scored only in the minutes that match
    timezone: ZoneInfo | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    model: Location | None = None
    precision: Literal["auto", "float32"] = "auto"
    threads: int | None = Field(None, ge=1, le=256)
    batch_size: int | None = Field(None, ge=1, le=256)
    lease_seconds: float = Field(20, ge=1, le=60)

    @property
    def thread_count(self) -> int:
        """Beyond 16, Python's own share of the decoding is the limit."""
        return self.threads or min(16, len(os.sched_getaffinity(0)))


class TriageSettings(Section):
    study_quiet_seconds: float = Field(60, ge=0, le=86400)
    min_gradable_images: int = Field(1, ge=1)
    absent_below: Probability | None = None
    present_from: Probability | None = None
    default_issuer: str = ""
    sample_share: Probability = 0.02

    def override(self, fitted: Thresholds) -> Thresholds:
        """The bundle's thresholds with the site's in their place."""
        try:
            return Thresholds(
                fitted.absent_below if self.absent_below is None else self.absent_below,
                fitted.present_from if self.present_from is None else self.present_from,
            )
        except ValueError as error:
            raise SettingsError(f"triage: {error}") from None


class Code(Section):
    value: str = Field(min_length=1, max_length=16)
    scheme: str = Field(min_length=1, max_length=16)
    meaning: str = Field(min_length=1, max_length=64)


class ReportSettings(Section):
    deadline_minutes: float = Field(60, gt=0, le=525600)
    font: Location | None = None
    scar_code: Code = Code(
        value="1137571003", scheme="SCT", meaning="Chorioretinal scar due to photocoagulation"
    )
    procedure_code: Code = Code(value="363679005", scheme="SCT", meaning="Imaging procedure")


class RescoringSettings(Section):
    cron: Cron = "0 2 * * *"
    timezone: ZoneInfo | None = None
    enabled: bool = True
    window_minutes: float = Field(240, gt=0, le=1380)
    revise_within_days: int | None = Field(None, ge=0, le=100_000)
    approval_above_share: Probability = 0.05
    approval_above_studies: int = Field(2, ge=0)  # a share of very few studies says little


class RetentionSettings(Section):
    max_age_days: float | None = Field(None, gt=0, le=100_000)
    max_gigabytes: float | None = Field(None, gt=0)


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 8080
    tls: ListenerTls | None = None
    proxies: tuple[IPvAnyNetwork, ...] = ()  # they end TLS, and are believed about the caller
    idle_minutes: float = Field(30, gt=0, le=720)

    @property
    def is_https(self) -> bool:
        return bool(self.tls or self.proxies)


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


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
    tls: DestinationTls | None = None
    content: tuple[Content, ...] = Field(("report",), min_length=1)
    pathways: tuple[Annotated[Pathway, _ANY_CASE], ...] = Field(tuple(Pathway), min_length=1)
    eye_verdicts: tuple[Annotated[EyeVerdict, _ANY_CASE], ...] = Field(
        tuple(EyeVerdict), min_length=1
    )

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


class Settings(Section):
    data_dir: Location = Field(Path("~/.local/share/laserscar"), validate_default=True)
    mode: Literal["live", "silent"] = "live"
    database_url: SecretStr | None = None
    listener: ListenerSettings = ListenerSettings()
    worker: WorkerSettings = WorkerSettings()
    triage: TriageSettings = TriageSettings()
    report: ReportSettings = ReportSettings()
    rescoring: RescoringSettings = RescoringSettings()
    retention: RetentionSettings = RetentionSettings()
    web: WebSettings = WebSettings()
    log: LogSettings = LogSettings()
    destinations: tuple[Destination, ...] = ()

    @model_validator(mode="after")
    def _distinct_destinations(self) -> Self:
        names = [destination.name for destination in self.destinations]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f'two destinations are named "{name}"')
        return self


class _Environment(Settings, pydantic_settings.BaseSettings):
    """Only tells pydantic-settings which variables to read."""

    model_config = pydantic_settings.SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__"
    )


def load_settings(file: Path | None = None) -> Settings:
    values = _overlay(_read_file(file) if file else {}, _read_environment())
    try:
        return Settings.model_validate(values, context={"folder": file.parent if file else ""})
    except ValidationError as error:
        raise SettingsError("; ".join(_explain(error))) from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"{file} is not valid UTF-8 TOML: {error}") from None


def _read_environment() -> dict[str, Any]:
    for name in os.environ.keys() - {CONFIG_VARIABLE}:
        setting = name.removeprefix(ENV_PREFIX).split("__")[0].lower()
        # A misspelt LASERSCAR_MODE must not leave a silent trial live.
        if name.startswith(ENV_PREFIX) and setting not in Settings.model_fields:
            raise SettingsError(f"unknown setting {name} in the environment")
    try:
        values = pydantic_settings.EnvSettingsSource(_Environment)()
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"{error}: a list or a section is written as JSON") from None
    if isinstance(values.get("data_dir"), str):
        values["data_dir"] = Path(values["data_dir"]).expanduser().absolute()
    return values


def _overlay(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both_sections else value
    return merged


def _explain(error: ValidationError) -> list[str]:
    lines = []
    for fault in error.errors():
        if fault["type"] == "too_short" and fault["input"]:
            continue  # only because of a wrong item, which has its own line
        name = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            lines.append(f"unknown setting {name}")
        elif fault["type"] == "tuple_type":
            lines.append(f"setting {name}: should be a list")
        else:
            message = fault["msg"].removeprefix("Value error, ")
            lines.append(f"setting {name}: {message}" if name else message)
    return lines
