import re
import subprocess
import sys
from pathlib import Path

import pytest

from laserscar_pacs.jobs.operations import backup
from laserscar_pacs.jobs.operations.purge import purge
from laserscar_pacs.jobs.operations.verify import verify_store
from tests.support.command import laserscar
from tests.support.site import SCARRED, Site, photograph, study

MANUAL = Path(__file__).parents[3] / "docs/backup.md"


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


def restore(site, *arguments):
    elsewhere = site.folder / "restored"
    return laserscar("restore", *arguments, env={"LASERSCAR_DATA_DIR": str(elsewhere)}), elsewhere


def test_a_restored_node_is_whole_and_silent_until_released(sqlite_site, pacs, tmp_path):
    site = sqlite_site
    with_work_in_hand(site, pacs)
    with site.database.write() as tx:  # a writer in the middle of its work
        tx.connection.exec_driver_sql("UPDATE site SET last_change = 7")
        backup._snapshot(site.database.file, tmp_path / "meanwhile.db")
    assert site.run("backup", tmp_path / "backup").code == 0
    expected = views(site)
    site.visit("LOST")
    assert site.run("restore", tmp_path / "backup").code == 2

    ran, elsewhere = restore(site, tmp_path / "backup")
    assert (ran.code, "are lost" in ran.out, "Waiting for pacs" in ran.out) == (0, True, True)
    site.restart(data_dir=elsewhere)
    assert_whole_and_held(site, expected, pacs)
    assert not any(f.stat().st_mode & 0o077 for f in (tmp_path / "backup").rglob("*.d[bc]*"))


@pytest.mark.parametrize("name", ["why?not", "100%25"])
def test_a_folders_name_is_not_read_as_part_of_a_url(sqlite_site, tmp_path, name):
    sqlite_site.visit()
    ran = sqlite_site.run("backup", tmp_path / "backups" / name)
    assert (ran.code, "Files: 2." in ran.out) == (0, True)
    assert [each.name for each in (tmp_path / "backups").iterdir()] == [name]


def test_a_second_backup_follows_erasures_and_mends_itself(sqlite_site, tmp_path):
    site, folder = sqlite_site, tmp_path / "backup"
    site.visit("GONE"), site.visit("KEPT")
    site.run("backup", folder)
    site.run("patients", "erase", "GONE", "--yes")
    (folder / site.files()[0]).write_bytes(b"rot")
    assert site.run("backup", folder).code == 0
    assert sorted(f"{f.relative_to(folder)}" for f in folder.glob("images/*/*")) == site.files()
    assert b"GONE" not in (folder / "laserscar.db").read_bytes()
    assert restore(site, folder)[0].code == 0


def test_a_lost_file_is_told_and_one_that_retention_took_is_not(sqlite_site, tmp_path, monkeypatch):
    site, copy_files = sqlite_site, backup.copy_files
    site.visit()
    site.node.store.path(site.files()[0]).write_bytes(b"rot")
    ran = site.run("backup", tmp_path / "first")
    assert (ran.code, "is damaged" in ran.err) == (1, True)
    site.restart(retention={"max_gigabytes": 1e-9})
    monkeypatch.setattr(backup, "copy_files", lambda *a: purge(site.node) or copy_files(*a))
    assert site.run("backup", tmp_path / "second").code == 0
    assert restore(site, tmp_path / "second")[0].code == 0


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


def test_the_manuals_postgresql_procedure(tmp_path, postgres, tiny_bundle, pacs):
    first, second = (postgres.new_database().replace("+psycopg", "") for _ in range(2))
    saving, restoring = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)

    def follow(steps, url, data):
        path = f"{postgres.bin}:{Path(sys.executable).parent}:/usr/bin:/bin"
        names = {"LASERSCAR_DATABASE_URL": url, "LASERSCAR_DATA_DIR": tmp_path / data, "PATH": path}
        subprocess.run(["sh", "-ec", steps], cwd=tmp_path, env=names, check=True)

    with Site(tmp_path, first, tiny_bundle) as site:
        with_work_in_hand(site, pacs)
        follow(saving, first, "data")
        follow(restoring, second, "restored")
        expected = views(site)
        site.restart(database_url=second, data_dir=tmp_path / "restored")
        assert_whole_and_held(site, expected, pacs)
