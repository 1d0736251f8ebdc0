"""Tables about the installation: its identity, models, processes, audit trail and own reports."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, Index, false

from laserscar_pacs.db.schema.columns import Key, NumberedRow, TableRow, column, table


class SiteRow(TableRow):
    """The installation itself. There is exactly one row."""

    device_uid: str = column(primary_key=True)  # names this installation in its reports
    secret: str | None
    last_change: int = column(type_=BigInteger, server_default="0")
    held_since: datetime | None


site = table("site", SiteRow)


class ModelRow(TableRow):
    """A model that the site has added, with its own thresholds."""

    hash: str = column(primary_key=True)
    name: str
    absent_below: float
    present_from: float
    added_at: datetime


models = table("models", ModelRow)


class ModelChangeRow(NumberedRow):
    """One time that a model was given a role. The latest row of a role stands."""

    role: str
    model_hash: str | None = column(refers_to="models.hash")
    is_rollback: bool
    changed_at: datetime


model_changes = table("model_changes", ModelChangeRow)


class AuditRow(NumberedRow):
    """An event of the audit trail. It is never rewritten."""

    at: datetime
    actor: str
    action: str
    study_id: int | None = column(
        type_=Key, index=True
    )  # no foreign key: the event outlives an erasure
    details: dict[str, Any]


audit_events = table("audit_events", AuditRow, Index(None, "action", "at"))


class HeartbeatRow(TableRow):
    """When one running process was last known to be alive."""

    process: str = column(primary_key=True)
    host: str = column(primary_key=True)
    pid: int = column(primary_key=True)
    seen_at: datetime
    notice: str | None


heartbeats = table("heartbeats", HeartbeatRow)


class UptimeRow(NumberedRow):
    """A spell in which such a process ran, on any machine."""

    process: str
    started_at: datetime
    seen_at: datetime


uptime = table("uptime", UptimeRow)


class SiteReportRow(NumberedRow):
    """A go-live or monthly report as it was made. It holds no patient data, so erasure skips it."""

    kind: str
    since: date
    until: date
    scheduled_month: date | None = column(unique=True)
    made_at: datetime
    actor: str
    readings: dict[str, int]  # how many limits were met, not met, or had too few cases
    missed: list[dict[str, Any]]  # study ids and sides, looked up anew for each copy
    page: str
    test_set: bool = column(server_default=false())  # its accuracy is that of the locked patients


site_reports = table("site_reports", SiteReportRow)


class SiteReportRequestRow(NumberedRow):
    """A site report that somebody asked for on the web page, and that is not made yet."""

    kind: str
    since: date
    until: date
    test_set: bool
    actor: str
    requested_at: datetime
    due_at: datetime
    lease_token: str | None
    crashes: int
    error: str | None  # why it could not be made; it is then not tried again


site_report_requests = table("site_report_requests", SiteReportRequestRow)


class MeasurementRow(TableRow):
    """The last measurement of the active model. It holds only totals, and there is at most one."""

    inputs: str = column(primary_key=True)  # a digest of the model, the grades and the settings
    measured_at: datetime
    rates: dict[str, Any]  # by the measure's name


measurement = table("measurement", MeasurementRow)
