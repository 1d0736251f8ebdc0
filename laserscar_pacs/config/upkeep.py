"""The [reconciliation], [rescoring], [retention] and [log] sections."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, StringConstraints, field_validator

from laserscar_pacs.config.fields import Cron, Probability, Section

# The DICOM attributes by which a routing rule may choose, at the level where C-FIND has them.
STUDY_ATTRIBUTES = (
    "accession_number",
    "issuer_of_patient_id",
    "patient_id",
    "referring_physician_name",
    "study_description",
)
SERIES_ATTRIBUTES = (
    "body_part_examined",
    "institution_name",
    "institutional_department_name",
    "manufacturer",
    "manufacturer_model_name",
    "protocol_name",
    "series_description",
    "station_name",
)
_Modality = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_]{1,16}$", to_upper=True)]


class ReconciliationSettings(Section):
    """How the node compares recent studies with the PACS, and fetches what is missing.

    The node does not compare unless this table is there. See docs/administrator/fetch.md.
    """

    enabled: bool = True
    """Whether the node compares."""
    archive: str | None = None
    """A destination's name, or `TITLE@HOST:PORT`. The default is the only DICOM destination. Give
    the PACS's DICOM address here if the node sends to it by DICOMweb.
    """
    method: Literal["move", "get"] = "move"
    """`"move"` uses C-MOVE. The PACS must then know the node's address, and must be in
    `listener.allowed_callers`. `"get"` uses C-GET, which needs neither.
    """
    days: int = Field(7, ge=1, le=365)
    """The node compares the studies that are dated up to this many days before the last successful
    comparison, so an outage of any length is covered. It also compares studies of any date that
    arrived in that time, and studies that it could not fetch before. Raise the number if
    photographs reach your PACS late, as from a van.
    """
    cron: Cron = "0 1 * * *"
    """When the regular comparison runs. The node also compares when a listener starts, when its
    database returns after half a minute or more, and about 5 minutes after the last comparison if
    an object was refused or a destination came back. After a failure it tries again in half a
    minute, and then less often, but at least every hour. With several machines, only one compares
    at a time.
    """
    timezone: ZoneInfo | None = None
    """The time zone of `cron` and of study dates. The default is the machine's."""
    modalities: tuple[_Modality, ...] = Field(("OP",), min_length=1)
    """The node compares only series of these modalities."""
    only: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field({})
    """The values that a series must have, such as `{ station_name = ["FUNDUS*", "VAN1"] }`. A
    series must match each attribute, by any one of its values. Letter case does not matter, `*`
    matches any text, and `?` matches one character. The comparison fails if the PACS never gives a
    value for an attribute. A study has the attributes `accession_number`, `issuer_of_patient_id`,
    `patient_id`, `referring_physician_name` and `study_description`. A series has
    `body_part_examined`, `institution_name`, `institutional_department_name`, `manufacturer`,
    `manufacturer_model_name`, `protocol_name`, `series_description` and `station_name`.
    """

    @field_validator("only")
    @classmethod
    def _known_attributes(cls, only: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        known = sorted((*STUDY_ATTRIBUTES, *SERIES_ATTRIBUTES))
        if unknown := sorted(only.keys() - set(known)):
            raise ValueError(f"{unknown[0]} is none of these attributes: {', '.join(known)}")
        return only


class RescoringSettings(Section):
    """When the node scores stored studies with a new model, and which changes need approval.

    See docs/engineer/change-model.md#rescoring.
    """

    cron: Cron = "0 2 * * *"
    """When the nightly run starts. There is one run for each local date, however many nodes there
    are and whatever the clocks do. After downtime, one run starts at once.
    """
    timezone: ZoneInfo | None = None
    """The time zone of `cron`. The default is the machine's."""
    enabled: bool = True
    """Whether the nightly run takes place."""
    window_minutes: float = Field(240, gt=0, le=1380)
    """A run starts no more studies after this time, and continues on the next night."""
    revise_within_days: int | None = Field(None, ge=0, le=100_000)
    """A study that is older than this gets its new result, but no revised report. It shows
    `report_outdated`, and `laserscar resend --study UID` makes the revision. By default there is no
    limit.
    """
    approval_above_share: Probability = 0.05
    """If a larger share of a run's pathways would change, the changes wait for approval."""
    approval_above_studies: int = Field(2, ge=0)
    """The changes never wait if at most this many pathways would change."""


class RetentionSettings(Section):
    """The limits beyond which the node removes stored pixels, and keeps their results.

    The node checks the limits every minute, and takes whole studies, oldest first. It never takes a
    study that is unreported, undelivered, held, being rescored or waiting for a review. A limit
    that it cannot meet for that reason is a problem. You cannot view, rescore or export a study
    without pixels, and sending it again does not bring them back.
    """

    max_age_days: float | None = Field(None, gt=0, le=100_000)
    """The node removes the pixels that it received longer ago than this."""
    max_gigabytes: float | None = Field(None, gt=0)
    """The node removes the oldest pixels while the images take more space than this. A gigabyte is
    10^9 bytes.
    """


class LogSettings(Section):
    """The form and the detail of the log, which goes to standard error."""

    format: Literal["text", "json"] = "text"
    """`"text"`, or `"json"` for one object on each line."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """`"debug"`, `"info"`, `"warning"` or `"error"`."""
