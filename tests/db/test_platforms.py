import os
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from laserscar_pacs import api
from laserscar_pacs.config import Settings
from laserscar_pacs.db.database import Database, has_wal_reset_fault
from laserscar_pacs.errors import DatabaseError
from tests.support.command import laserscar
from tests.support.peers import free_port, is_listening, wait_until
from tests.support.site import SCARRED, Site

POOLER = """
[databases]
* = host=127.0.0.1 port={server} user=laserscar
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
min_pool_size = 3
"""


def test_an_old_sqlite_is_refused_with_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(DatabaseError, match="use PostgreSQL"):
        Database(Settings(data_dir=tmp_path))


def test_the_versions_with_the_wal_reset_fault():
    faulty, repaired = [(3, 40, 1), (3, 45, 0), (3, 51, 2)], [(3, 44, 6), (3, 50, 7), (3, 51, 3)]
    assert [each for each in faulty + repaired if has_wal_reset_fault(each)] == faulty


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_postgresql_database_must_be_utf_8(postgres, tmp_path, encoding):
    url = postgres.new_database(f"ENCODING '{encoding}' TEMPLATE template0")
    env = {"LASERSCAR_DATA_DIR": str(tmp_path), "LASERSCAR_DATABASE_URL": url}
    ran = laserscar("db", "upgrade", env=env)
    assert (ran.code, f"is in {encoding}" in ran.err) == (1, True)


def test_postgresql_compiles_none_of_the_nodes_queries(postgres, tmp_path, tiny_bundle):
    with Site(tmp_path, postgres.new_database(), tiny_bundle) as site:
        assert site.sql("SHOW jit") == [("off",)]


def test_a_site_works_behind_pgbouncer(postgres, program, tmp_path, tiny_bundle):
    port = free_port()
    url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")

    with tempfile.NamedTemporaryFile("w", suffix=".ini") as settings:
        Path(settings.name).write_text(POOLER.format(server=postgres.port, port=port))
        Path(settings.name).chmod(0o644)
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with subprocess.Popen([program("pgbouncer"), "-q", settings.name], user=user) as pooler:
            try:
                wait_until(lambda: is_listening(port))
                with Site(tmp_path, url, tiny_bundle) as site:
                    visits = [site.visit(f"P{number}", left=SCARRED) for number in range(4)]
                    site.do("patients", "merge", "P0", "P1")
                    assert {site.study(each)["pathway"] for each in visits} == {"stability_check"}
            finally:
                pooler.kill()


def test_the_python_api_reads_the_file_that_the_variable_names(sqlite_site, tmp_path, monkeypatch):
    sqlite_site.visit()
    (file := tmp_path / "site.toml").write_text(f'data_dir = "{sqlite_site.settings.data_dir}"')
    monkeypatch.setenv("LASERSCAR_CONFIG", str(file))
    with api.open_results() as results:
        assert [each.patient_id for each in results.studies()] == ["P1"]
