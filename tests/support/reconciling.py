"""A node that compares itself with an archive."""

from laserscar_pacs.db import settings_history
from laserscar_pacs.jobs.lifecycle.reconcile import reconcile_now
from tests.support.site import SCARRED, photograph, read, study


def start(site, archive, pacs, mode="live", **options):
    """Start the node as `serve` would, on the day that the site's clock shows."""
    usual = {"archive": archive.address, "method": "get", "timezone": "UTC"}
    site.restart(mode=mode, destinations=[pacs.destination()], reconciliation=usual | options)
    with site.database.write() as tx:
        settings_history.record_settings(tx, site.settings)


def photographed(archive, patient_id, day="20260301", **attributes):
    """A visit in the archive, whose left eye has scars."""
    header = study(patient_id, study_date=day, study_time=f"10{len(archive.objects):02}00")
    eyes = [photograph(header, "R", **attributes), photograph(header, "L", SCARRED, **attributes)]
    archive.objects += eyes
    return eyes


def compare(site):
    """Studies in the archive, studies here, and images fetched."""
    result = reconcile_now(site.node)
    site.settle()
    return result.studies_in_archive, result.studies_here, result.images_fetched


def told(pacs):
    """What the PACS was last told of each patient."""
    return {each.patient_id: each.pathway for each in map(read, pacs.received)}
