import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import resources
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import CheckConstraint, inspect, text

from laserscar_pacs.config import Settings
from laserscar_pacs.db.database import Database
from laserscar_pacs.db.schema import migrate, triggers, views
from laserscar_pacs.db.tables import metadata
from laserscar_pacs.errors import DatabaseError
from laserscar_pacs.jobs.node import connect
from laserscar_pacs.jobs.prepare import prepare
from tests.support.site import photograph, study

PROMISED_COLUMNS = {
    "image_results": "sop_instance_uid study_instance_uid patient_id laterality probability "
    "verdict reason model",
    "eye_results": "study_instance_uid patient_id laterality verdict reason",
    "study_results": "study_instance_uid patient_id accession_number study_date pathway "
    "revision delivery",
}


def test_the_migrations_give_exactly_the_declared_tables(site):
    with site.database.read() as tx:
        options = {"compare_type": True, "compare_server_default": True}
        assert (
            compare_metadata(MigrationContext.configure(tx.connection, opts=options), metadata)
            == []
        )
        found = inspect(tx.connection)
        for name, table in metadata.tables.items():  # what Alembic does not compare
            checks = {each.name for each in table.constraints if isinstance(each, CheckConstraint)}
            assert {each["name"] for each in found.get_check_constraints(name)} == checks
            assert (
                found.get_pk_constraint(name)["constrained_columns"]
                == table.primary_key.columns.keys()
            )


def test_the_views_and_triggers_are_the_declared_ones(site):
    with site.database.read() as tx:
        found = inspect(tx.connection)
        columns = {n: [c["name"] for c in found.get_columns(n)] for n in found.get_view_names()}
        listing = (
            "SELECT tgname FROM pg_trigger WHERE NOT tgisinternal"
            if tx.is_postgresql
            else "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        )
    assert columns == {
        name: view.selected_columns.keys() for name, view in views.DEFINITIONS.items()
    }
    for name, promised in PROMISED_COLUMNS.items():
        assert columns[name][: len(promised.split())] == promised.split()
    assert {name for (name,) in site.sql(listing)} == set(triggers.GUARDS)


def test_the_code_knows_the_newest_migration():
    scripts = ScriptDirectory(str(resources.files("laserscar_pacs") / "migrations"))
    assert scripts.get_heads() == [migrate.REVISION]


def test_history_is_append_only(site):
    site.settle(photograph(study(), "R"))
    for table in ("scores", "reports", "audit_events", "model_changes"):
        for statement in (f"UPDATE {table} SET id = id", f"DELETE FROM {table}"):
            with pytest.raises(DatabaseError, match="append-only"):
                site.sql(statement)


def test_upgrading_again_changes_nothing(site):
    site.settle(photograph(study(), "R"))
    before = site.rows("image"), site.sql("SELECT * FROM site")
    migrate.upgrade(site.database)
    assert (site.rows("image"), site.sql("SELECT * FROM site")) == before


def test_nodes_that_start_together_make_one_schema(tmp_path, database_url, tiny_bundle):
    settings = Settings(data_dir=tmp_path, database_url=database_url, worker={"model": tiny_bundle})

    def start(_):
        with connect(settings) as node:
            prepare(node)
            return migrate.stored_revision(node.database)

    with ThreadPoolExecutor(3) as nodes:
        assert list(nodes.map(start, range(3))) == [migrate.REVISION] * 3


@pytest.mark.parametrize(
    ("revision", "remedy"), [("0000", "db upgrade"), ("9999", "newer release")]
)
def test_another_releases_schema_is_refused_with_the_remedy(site, revision, remedy):
    site.sql("UPDATE alembic_version SET version_num = :revision", revision=revision)
    with pytest.raises(DatabaseError, match=remedy):
        prepare(site.node)


def test_an_upgrade_moves_the_open_sample_into_the_audit(database_url, tmp_path, request):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    if database_url:
        restore = request.getfixturevalue("postgres").bin / "pg_restore"
        dump = tmp_path / "postgresql/database.dump"
        subprocess.run([restore, "-d", database_url.replace("+psycopg", ""), dump], check=True)
    settings = Settings(data_dir=tmp_path / "sqlite", database_url=database_url)
    with closing(Database(settings)) as database:
        with database.write() as tx:
            tx.execute(text("UPDATE studies SET sampled = true, sample_open = true"))
            eyes = tx.tuples(text("SELECT study_id, laterality, decided_by FROM standing_eyes"))
        migrate.upgrade(database)
        with database.read() as tx:
            drawn = tx.tuples(text("SELECT study_id, laterality, decided_by FROM drawn_eyes"))
    assert 0 < len(drawn) < len(eyes)
    assert set(drawn) == {eye for eye in eyes if eye[2] != "person"}
