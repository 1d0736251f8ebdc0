import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from laserscar_pacs.db import dumps
from laserscar_pacs.errors import StorageError
from laserscar_pacs.jobs.operations import backup
from laserscar_pacs.jobs.operations import restore as restoring
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.jobs.operations.verify import verify_store
from tests.support.command import laserscar
from tests.support.site import SCARRED, photograph, study

RELEASES = sorted((Path(__file__).parents[2] / "releases").glob("*.tar.xz"))


@pytest.fixture
def empty_database(database_url, request, monkeypatch):
    """Another database of the site's kind, with that server's own client programs."""
    if not database_url:
        return None
    postgres = request.getfixturevalue("postgres")
    monkeypatch.setenv("PATH", f"{postgres.bin}{os.pathsep}{os.environ['PATH']}")
    return postgres.new_database()


def views(site):
    return [site.rows(level) for level in ("image", "eye", "study")]


def with_work_in_hand(site, pacs):
    site.send_to(pacs)
    site.visit("SENT", left=SCARRED)
    pacs.status = 0xA700
    site.visit("UNSENT")
    site.receive(photograph(study("UNSCORED"), "R"))
    pacs.status = 0


def assert_whole_and_held(site, expected, pacs):
    assert (views(site), list(verify_store(site.node))) == (expected, [])
    sent = len(pacs.received)
    site.advance(days=10_000)  # the commands used the real clock
    site.settle()
    assert (len(pacs.received), "restored" in {p.kind for p in site.problems()}) == (sent, True)
    assert site.run("release").code == 0
    site.settle()
    assert (len(pacs.received), site.problems()) == (sent + 2, [])


def restore(site, *arguments, url=None):
    elsewhere = site.folder / "restored"
    env = {"LASERSCAR_DATA_DIR": str(elsewhere)} | ({"LASERSCAR_DATABASE_URL": url} if url else {})
    return laserscar("restore", *arguments, env=env), elsewhere


def everything_in(folder):
    """Every byte of a backup, with a dump as the SQL that it holds."""
    files = [each for each in folder.rglob("*") if each.is_file()]
    commands = [["pg_restore", "-f", "-", each] for each in files if each.name == dumps.DUMP_FILE]
    return b"".join([*map(Path.read_bytes, files), *map(subprocess.check_output, commands)])


def test_a_restored_node_is_whole_and_silent_until_released(site, empty_database, pacs, tmp_path):
    with_work_in_hand(site, pacs)
    with site.database.write() as tx:  # a writer in the middle of its work
        tx.connection.exec_driver_sql("UPDATE site SET last_change = 7")
        backup._copy_database(site.node, tmp_path / "meanwhile.db")
    assert site.run("backup", tmp_path / "backup").code == 0
    expected = views(site)
    site.visit("LOST")
    assert site.run("restore", tmp_path / "backup").code == 2

    ran, elsewhere = restore(site, tmp_path / "backup", url=empty_database)
    assert (ran.code, "are lost" in ran.out, "Deliveries that wait for pacs" in ran.out) == (
        0,
        True,
        True,
    )
    site.restart(data_dir=elsewhere, database_url=empty_database)
    assert_whole_and_held(site, expected, pacs)
    assert not any(f.stat().st_mode & 0o077 for f in (tmp_path / "backup").rglob("*.d[bcu]*"))


@pytest.mark.parametrize("name", ["why?not", "100%25"])
def test_a_folders_name_is_not_read_as_part_of_a_url(sqlite_site, tmp_path, name):
    sqlite_site.visit()
    ran = sqlite_site.run("backup", tmp_path / "backups" / name)
    assert (ran.code, "Files: 2." in ran.out) == (0, True)
    assert [each.name for each in (tmp_path / "backups").iterdir()] == [name]


def test_a_second_backup_follows_erasures_and_repairs_itself(site, empty_database, tmp_path):
    folder = tmp_path / "backup"
    site.visit("GONE-4711"), site.visit("KEPT")
    site.run("backup", folder)
    assert b"GONE-4711" in everything_in(folder)
    for left_by_a_kill in ("partial.db", "incoming/scratch"):
        (folder / left_by_a_kill).write_bytes(b"GONE-4711")
    site.run("patients", "erase", "GONE-4711", "--yes")
    (folder / site.files()[0]).write_bytes(b"rot")
    assert site.run("backup", folder).code == 0
    assert sorted(f"{f.relative_to(folder)}" for f in folder.glob("images/*/*")) == site.files()
    assert b"GONE-4711" not in everything_in(folder)
    assert restore(site, folder, url=empty_database)[0].code == 0


