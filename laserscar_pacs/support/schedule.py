"""Cron expressions, limited to those that APScheduler and crontab read the same way."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

if TYPE_CHECKING:
    from apscheduler.triggers.cron import CronTrigger


def cron_trigger(expression: str, timezone: ZoneInfo | None) -> "CronTrigger":
    """Parse a cron expression. With no `timezone`, the machine's is used."""
    from apscheduler.triggers.cron import CronTrigger

    return CronTrigger.from_crontab(expression, timezone)


def check_cron(expression: str) -> str:
    cron_trigger(expression, ZoneInfo("UTC"))
    _, _, day, _, weekday = expression.split()
    if re.search(r"\d", weekday):
        raise ValueError("write weekdays by name (mon-fri): programs disagree on which day 0 is")
    if day != "*" and weekday != "*":
        raise ValueError("give a day of the month or a weekday, not both")
    return expression


def in_window(expression: str, timezone: ZoneInfo | None, now: datetime) -> bool:
    minute = now.replace(second=0, microsecond=0)
    start = cron_trigger(expression, timezone).get_next_fire_time(None, minute)
    # Timestamps, because aware datetimes in a repeated hour never compare equal across zones.
    return start is not None and bool(start.timestamp() == minute.timestamp())


def due_night(
    expression: str, timezone: ZoneInfo | None, since: datetime | date, now: datetime
) -> date | None:
    """Return the local date of the latest time that has come since a moment or a whole day.

    It compares wall-clock times, so an hour that the clocks skip or repeat still comes once.
    """

    def wall(moment: datetime) -> datetime:
        return moment.astimezone(timezone).replace(tzinfo=UTC)

    def after(day: date) -> datetime:
        return datetime.combine(day + timedelta(1), time(), UTC)

    trigger, night = cron_trigger(expression, ZoneInfo("UTC")), None
    start = wall(since) if isinstance(since, datetime) else after(since)
    while (fire := trigger.get_next_fire_time(None, start)) and fire <= wall(now):
        night = fire.date()
        start = after(night)
    return night
