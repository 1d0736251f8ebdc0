"""Build a site of any size in a folder, and open it again later."""

import json
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.scale.databases import load
from benchmarks.scale.programme import CAMERAS, DAYS, Programme
from benchmarks.scale.rows import FILES_A_FOLDER, Rows, stored_name
from laserscar_pacs.config import Settings
from laserscar_pacs.db import settings_history, tables
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.jobs.corrections.import_treated import TreatedEye, add_treated
from laserscar_pacs.jobs.node import connect
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.jobs.operations.upgrade import upgrade_site
from laserscar_pacs.jobs.prepare import add_model
from laserscar_pacs.model.bundle import shipped_bundle, write_manifest
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.hashing import file_sha256
from tests.support.peers import Pacs, free_port
from tests.support.photographs import healthy_eye
from tests.support.site import Site, photograph, study
from tests.support.web import PASSWORD

SECOND_MODEL = "candidate"
IMAGES_A_REGISTER_ROW = 200
LIMITS = {
    "min_lasered_not_absent": 0.9,
    "min_specificity": 0.9,
    "max_visits_needing_a_person": 0.3,
    "min_reported_in_time": 0.9,
}


class LargeSite(Site):
    """A live site on the real clock, which reports a study as soon as it is scored."""

    now = property(lambda _: datetime.now(UTC), lambda *_: None)

    def __init__(self, folder, images, database_url, pacs):
        super().__init__(folder, database_url, None)
        self.images, self.pacs = images, pacs
        self._values |= {
            "mode": "live",
            "triage": {"study_quiet_seconds": 0, "sample_share": 0},
            "acceptance": LIMITS,
            "destinations": [pacs.destination().model_dump(mode="json", exclude_defaults=True)],
            "listener": {"host": "127.0.0.1", "port": free_port()},
            "web": {"host": "127.0.0.1", "port": free_port(), "stow_tokens": ["camera"]},
            "adt": {"host": "127.0.0.1", "port": free_port(), "allowed_senders": ["PAS"]},
            "reconciliation": {"enabled": False},
            "rescoring": {"enabled": False},
            "retention": {"max_age_days": 3650, "max_gigabytes": 100_000},
        }

    def __enter__(self):
        with connect(Settings(**self._values)) as node:
            upgrade_site(node)
        self.restart()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def environment(self):
        return {
            f"LASERSCAR_{name.upper()}": json.dumps(value)
            if isinstance(value, dict | list)
            else str(value)
            for name, value in self._values.items()
            if value
        }

    def link_files(self):
        """Give every image a file. All share one, through one folder of links."""
        shared, original = self.folder / "links", self.folder / "photograph.dcm"
        shared.mkdir()
        for number in range(FILES_A_FOLDER):
            (shared / Path(stored_name(number)).name).hardlink_to(original)
        for number in range(0, self.images, FILES_A_FOLDER):
            self.node.store.path(stored_name(number)).parent.symlink_to(shared)

    def put_back(self):
        """Leave the studies that a change and its undoing have touched as they were before."""
        self.sql("UPDATE studies SET state = 'reported' WHERE state = 'in_progress'")


@contextmanager
def open_site(folder, images, postgres=None):
    """Yield the site of this size in the folder. It is built first if it is not there."""
    home = folder / f"{'postgresql' if postgres else 'sqlite'}-{images}"
    is_new = not (home / "built").exists()
    if is_new:
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
    url = postgres and postgres.database(f"site_{images}", is_new=is_new)
    with ExitStack() as stack:
        site = stack.enter_context(LargeSite(home, images, url, stack.enter_context(Pacs())))
        if is_new:
            _build(site)
            (home / "built").touch()
        yield site


def _build(site):
    node, original = site.node, site.folder / "photograph.dcm"
    dataset = wrap_photograph(healthy_eye(400), study("NOBODY"), Side.RIGHT, jpeg=True)
    dataset.save_as(original, enforce_file_format=True)
    site.link_files()
    active = shipped_bundle()
    copy = shutil.copytree(active.path, site.folder / SECOND_MODEL)
    wary = replace(active.thresholds, absent_below=0.9 * active.thresholds.absent_below)
    changes = {"name": SECOND_MODEL, "thresholds": wary, "converted": None}
    second = write_manifest(copy, active.manifest.model_copy(update=changes))
    add_model(node, second)
    programme = Programme(site.images, active)
    load(site.database, Rows(programme, second, file_sha256(original)).batches())
    with site.database.write() as tx:
        tx.execute(
            tables.site.update().values(
                last_change=select(func.max(tables.studies.c.id)).scalar_subquery()
            )
        )
        for maker, model, serial in CAMERAS:
            source = {"maker": maker, "model": model, "serial_number": serial, "station": ""}
            name = f"{maker} {model} {serial}"
            tx.insert(
                tables.camera_sources,
                **source,
                calling_ae=f"CAM{serial}",
                is_archive=False,
                name=name,
            )
        for process in ("listener", "scorer", "reporter", "web"):
            for week in range(DAYS // 7):
                end = tx.now - timedelta(weeks=week, minutes=10)
                tx.insert(
                    tables.uptime, process=process, started_at=end - timedelta(6.99), seen_at=end
                )
        settings_history.record_settings(tx, site.settings)
        treated = [each for each in programme.patients if each.lasered]
        register = [
            TreatedEye(patient_id, "", born, sides[0], None)
            for patient_id, _, born, _, sides in treated[: site.images // IMAGES_A_REGISTER_ROW]
        ]
        add_treated(node, tx, register, "analyst")
    site.put_back()
    for name, role in [("admin", UserRole.ADMINISTRATOR), ("amal", UserRole.GRADER)]:
        accounts.add_user(node, name, role, PASSWORD, "benchmark")
    _add_problems(site)


def _add_problems(site):
    """Add held studies, patients who may be one, and refused deliveries, by the node's own path."""
    for number in range(3):
        hold_a_study(site, f"HELD{number}")
        make_a_pair(site, f"PAIR{number}")
    site.pacs.status = 0xC000
    for number in range(8):
        site.visit(f"REFUSED{number}", today())
    site.pacs.status = 0


def today():
    return f"{datetime.now(UTC):%Y%m%d}"


def hold_a_study(site, patient_id):
    header = study(patient_id, study_date=today())
    other = photograph(header, "L", PatientID=f"{patient_id}B", PatientName="Roe^Rick")
    site.settle(photograph(header, "R"), other)
    return header.study_instance_uid


def make_a_pair(site, patient_id):
    """Return the number of a new pair of patients who may be one, and the UID of a study."""
    site.visit(patient_id, today())
    header = site.visit(f"{patient_id}-", today())
    return site.sql("SELECT max(id) FROM patient_pairs")[0][0], header.study_instance_uid
