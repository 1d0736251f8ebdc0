from datetime import timedelta

from laserscar_pacs.config import Settings
from laserscar_pacs.db import settings_history
from laserscar_pacs.db.work import contacts, uptime


def start(site, **settings):
    site.advance(hours=1)
    with site.database.write() as tx:
        settings_history.record_settings(tx, Settings(**settings))
        return settings_history.settings_applied(tx), settings_history.limits_set(tx)


def test_settings_and_limits_are_recorded_only_when_they_change(site):
    start(site, mode="silent")
    start(site, mode="silent", acceptance={"min_sensitivity": 0.9}, log={"level": "debug"})
    limits_at = site.now
    applied, limits = start(site, acceptance={"min_sensitivity": 0.9})
    assert [each.values["mode"] for each in applied] == ["silent", "live"]
    assert [(each.at, each.values) for each in limits] == [(limits_at, {"min_sensitivity": 0.9})]


def test_no_secret_address_or_path_is_recorded(sqlite_site):
    hook = {"name": "hook", "kind": "webhook", "url": "https://hidden.example/?key=hidden"}
    [applied], _ = start(
        sqlite_site,
        data_dir="/hidden",
        database_url="postgresql://user:hidden@hidden/db",
        destinations=[hook | {"secret_file": "/hidden"}],
        folders=[{"path": "/hidden"}],
        worker={"model": "/hidden"},
        web={"stow_tokens": ["hidden"]},
    )
    assert applied.values["destinations.hook.kind"] == "webhook"
    assert "hidden" not in str(applied)


def test_a_silence_of_a_process_is_a_gap_and_a_quick_restart_is_none(site):
    began = site.now
    for wait in (0, 5, 29, 600, 5):
        site.advance(wait)
        with site.database.write() as tx:
            uptime.note_running(tx, "scorer")
    with site.database.read() as tx:
        found = uptime.gaps(tx, "scorer", began, began + timedelta(hours=1))
        assert uptime.gaps(tx, "listener", began, site.now) == [(began, site.now)]
    seconds = [tuple((moment - began).seconds for moment in gap) for gap in found]
    assert seconds == [(34, 634), (639, 3600)]


def test_an_outage_of_a_destination_is_recorded_once(site):
    for error in (None, "refused", "timed out", None, None):
        with site.database.write() as tx:
            contacts.note(tx, "pacs", error)
    once = [("node", {"destination": "pacs"})]
    assert (site.audit("destination_down"), site.audit("destination_back")) == (once, once)
