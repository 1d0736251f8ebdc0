"""What `db upgrade` converts once, so that the running code knows one shape of each row."""

import json
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from pydicom import dcmread
from sqlalchemy import text

from laserscar_pacs.config import Settings
from laserscar_pacs.db import marks, merges
from laserscar_pacs.db.database import Database
from laserscar_pacs.db.schema.triggers import drop_triggers
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.imaging.sketch import sketch
from laserscar_pacs.jobs.node import open_node
from laserscar_pacs.jobs.store import Store
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.patient import Patient
from tests.support.command import laserscar


class StoredSite:
    def __init__(self, folder, url):
        self.settings = Settings(data_dir=folder, database_url=url)
        self.env = {"LASERSCAR_DATA_DIR": str(folder)}
        self.env |= {"LASERSCAR_DATABASE_URL": url} if url else {}

    def run(self, *arguments):
        ran = laserscar(*arguments, env=self.env)
        assert ran.code == 0, ran.err
        return ran

    def sql(self, statement, **values):
        with closing(Database(self.settings)) as database, database.write() as tx:
            drop_triggers(tx.connection)
            result = tx.connection.execute(text(statement), values)
            return [tuple(row) for row in result] if result.returns_rows else None


@pytest.fixture
def stored(database_url, tmp_path, request):
    def unpack(release):
        with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as tar:
            tar.extractall(tmp_path, filter="data")
        folder = tmp_path / ("postgresql" if database_url else "sqlite")
        if database_url:
            restore = request.getfixturevalue("postgres").bin / "pg_restore"
            url = database_url.replace("+psycopg", "")
            subprocess.run([restore, "-d", url, folder / "database.dump"], check=True)
        return StoredSite(folder, database_url)

    return unpack


def test_the_first_releases_photographs_are_sketched_once_and_its_reviews_are_not_masked(stored):
    site = stored("0.1.0")
    site.sql("UPDATE studies SET sampled = true")
    site.sql("UPDATE standing_eyes SET decided_by = 'person'")
    assert site.sql("SELECT 1 FROM standing_eyes WHERE model_verdict = 'absent'")
    assert "older photographs" in site.run("db", "upgrade").out
    assert "older photographs" not in site.run("db", "upgrade").out
    sample = site.run("stats", "--since", "2000-01-01", "--format", "json").json["sample"]
    assert [rate["of"] for rate in sample.values()] == [0, 0]

    files = site.sql(
        "SELECT o.study_id, o.path FROM objects o JOIN scores s ON s.object_id = o.id "
        "WHERE s.crop_fingerprint IS NOT NULL AND o.deleted_at IS NULL"
    )
    assert files
    with open_node(site.settings) as node, node.database.read() as tx:
        for study_id, path in files:
            photograph = next(read_photographs(node.store.path(path), GATE_SIZE))
            assert sketch(photograph.gate_crop) in marks.of_studies(tx, [study_id])[study_id]


def test_sentences_become_codes(stored):
    site = stored("0.2.0")
    [(receipt,)] = site.sql("SELECT min(object_id) FROM receipts")
    site.sql(
        f"UPDATE receipts SET skip_reason = 'the image is infrared' WHERE object_id = {receipt}"
    )
    site.sql("UPDATE scores SET defect_kind = 'noisy', defect_reason = 'the image is too dark'")
    site.sql("INSERT INTO exported_images SELECT min(id), 'exported' FROM studies")
    site.sql(
        "INSERT INTO site_reports (kind, since, until, made_at, actor, readings, missed, page) "
        "VALUES ('monthly', '2001-01-01', '2001-01-31', '2001-02-01 00:00:00', 'node', "
        ":said, '[]', '')",
        said=json.dumps({"met": 1, "not met": 2, "too few cases": 3}),
    )
    site.run("db", "upgrade")
    kind = site.sql(f"SELECT skip_reason FROM receipts WHERE object_id = {receipt}")
    assert kind == [("infrared",)]
    assert site.sql("SELECT DISTINCT defect_kind, defect_cause FROM scores") == [("noisy", "dark")]
    assert site.sql("SELECT 1 FROM image_marks WHERE mark = 'exported'")
    assert (
        "met (1), not met (2), too few cases (3)"
        in site.run("report", "list", "--format", "csv").out
    )


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_analysts_columns_are_filled_and_no_study_is_offered_again(stored, release):
    site = stored(release)
    [(uid, path), *_] = site.sql(
        "SELECT sop_instance_uid, path FROM objects JOIN receipts ON object_id = id "
        "WHERE deleted_at IS NULL AND state = 'current' ORDER BY id"
    )
    dataset = dcmread(file := Store(site.settings.data_dir).path(path))
    dataset.OperatorsName, dataset.InstitutionName = "Ash^Ann", "North Clinic"
    dataset.save_as(file)
    numbers = "SELECT id, version, change_number FROM studies ORDER BY id"
    site.sql("UPDATE studies SET change_number = id")
    before = site.sql(numbers)
    site.run("db", "upgrade")
    named = "SELECT sop_instance_uid, photographer, institution FROM image_results"
    assert site.sql(f"{named} WHERE photographer IS NOT NULL") == [(uid, "Ash^Ann", "North Clinic")]
    born, day = dataset.PatientBirthDate, dataset.StudyDate
    ages = site.sql("SELECT age FROM image_results WHERE sop_instance_uid = :uid", uid=uid)
    assert ages == [((int(day) - int(born)) // 10_000,)]
    waiting = "SELECT DISTINCT study_instance_uid FROM {}_results WHERE awaits_review"
    assert set(site.sql(waiting.format("eye"))) == set(site.sql(waiting.format("study")))
    assert site.sql(numbers) == before


def test_a_stranger_does_not_follow_an_old_merge_of_which_only_the_ids_were_kept(stored):
    site = stored("0.2.0")
    old, new = (json.dumps(vars(StudyHeader("", each)), default=list) for each in ("TYPO", "NEW"))
    site.sql(
        "INSERT INTO corrections (kind, actor, made_at, source_id, source, target_id, target) "
        "VALUES ('merge', 'HL7 PAS 1', '2026-01-01 00:00:00', 'TYPO', :old, 'NEW', :new)",
        old=old,
        new=new,
    )
    [(stored_study,)] = site.sql("SELECT max(id) FROM studies")
    site.run("db", "upgrade")
    ben = Patient.of("TYPO", name="Sample^Ben", born="19450505")
    with open_node(site.settings) as node, node.database.read() as tx:
        for study_id, filed_under in ((stored_study, "NEW"), (stored_study + 1, "TYPO")):
            assert merges.present_patient(tx, node.matcher, ben, study_id).patient_id == filed_under
