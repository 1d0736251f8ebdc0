import stat
from datetime import UTC, timedelta

import pytest

from laserscar_pacs.config import Settings
from laserscar_pacs.db.database import Database
from laserscar_pacs.db.schema import migrate
from laserscar_pacs.errors import DatabaseError, SettingsError
from laserscar_pacs.jobs.node import connect
from tests.support.peers import free_port


def test_the_clock_is_the_databases_and_in_utc(tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    with connect(Settings(data_dir=tmp_path, database_url=database_url)) as node:
        (tmp_path / "marker").touch()
        with node.database.read() as tx:
            assert tx.now.tzinfo is UTC
            drift = tx.now.timestamp() - (tmp_path / "marker").stat().st_mtime
    assert abs(drift) < timedelta(minutes=20).total_seconds()


def test_sqlite_is_durable_and_private(tmp_path):
    with connect(Settings(data_dir=tmp_path)) as node:
        migrate.upgrade(node.database)
        with node.database.read() as tx:
            pragmas = ("journal_mode", "synchronous", "foreign_keys")
            values = [tx.connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in pragmas]
        assert values == ["wal", 2, 1]
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize(
    "url", ["postgresql://u:hunter2@{}/x", "postgres://u@{}/x?password=hunter2"]
)
def test_an_unreachable_server_is_one_line_without_the_password(tmp_path, url):
    settings = Settings(data_dir=tmp_path, database_url=url.format(f"127.0.0.1:{free_port()}"))
    with connect(settings) as node, pytest.raises(DatabaseError, match="refused") as error:
        migrate.require_current(node.database)
    assert "hunter2" not in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "url", ["nonsense", "mysql://127.0.0.1/x", "sqlite://", "postgresql://h:x/"]
)
def test_other_urls_are_refused(url):
    with pytest.raises(SettingsError, match="database_url"):
        Database(Settings(database_url=url))
