"""The [acceptance] and [site_reports] sections: what the site asks of the node, and its reports."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from laserscar_pacs.config.fields import Cron, Section


def _check_limit(share: float) -> float:
    if not 0 < share < 1:  # no interval could ever show 0 or 1 to be met
        raise ValueError("a limit is a share above 0 and below 1: write 90 % as 0.9")
    return share


Limit = Annotated[float, AfterValidator(_check_limit)]


class AcceptanceSettings(Section):
    """The limits by which the site reports judge the node.

    Each limit is a share above 0 and below 1, so write 90 % as 0.9. See
    docs/analyst/site-reports.md#acceptance-limits.
    """

    min_lasered_not_absent: Limit | None = None
    """The smallest share of lasered eyes that the node must not clear."""
    min_sensitivity: Limit | None = None
    """The smallest share of lasered eyes that the node must call `present`."""
    min_specificity: Limit | None = None
    """The smallest share of other eyes that the node must not call `present`."""
    max_needs_a_person: Limit | None = None
    """The largest share of graded eyes that the node may leave `undetermined`."""
    max_visits_needing_a_person: Limit | None = None
    """The largest share of visits that may wait for a review. A stability check counts too if one
    of its eyes waits.
    """
    max_ungradable_cleared: Limit | None = None
    """The largest share of the eyes that the programme graded as ungradable which the node may
    clear.
    """
    max_ungradable: Limit | None = None
    """The largest share of photographs that the node may call `ungradable`."""
    min_reported_in_time: Limit | None = None
    """The smallest share of studies that the node must report within `in_time_minutes` of their
    last image.
    """
    max_audit_missed: Limit | None = None
    """The largest share of cleared eyes in which the masked audit may find scars."""
    min_grader_agreement: Limit | None = None
    """The smallest share of eyes on which two graders must agree."""
    in_time_minutes: float = Field(60, gt=0, le=525600)
    """The time that `min_reported_in_time` allows."""

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are stated, by their settings' names."""
        return {name: value for name, value in self if name[:4] in ("min_", "max_") and value}


class SiteReportSettings(Section):
    """The heading, the schedule and the time zone of the site reports."""

    site_name: str = Field("", max_length=200)
    """The name in each report's heading."""
    monthly_cron: Cron | None = None
    """When the worker stores a report on the month before, such as `"0 6 7 * *"`. Choose a day by
    which that month's grades are imported and its audit is read. The worker makes one report for
    each month, later if the node was down, and sends it nowhere. The first report is the one that
    was last due when you set this.
    """
    timezone: ZoneInfo | None = None
    """The time zone of `monthly_cron`, and of the days and times in reports and in the audit's
    figures. The default is the machine's.
    """
