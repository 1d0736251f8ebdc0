"""The [worker], [triage] and [report] sections: how an image becomes a report."""

import os
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from laserscar_pacs.config.fields import Cron, Location, Probability, Seconds, Section
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.rules.triage import Thresholds

PLACEHOLDER_IDS = (
    *("0", "-", "?", "N/A", "NA", "NONE", "NULL", "NOID"),
    *("UNK", "UNKNOWN", "ANON", "ANONYMOUS", "ANONYMIZED"),
)


class WorkerSettings(Section):
    interval_seconds: Seconds = 1
    cron: Cron | None = None  # images are scored only in the minutes that match
    timezone: ZoneInfo | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    model: Location | None = None
    precision: Literal["auto", "float32"] = "auto"
    short_cut: bool = True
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
    placeholder_ids: tuple[str, ...] = PLACEHOLDER_IDS
    check_side: bool = True
    rejections_from: tuple[str, ...] = ("*",)
    sample_share: Probability = 0.02

    def override(self, fitted: Thresholds) -> Thresholds:
        """Return the bundle's thresholds with the site's in their place."""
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