def test_a_lost_file_is_told_and_one_that_retention_took_is_not(
    site, empty_database, tmp_path, monkeypatch
):
    copy_images = backup.copy_images
    site.visit()
    site.node.store.path(site.files()[0]).write_bytes(b"rot")
    ran = site.run("backup", tmp_path / "first")
    assert (ran.code, "is damaged" in ran.err) == (1, True)
    site.restart(retention={"max_gigabytes": 1e-9})
    monkeypatch.setattr(backup, "copy_images", lambda *a: purge(site.node) or copy_images(*a))
    assert site.run("backup", tmp_path / "second").code == 0
    assert restore(site, tmp_path / "second", url=empty_database)[0].code == 0


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("backup.json", "", "not a backup"),
        ("backup.json", '{"format_version": 1, "node": ""}', "never finished"),
        ("backup.json", '{"format_version": 1, "node": "", "schema": "9999"}', "newer release"),
        ("laserscar.db", "rot" * 999, "not a database"),
    ],
)
def test_a_bad_backup_is_refused_and_leaves_no_node(sqlite_site, tmp_path, file, content, cause):
    sqlite_site.run("backup", tmp_path / "backup")
    (tmp_path / "backup" / file).write_text(content)
    ran, elsewhere = restore(sqlite_site, tmp_path / "backup")
    assert (cause in ran.err, (elsewhere / "laserscar.db").exists()) == (True, False)


def test_a_folder_with_other_things_in_it_is_left_alone(sqlite_site, tmp_path):
    assert sqlite_site.run("backup", tmp_path).code == 2


on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@on_postgresql
def test_no_node_starts_on_half_a_restore_and_it_can_be_run_again(
    site, empty_database, tmp_path, pacs, monkeypatch
):
    with_work_in_hand(site, pacs)
    site.run("backup", folder := tmp_path / "backup")
    expected = views(site)
    with monkeypatch.context() as patch:
        patch.setattr(restoring, "hold", lambda *_: folder.rmdir())  # it fails
        ran, elsewhere = restore(site, folder, url=empty_database)
    assert ran.code == 1
    with pytest.raises(StorageError, match="is unfinished"):
        site.restart(data_dir=elsewhere, database_url=empty_database)
    assert restore(site, folder, url=empty_database)[0].code == 0
    assert "not empty" in restore(site, folder, url=empty_database)[0].err
    site.restart()
    assert_whole_and_held(site, expected, pacs)


@on_postgresql
def test_a_dump_that_cannot_be_made_or_loaded_is_named(site, empty_database, tmp_path, monkeypatch):
    site.visit()
    site.run("backup", folder := tmp_path / "backup")
    before = everything_in(folder)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert "cannot run pg_dump" in site.run("backup", folder).err
    assert len(everything_in(folder)) == len(before)
    assert "backup of PostgreSQL" in restore(site, folder)[0].err
    (dump := folder / dumps.DUMP_FILE).write_bytes(dump.read_bytes()[:-3000])
    ran, _ = restore(site, folder, url=empty_database)
    assert (ran.code, "pg_restore" in ran.err, ran.err.count("\n")) == (1, True, 1)


@on_postgresql
def test_a_password_reaches_pg_dump_and_is_on_no_command_line(
    site, empty_database, tmp_path, monkeypatch
):
    calls, run = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda c, **o: calls.append((c, o["env"])) or run(c, **o)
    )
    url = empty_database.replace("laserscar@", "laserscar:se%40cret@")
    site.restart(database_url=f"{url}?options=-c%20work_mem%3D8MB")
    assert site.run("backup", tmp_path / "backup").code == 0
    monkeypatch.undo()
    [(command, environment)] = calls
    assert ("cret" in " ".join(command), environment["PGPASSWORD"]) == (False, "se@cret")


@on_postgresql
def test_after_a_move_to_postgresql_the_backup_drops_its_sqlite_copy(sqlite_site, empty_database):
    site, folder = sqlite_site, sqlite_site.folder / "backup"
    site.visit("GONE-4711")
    site.run("backup", folder)
    assert "backup of SQLite" in restore(site, folder, url=empty_database)[0].err
    site.run("db", "move", empty_database)
    site.restart(database_url=empty_database)
    site.run("patients", "erase", "GONE-4711", "--yes")
    assert (site.run("backup", folder).code, b"GONE-4711" in everything_in(folder)) == (0, False)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_an_earlier_releases_backup_is_restored_whole(release, tmp_path):
    with tarfile.open(release) as tar:
        tar.extractall(tmp_path, filter="data")
    folder = tmp_path / "sqlite"  # its backups were laid out like its data folder
    (folder / "backup.json").write_text('{"format_version": 1, "node": "1.2", "schema": "0001"}')
    env = {"LASERSCAR_DATA_DIR": str(tmp_path / "restored")}
    ran = laserscar("restore", folder, env=env)
    assert (ran.code, laserscar("verify", "--format", "json", env=env).json) == (0, []), ran.err
    question, rows = next(iter(json.loads((folder / "answers.json").read_text()).items()))
    now = laserscar(*question.split(), "--format", "json", env=env).json
    assert [{name: row[name] for name in rows[0]} for row in now] == rows
