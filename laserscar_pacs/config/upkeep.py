"""The [rescoring], [retention] and [log] sections."""

from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from laserscar_pacs.config.fields import Cron, Probability, Section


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


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"
