"""All the settings as one frozen object, read from a TOML file and LASERSCAR_* variables."""

import os
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import pydantic_settings
from pydantic import Field, SecretStr, ValidationError, model_validator

from laserscar_pacs.config.assurance import AcceptanceSettings, SiteReportSettings
from laserscar_pacs.config.cameras import NamedCamera
from laserscar_pacs.config.destinations import Destination
from laserscar_pacs.config.fields import Location, Section
from laserscar_pacs.config.pipeline import ReportSettings, TriageSettings, WorkerSettings
from laserscar_pacs.config.servers import ListenerSettings, WebSettings
from laserscar_pacs.config.sources import AdtSettings, Folder
from laserscar_pacs.config.upkeep import (
    LogSettings,
    ReconciliationSettings,
    RescoringSettings,
    RetentionSettings,
)
from laserscar_pacs.errors import SettingsError

ENV_PREFIX = "LASERSCAR_"
CONFIG_VARIABLE = f"{ENV_PREFIX}CONFIG"


class Settings(Section):
    """All the settings of a node, by section."""

    data_dir: Location = Field(Path("~/.local/share/laserscar"), validate_default=True)
    """The folder for images, models and the SQLite database."""
    mode: Literal["live", "silent"] = "live"
    """With `"silent"`, the node triages and stores, and sends nothing. Studies that arrive in
    silent mode stay unsent after you change to `"live"`. `laserscar init` writes `"silent"`.
    """
    database_url: SecretStr | None = None
    """The address of a PostgreSQL database, as `postgresql://user:password@host/name`. The database
    must use UTF-8, and the node needs the `postgres` extra. PgBouncer in transaction mode works
    too. Without this setting, the node uses SQLite in `data_dir`. SQLite must be version 3.35 or
    later, and RHEL 9 has an older version. `laserscar doctor` warns of SQLite versions that have
    the WAL-reset fault.
    """
    listener: ListenerSettings = ListenerSettings()
    worker: WorkerSettings = WorkerSettings()
    triage: TriageSettings = TriageSettings()
    report: ReportSettings = ReportSettings()
    reconciliation: ReconciliationSettings = ReconciliationSettings(enabled=False)
    rescoring: RescoringSettings = RescoringSettings()
    retention: RetentionSettings = RetentionSettings()
    acceptance: AcceptanceSettings = AcceptanceSettings()
    site_reports: SiteReportSettings = SiteReportSettings()
    web: WebSettings = WebSettings()
    log: LogSettings = LogSettings()
    destinations: tuple[Destination, ...] = ()
    cameras: tuple[NamedCamera, ...] = ()
    folders: tuple[Folder, ...] = ()
    adt: AdtSettings | None = None

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for kind in ("destinations", "folders"):
            names = [each.name for each in getattr(self, kind)]
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f'two {kind} are named "{twice[0]}"')
        return self


class _Environment(Settings, pydantic_settings.BaseSettings):
    """The LASERSCAR_* variables. It only tells pydantic-settings which ones to read."""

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
            message = str(fault["ctx"]["error"]) if fault["type"] == "value_error" else fault["msg"]
            lines.append(f"setting {name}: {message}" if name else message)
    return lines
